"""The detector's lessons: crops of frames, with maps of their objects' centres."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from fls_gpu.cnn import augment, boxes
from fls_gpu.cnn.engine import Ask, upload
from fls_gpu.cnn.labelled import Labelled
from fls_gpu.cnn.layers import MULTIPLE, STRIDE
from fls_gpu.cnn.recipe import Recipe
from fls_gpu.cnn.views import offsets, pick
from fls_gpu.progress import log
from fls_gpu.schema import BACKGROUND

SPREAD = 0.12  # a centre's deviation, in sides of its box
VISIBLE = 0.35  # an object with less of its box in a crop is neither object nor background
AIMED = 0.5  # the share of crops that are placed on an object
APART = 0.45  # boxes that overlap more are of one object
AGREE = 0.7  # and those that overlap more than this are averaged
CANDIDATES = 100  # squares for each box that is kept; a large object takes about that many
FOUND = 0.5
CUTOUTS = 8192


def find(ask: Ask, samples: Any, recipe: Recipe) -> tuple[Any, Any, Any]:
    """One frame's best boxes, with their scores and their classes' probabilities."""
    channels, bins, beams = samples.shape
    padded = np.zeros((1, channels, bins + -bins % MULTIPLE, beams + -beams % MULTIPLE), np.float32)
    padded[0, :, :bins, :beams] = samples
    rows, columns = -(-bins // STRIDE), -(-beams // STRIDE)
    scores, found, chances = (out[0, :, :rows, :columns] for out in ask(padded))
    least = np.sort(scores, None)[-CANDIDATES * recipe.top :][0]
    likely = np.nonzero((scores[0] > recipe.min_score) & (scores[0] >= least))
    scores, found, chances = scores[0][likely], found[:, *likely].T, chances[:, *likely].T
    found = boxes.between(*(np.clip(c, 0, (bins, beams)) for c in boxes.corners(found)))
    best = boxes.best_apart(found, scores, APART, recipe.top)
    # The squares around a centre each give its box, and their mean is steadier than the best one.
    votes = (boxes.overlaps(found[best], found) > AGREE) * scores**2
    votes[np.arange(len(best)), best] = scores[best] ** 2
    votes /= votes.sum(1, keepdims=True)
    return votes @ found, scores[best], votes @ chances


def targets(shape: Any, found: Any, codes: Any, known: Any) -> Any:
    """Maps of: nearness to a centre, the box as `CentreNet` gives it, the class, the weight of
    those two, and 1 where the absence of a centre is known."""
    maps = np.zeros((8, *shape), np.float32)
    maps[7] = known
    rows, columns = np.arange(shape[0])[:, None], np.arange(shape[1])
    for n in np.argsort(-found[:, 2] * found[:, 3]).tolist():  # small objects lie on top
        row, column, height, width = (found[n] / STRIDE).tolist()
        down = (rows - min(int(row), shape[0] - 1)) / max(SPREAD * height, 0.5)
        across = (columns - min(int(column), shape[1] - 1)) / max(SPREAD * width, 0.5)
        near = np.exp(-(down**2) / 2) * np.exp(-(across**2) / 2)
        r, c = np.nonzero((near > 0.1) & (near >= maps[0]))
        maps[1, r, c], maps[2, r, c] = row - r - 0.5, column - c - 0.5
        maps[3:6, r, c] = np.array([[np.log(height)], [np.log(width)], [codes[n]]])
        maps[6, r, c] = near[r, c] / near[r, c].sum()
        np.maximum(maps[0], near, out=maps[0])
    return maps


def _draw(rows: Any, running_odds: Any, rng: np.random.Generator) -> int:
    return int(rows[running_odds.searchsorted(rng.random() * running_odds[-1])])


class Centres:
    """A `loop.Course` for the detector."""

    def __init__(
        self,
        data: Labelled,
        read: Callable[[int], Any],
        recipe: Recipe,
        classes: tuple[str, ...],
        train: Any,
    ) -> None:
        self.data, self.read, self.recipe, self.train = data, read, recipe, train
        self.items = data.objects["item"].to_numpy()
        self.real = (data.objects["label"] != BACKGROUND).to_numpy()
        self.codes = pd.Index(classes).get_indexer(pd.Index(data.objects["label"]))
        self.complete = data.frames["complete"].to_numpy()
        if not self.complete.any() and len(train):
            log.warning(
                "No frame is known to have all of its objects labelled, so only the labels' "
                "surroundings teach what is background. Label clutter as background too."
            )
        frame = np.mean([group.shape for group in data.groups()], 0)
        self.shape = np.clip((frame / MULTIPLE).round().astype(int) * MULTIPLE, 64, recipe.size)
        self.aims = np.flatnonzero(np.isin(self.items, train) & self.real)
        self.small = self.aims[(data.boxes[self.aims, 2:] < 0.7 * self.shape).all(1)]
        self.aim_odds, self.small_odds = (data.odds(n).cumsum() for n in (self.aims, self.small))
        self.cutout = lru_cache(CUTOUTS)(self._cutout)

    def _cutout(self, n: int) -> augment.Cutout:
        others = self.data.on_frame[self.items[n]]
        others = self.data.boxes[others[(others != n) & self.real[others]]]
        spans = self.data.objects["spans"].iloc[n]
        return augment.cut_out(self.read(int(self.items[n])), spans, self.data.boxes[n], others)

    def _example(self, rng: np.random.Generator) -> tuple[Any, Any]:
        aim, item = None, int(self.train[rng.integers(len(self.train))])
        if rng.random() < AIMED:
            aim = _draw(self.aims, self.aim_odds, rng)
            item = int(self.items[aim])
        step = augment.steps(rng) if self.recipe.augment else np.ones(2)
        reach, own = self.shape * abs(step), self.data.on_frame[item]
        size = np.array(self.read(item).shape[1:])
        centre = rng.random(2) * size
        if aim is None and len(own) and not self.complete[item]:
            aim = own[rng.integers(len(own))]
        if aim is not None:
            centre = self.data.boxes[aim, :2] + rng.uniform(-0.4, 0.4, 2) * reach
        slack = np.maximum(size - reach, 0) / 2 + rng.random(2) * 2 * STRIDE
        centre = np.clip(centre, size / 2 - slack, size / 2 + slack)
        places = (centre[axis] + offsets(self.shape[axis]) * step[axis] for axis in (0, 1))
        image = pick(self.read(item), *places).astype(np.float32)

        whole = self.data.boxes[own]
        whole = np.hstack(
            [(whole[:, :2] - centre) / step + self.shape / 2, whole[:, 2:] / abs(step)]
        )
        seen = boxes.between(*(np.clip(c, 0, self.shape) for c in boxes.corners(whole)))
        # Of an object larger than the crop, the most that could show counts as all of it.
        shown = seen[:, 2:].prod(1) / np.minimum(whole[:, 2:], self.shape).prod(1)
        known = np.full(self.shape // STRIDE, self.complete[item])
        if not self.complete[item]:
            for box in seen[shown > 0]:
                known[boxes.window(box / STRIDE, 2)] = True
        for box in seen[(shown > 0) & (shown < VISIBLE) & self.real[own]]:
            known[boxes.window(box / STRIDE)] = False
        kept = (shown >= VISIBLE) & self.real[own]
        found, codes, taken = seen[kept], self.codes[own][kept].tolist(), seen[shown > 0]
        pasting = self.recipe.augment and len(self.small)
        for _ in range(rng.integers(self.recipe.paste + 1) if pasting else 0):
            n = _draw(self.small, self.small_odds, rng)
            if (box := augment.paste(image, self.cutout(n), taken, rng)) is not None:
                found, taken = np.vstack([found, box]), np.vstack([taken, box])
                codes.append(self.codes[n])
                known[boxes.window(box / STRIDE)] = True
        return image, targets(known.shape, found, codes, known)

    def batch(self, rng: np.random.Generator, device: str) -> tuple[Tensor, Tensor]:
        images, maps = zip(*(self._example(rng) for _ in range(self.recipe.batch)), strict=True)
        return upload(np.stack(images), device), upload(np.stack(maps), device)

    def loss(self, out: Tensor, wanted: Tensor) -> Tensor:
        """A focal loss on the centres, with box and class learned near each."""
        logit, near, weight, known = out[:, 0], wanted[:, 0], wanted[:, 6], wanted[:, 7]
        chance, centre = logit.sigmoid(), near == 1
        missed = (1 - chance) ** 2 * functional.softplus(-logit)
        false = known * (1 - near) ** 4 * chance**2 * functional.softplus(logit)
        on = weight > 0
        ours, theirs = out.permute(0, 2, 3, 1)[on], wanted.permute(0, 2, 3, 1)[on]
        error = (ours[:, 1:5] - theirs[:, 1:5]).abs()
        box = (2 * error[:, :2] / theirs[:, 3:5].exp().clamp(min=1) + error[:, 2:]).sum(1)
        kind = functional.cross_entropy(
            ours[:, 5:], theirs[:, 5].long(), reduction="none", label_smoothing=0.02
        )
        total = torch.where(centre, missed, false).sum() + (weight[on] * (1.5 * box + kind)).sum()
        return total / centre.sum().clamp(min=1)

    def figures(self, ask: Ask, items: Any) -> tuple[dict[str, float], str | None]:
        """By boxes on the grid. Only complete frames can have false alarms."""
        hits, recalled, answers = [], 0, []
        for item in items.tolist():
            found, scores, chances = find(ask, self.read(item), self.recipe)
            own = self.data.on_frame[item][self.real[self.data.on_frame[item]]]
            overlap = boxes.overlaps(found, self.data.boxes[own])
            recalled += int((overlap.max(0, initial=0) >= FOUND).sum())
            overlap *= chances.argmax(1)[:, None] == self.codes[own]
            answers += scores.tolist()
            for n, row in enumerate(overlap):
                if right := row.max(initial=0) >= FOUND:
                    overlap[:, row.argmax()] = 0
                if right or self.complete[item]:
                    hits.append((chances[n].argmax(), scores[n] * chances[n].max(), right))
        wanted = self.codes[np.isin(self.items, items) & self.real]
        table = pd.DataFrame(hits, columns=["code", "score", "right"]).sort_values("score")[::-1]
        means = []
        for code, count in zip(*np.unique(wanted, return_counts=True), strict=True):
            right = table["right"][table["code"] == code].to_numpy(bool)
            precision = right.cumsum() / np.arange(1, len(right) + 1)
            means.append(np.maximum.accumulate(precision[::-1])[::-1][right].sum() / count)
        figures = {"recall": recalled / max(len(wanted), 1), "map50": float(np.mean(means or [0]))}
        if len(answers) > 1 and np.ptp(answers) < 1e-6:
            return figures, "gives every place the same score"
        return figures, None if recalled else "finds none of the objects"
