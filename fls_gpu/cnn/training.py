"""Trains a network on labelled frames, and judges it on those held out."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fls_gpu.classifiers.candidates import checked
from fls_gpu.cnn.curves import draw_curves
from fls_gpu.cnn.labelled import Labelled
from fls_gpu.cnn.network import Network, require
from fls_gpu.cnn.recipe import Recipe, make_recipe
from fls_gpu.errors import ModelError
from fls_gpu.progress import log
from fls_gpu.schema import BACKGROUND

if TYPE_CHECKING:
    from fls_gpu.cnn.loop import Course, History

OBJECT = "object"  # the patch network's only class
WATCHED = 64  # held-out frames behind each point of the curves
JUDGED = 1000  # and behind the final figures


class NotLearned(ModelError):
    """Training ended in a useless network, which is here to be studied and not to be saved."""

    def __init__(self, message: str, network: Network | None = None) -> None:
        super().__init__(message)
        self.network = network


def fit_network(
    data: Labelled,
    method: str,
    *,
    seed: int = 0,
    device: str = "auto",
    checkpoint: Path | None = None,
    curves: Path | None = None,
    **options: Any,
) -> Network:
    """Train a network. `options` are `recipe`, which names a preset, and those of `Recipe`.

    Training goes on from `checkpoint` if that is of the same training; delete it once the model
    is saved. `curves` is a PNG picture, drawn anew as training goes.
    """
    recipe, seed = make_recipe(method, options), checked("seed", seed)
    require(*["huggingface_hub"] * (method == "segment-cnn"))
    import torch

    from fls_gpu.cnn import crops, engine, layers, loop

    device, groups = engine.torch_device(device), data.groups()
    dtypes, units = {g.setting.dtype for g in groups}, {g.geometry.unit for g in groups}
    if len(dtypes) > 1 or (method == "segment-cnn" and len(units) > 1):
        kinds = " and ".join(sorted(dtypes if len(dtypes) > 1 else units))
        raise ModelError(f"The labelled frames mix {kinds}. Train on one kind at a time.")
    train, held, held_out = data.split(recipe.holdout)
    joins = max(round(recipe.rejoin * recipe.steps), 1) if recipe.holdout else recipe.steps
    in_the_end = np.arange(len(data.frames)) if joins < recipe.steps else train
    labels, items = data.objects["label"], data.objects["item"]
    if (labels[items.isin(train)] == BACKGROUND).all():
        raise ModelError("No object is left to train on. Label more scenes, or set holdout=0.")
    counts = labels[items.isin(in_the_end)].value_counts().sort_index()
    classes = tuple(name for name in counts.index if name != BACKGROUND or method == "segment-cnn")
    held_out += f", for {joins} of {recipe.steps} steps" * (joins < recipe.steps)
    if method == "patch-cnn":
        classes = (OBJECT,)
    if method == "segment-cnn" and recipe.extent is None:
        recipe = recipe.model_copy(update={"extent": crops.fitting_extent(data, train)})
    log.info("Training a %s on %d frames. Held out: %s.", method, len(train), held_out)
    read = data.reader(recipe.neighbours)
    course = _course(method, data, read, recipe, classes, train)
    level = max(float(np.mean([read(item).mean() for item in _some(train, WATCHED).tolist()])), 1)

    def draw(history: "History") -> None:
        if curves:
            draw_curves(history, f"{method}; held out: {held_out}", curves)

    with torch.random.fork_rng([0] if device == "cuda" else []):
        torch.manual_seed(seed)
        untrained = layers.build(method, recipe, len(classes), level)
        if isinstance(untrained, layers.CropNet) and recipe.trunk != "none":
            untrained.trunk.adopt(recipe.trunk)
        key = repr((untrained, recipe, seed, data.digest, train.tolist())).encode()
        state = loop.begin(hashlib.sha256(key).hexdigest(), untrained, recipe, device)
        if checkpoint and checkpoint.exists():
            state.resume(checkpoint)
        ask, held = engine.asking(state.mean, device), _some(held, JUDGED)
        how: dict[str, Any] = {"level": level, "seed": seed, "device": device}
        how |= {"checkpoint": checkpoint, "on_point": draw}
        finite = loop.learn(state, course, recipe, _some(held, WATCHED), joins, **how)
        if not state.verdict:
            state.verdict = {"figures": course.figures(ask, held)[0]}
            if isinstance(course, crops.Crops) and recipe.holdout and finite:
                state.verdict["temperature"] = course.temperature(ask, held)
        if finite and joins < recipe.steps:
            course = _course(method, data, read, recipe, classes, in_the_end)
            finite = loop.learn(state, course, recipe, None, recipe.steps, **how)
    fault = course.figures(ask, held)[1] if finite else f"diverged at step {state.step + 1}"
    if "temperature" in state.verdict:
        state.mean.get_buffer("temperature").fill_(state.verdict["temperature"])
    training = {"seed": seed, "rows": counts.to_dict(), "held_out": held_out}
    training |= {"figures": state.verdict["figures"], "history": state.history}
    unit = units.pop() if len(units) == 1 else None
    weights = engine.to_bytes(state.mean.state_dict())
    network = Network(method, classes, unit, recipe, {"dtypes": [*dtypes]}, training, weights)
    if fault:
        if checkpoint:
            checkpoint.unlink(missing_ok=True)
        raise NotLearned(
            f"The {method} learned nothing: it {fault}. No model was saved. Use the default "
            "recipe, more steps, a lower rate or more labels.",
            network,
        )
    return network


def score_network(network: Network, data: Labelled, device: str = "auto") -> dict[str, float]:
    """The figures that training gives for held-out frames, on all of `data`."""
    for group in data.groups():
        network.check(group.geometry.unit)
    from fls_gpu.cnn.engine import applied

    everything, read = np.arange(len(data.frames)), data.reader(network.recipe.neighbours)
    course = _course(network.method, data, read, network.recipe, network.classes, everything[:0])
    with applied(network, device) as ask:
        return course.figures(ask, everything)[0]


def _course(
    method: str,
    data: Labelled,
    read: Callable[[int], Any],
    recipe: Recipe,
    classes: tuple[str, ...],
    train: Any,
) -> "Course":
    from fls_gpu.cnn import centres, crops, patches

    if method == "patch-cnn":
        return patches.Patches(data, read, recipe, train)
    if method == "detector":
        return centres.Centres(data, read, recipe, classes, train)
    return crops.Crops(data, read, recipe, classes, train)


def _some(items: Any, most: int) -> Any:
    return items[:: -(-len(items) // most)]
