"""The patch network's lessons: squares of frames that hold an object, or none."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional

from fls_gpu import spans as span_sets
from fls_gpu.cnn import augment, boxes
from fls_gpu.cnn.engine import Ask, upload
from fls_gpu.cnn.labelled import Labelled
from fls_gpu.cnn.recipe import Recipe
from fls_gpu.cnn.views import offsets, pick
from fls_gpu.errors import ModelError
from fls_gpu.schema import BACKGROUND

NEGATIVE, POSITIVE, SLIVER = range(3)
HOLDS = 0.1  # of the object or of the patch, whichever is smaller; less is a sliver
NEGATIVES = 2  # to each positive
MOST = 256  # patches of each kind from one frame
AT_ONCE = 128
RESCALING = 0.25  # slight, since a larger change alters what a patch holds
APART = 0.1
ONE_ANSWER = 0.99  # the share of patches with one verdict at which a network has failed
LEVEL = 0.02  # as it has if its scores differ by less


def _starts(length: int, size: int, stride: int) -> Any:
    """Where patches start along an axis; the last ends with the frame."""
    last = max(length - size, 0)
    return np.unique([*range(0, last, stride), last])


def _chances(ask: Ask, patches: Any) -> Any:
    parts = range(0, len(patches), AT_ONCE)
    return np.concatenate([ask(patches[n : n + AT_ONCE])[0][:, 1] for n in parts])


def find(ask: Ask, samples: Any, recipe: Recipe) -> tuple[Any, Any, Any]:
    """One frame's best patches, tried every half patch, as `centres.find` gives boxes."""
    size, shape = recipe.size, samples.shape[1:]
    padded = np.pad(samples, [(0, 0), *((0, max(size - n, 0)) for n in shape)])
    rows, columns = (_starts(n, size, size // 2) for n in shape)
    windows = np.moveaxis(sliding_window_view(padded, (size, size), (1, 2)), 0, 2)
    scores = np.concatenate([_chances(ask, windows[row, columns]) for row in rows])
    low = np.stack(np.meshgrid(rows, columns, indexing="ij"), 2).reshape(-1, 2)
    found = boxes.between(low, np.minimum(low + size, shape))
    best = boxes.best_apart(found, scores, APART, recipe.top)
    best = best[scores[best] > recipe.min_score]
    return found[best], scores[best], np.ones((len(best), 1))


class Patches:
    """A `loop.Course` for the patch network. A patch is a row of (item, bin, beam, kind)."""

    def __init__(
        self, data: Labelled, read: Callable[[int], Any], recipe: Recipe, train: Any
    ) -> None:
        self.data, self.read, self.recipe = data, read, recipe
        if len(train):
            dense = recipe.augment
            found = self.listed(train, recipe.size // 4) if dense else self.patch_set(train)
            self.pools = [found[found[:, 3] == kind] for kind in (NEGATIVE, POSITIVE)]
            if not all(map(len, self.pools)):
                raise ModelError(
                    f"Training needs patches of {recipe.size} with an object and without. Import "
                    "fully labelled frames, label some background, or use a smaller size."
                )

    def listed(self, items: Any, stride: int) -> Any:
        """The patches of these frames whose kind is known."""
        size, objects, rng, found = (
            self.recipe.size,
            self.data.objects,
            np.random.default_rng(0),
            [],
        )
        for item in items.tolist():
            samples = self.read(item)[self.recipe.neighbours]
            rows, columns = (_starts(n, size, stride) for n in samples.shape)
            kinds = np.full((len(rows), len(columns)), -1)
            held, touched = np.zeros((2, *kinds.shape), bool)
            if self.data.frames["complete"].iloc[item]:
                kinds[pick(samples, rows + size // 2, columns + size // 2) > 0] = NEGATIVE
            for n in self.data.on_frame[item].tolist():
                spans = objects["spans"].iloc[n]
                bin_, first, stop = spans.astype(np.int32).T[:, :, None]
                across = (np.minimum(stop, columns + size) - np.maximum(first, columns)).clip(0)
                cells = ((rows <= bin_) & (bin_ < rows + size)).T.astype(np.float32) @ across
                enough = cells >= HOLDS * min(len(span_sets.cells(spans)[0]), size**2)
                if objects["label"].iloc[n] == BACKGROUND:
                    kinds[enough] = NEGATIVE
                else:
                    held, touched = held | enough, touched | (cells > 0)
            kinds[touched], kinds[held] = SLIVER, POSITIVE
            for kind in (NEGATIVE, POSITIVE, SLIVER):
                r, c = rng.permutation(np.argwhere(kinds == kind))[:MOST].T
                found.append(np.stack(np.broadcast_arrays(item, rows[r], columns[c], kind), 1))
        return np.concatenate(found)

    def patch_set(self, items: Any, slivers: bool = False) -> Any:
        """The paper's set: each tile that holds an object, and two random tiles that hold none."""
        tiles = self.listed(items, self.recipe.size)
        positive = tiles[np.isin(tiles[:, 3], [POSITIVE, *[SLIVER] * slivers])]
        negative = np.random.default_rng(0).permutation(tiles[tiles[:, 3] == NEGATIVE])
        both = np.concatenate([positive, negative[: NEGATIVES * len(positive)]])
        return both[np.argsort(both[:, 0], kind="stable")]

    def _cut(self, patches: Any, rng: np.random.Generator | None = None) -> Any:
        size, cut = self.recipe.size, []
        for item, row, column, _ in patches.tolist():
            down, across = (1, 1) if rng is None else augment.steps(rng, RESCALING)
            places = row + offsets(size) * down, column + offsets(size) * across
            cut.append(pick(self.read(item), *(own + size / 2 for own in places)))
        return np.stack(cut)

    def batch(self, rng: np.random.Generator, device: str) -> tuple[Tensor, Tensor]:
        positives = round(self.recipe.batch / (1 + NEGATIVES))
        counts = zip(self.pools, (self.recipe.batch - positives, positives), strict=True)
        patches = np.concatenate([pool[rng.integers(len(pool), size=n)] for pool, n in counts])
        cut = self._cut(patches, rng if self.recipe.augment else None)
        return upload(cut, device), torch.as_tensor(patches[:, 3], device=device)

    def loss(self, out: Tensor, wanted: Tensor) -> Tensor:
        weights = out.new_tensor([1, NEGATIVES if self.recipe.balance else 1])
        return functional.cross_entropy(out, wanted, weights)

    def figures(self, ask: Ask, items: Any) -> tuple[dict[str, float], str | None]:
        """On the paper's set, without and with the tiles that hold only a sliver of an object."""
        figures = {}
        for suffix in ("_with_slivers", ""):
            patches = self.patch_set(items, bool(suffix))
            positive = patches[:, 3] != NEGATIVE
            if positive.all() or not positive.any():
                raise ModelError(
                    "The frames to score on need patches with an object and without. Label more "
                    "frames in full, or use a smaller size."
                )
            parts = np.array_split(patches, -(-len(patches) // AT_ONCE))
            chances = np.concatenate([_chances(ask, self._cut(part)) for part in parts])
            answers = chances > 0.5
            rates = answers[positive].mean(), 1 - answers[~positive].mean()
            figures[f"balanced_accuracy{suffix}"] = float(np.mean(rates))
        share = answers.mean()
        if max(share, 1 - share) >= ONE_ANSWER:
            return figures, f"calls every patch {'an object' if share > 0.5 else BACKGROUND}"
        if np.ptp(chances) < LEVEL:
            return figures, "gives every patch the same score"
        return figures, None
