"""The segment network's lessons: crops of one size in the archive's unit, with their classes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from fls_gpu.cnn.engine import Ask, upload
from fls_gpu.cnn.labelled import Labelled
from fls_gpu.cnn.recipe import Recipe
from fls_gpu.cnn.views import crop
from fls_gpu.errors import ModelError
from fls_gpu.geometry import Geometry
from fls_gpu.schema import BACKGROUND

MOST = 3000  # crops of one class kept for training
AT_ONCE = 16
TURN = 0.6  # radians; no more, since echoes and shadows face the sonar
ZOOM = 0.25
STRETCH = 0.12
SHIFT = 0.08


def _geometries(data: Labelled) -> list[Geometry]:
    rows: Any = data.frames.itertuples()
    return [data.archives[row.archive].geometry(row) for row in rows]


def fitting_extent(data: Labelled, train: Any) -> float:
    """A side of the crop that holds four objects in five, with some room."""
    geometries, objects = _geometries(data), data.objects
    lengths = []
    for n in np.flatnonzero(objects["item"].isin(train) & (objects["label"] != BACKGROUND)):
        grid, (row, _, bins, beams) = geometries[objects["item"].iloc[n]], data.boxes[n]
        width = (grid.range_start + row * grid.range_step) * np.radians(grid.fov / grid.beams)
        lengths.append(max(bins * grid.range_step, beams * width))
    return float(f"{1.2 * np.quantile(lengths, 0.8):.3g}")


def probabilities(ask: Ask, crops: Any) -> Any:
    """Sums round by the batch's shape, so every batch is padded to the same one."""
    padded = np.pad(crops, [(0, -len(crops) % AT_ONCE), (0, 0), (0, 0), (0, 0)])
    parts = [ask(padded[n : n + AT_ONCE])[0] for n in range(0, len(padded), AT_ONCE)]
    return np.concatenate(parts)[: len(crops)]


class Crops:
    """A `loop.Course` for the segment network."""

    def __init__(
        self,
        data: Labelled,
        read: Callable[[int], Any],
        recipe: Recipe,
        classes: tuple[str, ...],
        train: Any,
    ) -> None:
        self.data, self.read, self.recipe, self.classes = data, read, recipe, classes
        self.geometries, self.items = _geometries(data), data.objects["item"].to_numpy()
        self.codes = pd.Index(classes).get_indexer(pd.Index(data.objects["label"]))
        if not len(train):
            return
        if len(classes) < 2:
            raise ModelError(f"Every training label is {classes[0]}. Label a second class.")
        rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(self.items, train)))
        counts = np.bincount(self.codes[rows], minlength=len(classes)).clip(1)
        rows = np.sort(rows[pd.Series(rows).groupby(self.codes[rows]).cumcount() < MOST])
        self.crops, self.wanted = self._cut(rows), self.codes[rows]
        # A class's count says more of its scenes' lengths than of how often it will be met.
        self.odds = np.sqrt(counts)[self.wanted] * data.odds(rows)
        self.odds /= self.odds.sum()

    def _cut(self, rows: Any) -> Any:
        assert self.recipe.extent
        shape = self.recipe.extent, self.recipe.size
        own = zip(self.items[rows].tolist(), self.data.objects["spans"].iloc[rows], strict=True)
        return np.stack([crop(self.read(n)[0], self.geometries[n], s, *shape) for n, s in own])

    def batch(self, rng: np.random.Generator, device: str) -> tuple[Tensor, Tensor]:
        count = self.recipe.batch
        rows = rng.choice(len(self.crops), count, p=self.odds)
        crops = upload(self.crops[rows], device)
        if self.recipe.augment:
            turn, zoom, *shift = rng.uniform(-1, 1, (4, count))
            down, across = np.exp(ZOOM * zoom + rng.uniform(-STRETCH, STRETCH, (2, count)))
            across *= rng.choice([-1, 1], count)
            cos, sin = np.cos(TURN * turn), np.sin(TURN * turn)
            moves = [
                [across * cos, -down * sin, SHIFT * shift[0]],
                [across * sin, down * cos, SHIFT * shift[1]],
            ]
            grid = functional.affine_grid(
                upload(np.moveaxis(np.array(moves), 2, 0), device), list(crops.shape), False
            )
            crops = functional.grid_sample(crops, grid, "nearest", "reflection", False)
        return crops, torch.as_tensor(self.wanted[rows], device=device)

    def loss(self, out: Tensor, wanted: Tensor) -> Tensor:
        return functional.cross_entropy(out, wanted, label_smoothing=0.1)

    def answers(self, ask: Ask, items: Any) -> tuple[Any, Any]:
        """The places in `objects` of these frames' segments, and their probabilities."""
        rows = np.flatnonzero(np.isin(self.items, items))
        parts = np.split(rows, range(16 * AT_ONCE, len(rows), 16 * AT_ONCE))
        return rows, np.concatenate([probabilities(ask, self._cut(part)) for part in parts])

    def temperature(self, ask: Ask, items: Any) -> float:
        """The divisor of the logits that makes these frames' labels the likeliest."""
        rows, chances = self.answers(ask, items)
        known = self.codes[rows] >= 0
        logs, tries = np.log(chances[known] + 1e-30), np.geomspace(0.25, 4, 41)
        wanted = torch.as_tensor(self.codes[rows][known])
        losses = [float(functional.cross_entropy(torch.as_tensor(logs / t), wanted)) for t in tries]
        return float(tries[np.argmin(losses)]) if known.any() else 1.0

    def figures(self, ask: Ask, items: Any) -> tuple[dict[str, float], str | None]:
        rows, chances = self.answers(ask, items)
        given, wanted = chances.argmax(1), self.codes[rows]
        recalls = pd.Series(given == wanted).groupby(wanted).mean()
        figures = {"accuracy": np.mean(given == wanted), "balanced_accuracy": recalls.mean()}
        if len(recalls) == 1 and hasattr(self, "crops"):  # one answer may be right on these
            firsts = pd.Series(self.wanted).groupby(self.wanted).head(AT_ONCE).index
            given = probabilities(ask, self.crops[firsts]).argmax(1)
        fault = f"calls every segment {self.classes[given[0]]}" if not np.ptp(given) else None
        return {name: float(value) for name, value in figures.items()}, fault
