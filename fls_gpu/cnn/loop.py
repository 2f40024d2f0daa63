"""The one training loop. Each step's chance follows from the seed and its number alone."""

import copy
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from fls_gpu.cnn import augment
from fls_gpu.cnn.engine import Ask, asking, placed, precision, to_bytes
from fls_gpu.cnn.layers import CropNet
from fls_gpu.cnn.recipe import Recipe
from fls_gpu.progress import log, progress
from fls_gpu.replacing import replacing

POINTS = 10  # on the curves
SAVE_SECONDS = 30
WARM_UP = 0.05
MEMORY = 0.998  # of the running mean of the weights
DECAY = 0.05
History = list[dict[str, float]]


class Course(Protocol):
    """What one method learns from, and how it is judged."""

    def batch(self, rng: np.random.Generator, device: str) -> tuple[Tensor, Tensor]: ...

    def loss(self, out: Tensor, wanted: Tensor) -> Tensor: ...

    def figures(self, ask: Ask, items: Any) -> tuple[dict[str, float], str | None]:
        """Scores on some frames and, if the network gives one answer to everything, which."""


@dataclass
class State:
    """All that the remaining steps depend on. `key` names the layers, data, recipe and seed."""

    key: str
    layers: nn.Module
    mean: nn.Module
    optimiser: torch.optim.Optimizer
    history: History
    losses: list[float]  # since the last point of the history
    verdict: dict[str, Any]  # of the held-out frames, once it is known
    step: int = 0

    def save(self, path: Path) -> None:
        tensors = nn.ModuleList([self.layers, self.mean]).state_dict()
        for number, own in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{number}.{name}": value for name, value in own.items()}
        notes = json.dumps([self.key, self.step, self.history, self.losses, self.verdict]).encode()
        tensors["notes"] = torch.frombuffer(bytearray(notes), dtype=torch.uint8)
        with replacing(path) as partial:
            partial.write_bytes(to_bytes(tensors))

    def resume(self, path: Path) -> None:
        try:
            tensors = safetensors.torch.load(path.read_bytes())
            key, *notes = json.loads(tensors.pop("notes").numpy().tobytes())
        except (OSError, safetensors.SafetensorError, KeyError, ValueError):
            key = None
        if key != self.key:
            log.warning("%s is damaged, or of other labels or options. Starting anew.", path.name)
            return
        saved = self.optimiser.state_dict()
        parameters = [p for group in self.optimiser.param_groups for p in group["params"]]
        for name in [name for name in tensors if name.startswith("optimiser.")]:
            (_, number, part), value = name.split("."), tensors.pop(name)
            if value.ndim:  # the fused optimiser takes its state to be laid out like the weights
                value = torch.empty_like(parameters[int(number)]).copy_(value)
            saved["state"].setdefault(int(number), {})[part] = value
        self.optimiser.load_state_dict(saved)
        nn.ModuleList([self.layers, self.mean]).load_state_dict(tensors)
        self.step, self.history, self.losses, self.verdict = notes
        log.info("Resuming from step %d.", self.step)


def begin(key: str, layers: nn.Module, recipe: Recipe, device: str) -> State:
    layers = placed(layers, device)
    weights = list(layers.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [own for own in weights if own.ndim > 1]},
        {"params": [own for own in weights if own.ndim <= 1], "weight_decay": 0},
    ]
    optimiser: torch.optim.Optimizer
    if recipe.optimiser == "sgd":
        optimiser = torch.optim.SGD(groups, recipe.rate)
    else:
        optimiser = torch.optim.AdamW(groups, recipe.rate, (0.9, 0.99), 1e-8, DECAY, fused=True)
    return State(key, layers, copy.deepcopy(layers).eval(), optimiser, [], [], {})


def learn(
    state: State,
    course: Course,
    recipe: Recipe,
    held: Any | None,
    stop: int,
    *,
    level: float,
    seed: int,
    device: str,
    checkpoint: Path | None,
    on_point: Callable[[History], None],
) -> bool:
    """Take the steps up to `stop`; False if the loss ceased to be finite.

    `sgd` is plain: a fixed rate, no clipping, and the last weights in place of their mean.
    """
    plain, saved, noise = recipe.optimiser == "sgd", time.monotonic(), None
    pairs = zip(state.mean.state_dict().values(), state.layers.state_dict().values(), strict=True)
    means, lasts = map(list, zip(*(p for p in pairs if p[0].is_floating_point()), strict=True))
    lit = slice(1) if isinstance(state.layers, CropNet) else slice(None)
    with progress("train", recipe.steps, state.step) as bar:
        bar.unit = " steps"
        for step in range(state.step, stop):
            rng = np.random.default_rng([seed, step])
            torch.manual_seed(int(rng.integers(2**62)))
            images, wanted = course.batch(rng, device)
            if recipe.augment:
                noise = augment.speckle(images.numel(), device) if noise is None else noise
                images[:, lit] = augment.relit(images[:, lit], level, noise)
            with precision(device):
                out = state.layers(images)
            loss = course.loss(out, wanted)
            if not math.isfinite(loss.item()):
                return False
            state.optimiser.zero_grad()
            torch.autograd.backward(loss)
            if not plain:
                nn.utils.clip_grad_norm_(state.layers.parameters(), 10, foreach=True)
                done = (step + 0.5) / recipe.steps
                share = min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)
                for group in state.optimiser.param_groups:
                    group["lr"] = recipe.rate * share
            state.optimiser.step()
            torch._foreach_lerp_(means, lasts, 1 if plain else max(1 - MEMORY, 9 / (step + 9)))
            state.step = step + 1
            state.losses.append(loss.item())
            bar.update()
            point = state.step * POINTS // recipe.steps > step * POINTS // recipe.steps
            if point:
                figures = {"loss": float(np.mean(state.losses))}
                if held is not None:
                    figures |= course.figures(asking(state.mean, device), held)[0]
                bar.set_postfix(figures)
                state.history, state.losses = [*state.history, {"step": state.step} | figures], []
            if checkpoint and (point or time.monotonic() > saved + SAVE_SECONDS):
                state.save(checkpoint)
                saved = time.monotonic()
            if point:
                on_point(state.history)
    return True
