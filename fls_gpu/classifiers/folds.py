"""Folds for cross-validation that keep rows showing the same object together."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fls_gpu.errors import ModelError, SettingsError

Rows = NDArray[np.intp]
GROUPS = ("scene", "recording", "source")
SPLITS = ("auto", *GROUPS, "time", "random")
BLOCK = 20  # frames in a block of time, in recordings of 100 to 1,000 frames
MOST_BLOCKS = 50
ENOUGH = 0.8  # the share of held-out rows whose class must have been trained on
MOST_GROUPS = 1000  # beyond this, neighbouring groups are dealt together


@dataclass(frozen=True, eq=False)
class Folds:
    """Pairs of (training rows, held-out rows), and how they were made, in words."""

    pairs: list[tuple[Rows, Rows]]
    split: str
    held_out: str


def make_folds(table: pd.DataFrame, split: str = "auto", count: int = 5, seed: int = 0) -> Folds:
    """Up to `count` folds that hold out each row once.

    `auto` takes scenes if they can be held out at all, since any other split may part twins.
    Otherwise it takes the first grouping under which most held-out rows have their class among
    the training rows, or failing that the one that comes closest.
    """
    if split not in SPLITS:
        raise SettingsError(f"Unknown split {split!r}. Use one of {', '.join(SPLITS)}.")
    if count < 2:
        raise SettingsError(f"Cross-validation needs at least 2 folds, not {count}.")
    labels = pd.factorize(table["label"])[0]
    best, best_share = None, 0.0
    for folds in _candidates(table, labels, split, count, seed):
        if all(len(np.unique(labels[train])) > 1 for train, _ in folds.pairs):
            seen = sum(np.isin(labels[test], labels[train]).sum() for train, test in folds.pairs)
            if seen / len(table) > best_share:
                best, best_share = folds, seen / len(table)
        if best_share >= ENOUGH or (best and best.split == "scene"):
            break
    if best is None:
        raise ModelError(
            f"Too few labels to hold any out (split {split!r}): what is left must have two "
            "classes, and the class held out. Label each class in more recordings or frames."
        )
    return best


def _candidates(
    table: pd.DataFrame, labels: Rows, split: str, count: int, seed: int
) -> Iterator[Folds]:
    if split == "random":
        order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
        yield Folds(_pairs(np.argsort(order) % count), split, "random rows, neighbours included")
        return
    position, step = _positions(table)
    for column in GROUPS:
        whole = column in table and table[column].notna().all()
        if split == column and not whole:
            raise SettingsError(f"The split {split!r} needs a `{column}` in every row.")
        if whole and split in (column, "auto"):
            groups = pd.factorize(table[column])[0]
            # In a folder of images each frame is a source, next to its neighbours.
            if split == "auto" and column == "source" and not _long(groups, position):
                continue
            pairs = _pairs(_deal(groups, labels, count))
            yield Folds(pairs, column, f"whole {column}s ({groups.max() + 1})")
    if split in ("auto", "time"):
        yield _time_blocks(position, step, labels, count)


def _long(groups: Rows, position: Rows) -> bool:
    """Whether the typical group spans a block of time."""
    by_group = pd.Series(position).groupby(groups)
    return bool((by_group.max() - by_group.min()).median() + 1 >= BLOCK)


def _positions(table: pd.DataFrame) -> tuple[Rows, str]:
    """Each row's place in time, and the name of one step."""
    position, step = pd.Series(np.nan, table.index), ""
    for column in ("image", "frame"):
        if column in table:
            numbers = pd.to_numeric(table[column], errors="coerce").astype(float)
            position = position.fillna(numbers.where(numbers.abs() < 2**62))
            step = step or (column if position.notna().any() else "")
    for column in ("time", "image", "frame"):
        if column in table and position.isna().any():
            rank = pd.Series(pd.factorize(table[column], sort=column == "time")[0], table.index)
            position = position.fillna(rank.where(rank >= 0))
            step = step or ("frame" if position.notna().any() else "")
    position = position.fillna(pd.Series(np.arange(len(table)), table.index))
    return np.asarray(position, np.intp), step or "row"


def _deal(groups: Rows, labels: Rows, count: int) -> Rows:
    """Each row's fold, with groups kept whole and each class spread as evenly as they allow."""
    from sklearn.model_selection import StratifiedGroupKFold

    groups = np.unique(groups, return_inverse=True)[1]
    if groups.max() < count:
        return groups
    groups = groups * min(groups.max() + 1, MOST_GROUPS) // (groups.max() + 1)
    fold: Rows = np.zeros_like(groups)
    # A class with fewer rows than folds cannot be spread, so such classes count as one.
    strata = np.where(np.bincount(labels)[labels] < count, -1, labels)
    if (strata < 0).sum() < count:
        strata[strata < 0] = np.bincount(labels).argmax()
    for number, (_, test) in enumerate(StratifiedGroupKFold(count).split(fold, strata, groups)):
        fold[test] = number
    return fold


def _pairs(fold: Rows) -> list[tuple[Rows, Rows]]:
    return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in np.unique(fold)]


def _time_blocks(position: Rows, step: str, labels: Rows, count: int) -> Folds:
    span = int(np.ptp(position)) + 1
    size = max(min(BLOCK, ceil(span / count)), span // MOST_BLOCKS)
    purge = max(size // 4, 1)
    block = position // size
    pairs = []
    for train, test in _pairs(_deal(block, labels, count)):
        near = [np.isin((position[train] + d) // size, block[test]) for d in (-purge, purge)]
        pairs.append((train[~(near[0] | near[1])], test))
    return Folds(pairs, "time", f"blocks of {size} {step}s, with {purge} purged on each side")
