"""Gives segments the labels that they overlap, whichever run the labels were made on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fls_gpu.kernels.jit import compiled
from fls_gpu.schema import BACKGROUND
from fls_gpu.spans import Spans
from fls_gpu.store.label import ORIGINS

Array = NDArray[Any]

MATCH = 0.3  # the overlap (intersection over union) at which a segment is the labelled object
PART = 0.15  # the same, for the object's largest piece if it has INSIDE of its cells in the object
INSIDE = 0.7
SAME = 0.5  # labels that overlap a segment this much are of one object, so the newest stands
RIVAL = 0.6  # another class with this share of the best overlap makes a match doubtful ...
SURE = 0.8  # ... unless the best is this high
TOUCH = 0.1  # below this share of both outlines, a segment and a label are apart


def match_labels(
    frames: ArrayLike,
    spans: Sequence[Spans | None],
    labels: pd.DataFrame,
    complete_frames: ArrayLike = (),
) -> pd.DataFrame:
    """`label`, `label_origin`, `label_id` and `overlap` for each segment, empty without a label.

    `labels` is as `Labels.read` gives it. Background on a complete frame has no `label_id`.
    """
    frames = np.asarray(frames, np.int64)
    labels = labels.sort_values(["frame", "label_id"])
    complete = np.isin(frames, complete_frames)
    # Most segments of a large run are on frames with no label, and need no unpacking.
    rows = np.flatnonzero(complete | np.isin(frames, labels["frame"]))
    outlines = list(spans)
    ours, theirs = _pack([outlines[row] for row in rows.tolist()]), _pack(labels["spans"].tolist())
    on = labels["frame"].to_numpy(np.int64)
    first, stop = np.searchsorted(on, frames[rows]), np.searchsorted(on, frames[rows], "right")
    boxed = (labels["kind"] == "box").to_numpy(bool)
    pairs = _overlaps(*ours, *theirs, first, stop, boxed)
    segment, label = pairs[:, :2].astype(np.intp).T
    shared, inside, covered, overlap = pairs[:, 2:].T

    origin = pd.Categorical(labels["origin"], ORIGINS).codes[label]
    largest = np.zeros(len(labels))
    np.maximum.at(largest, label, shared)
    matches = (overlap >= MATCH) & (inside >= MATCH)
    matches |= (overlap >= PART) & (inside >= INSIDE) & (shared == largest[label])
    age = np.where(overlap >= SAME, labels["action"].to_numpy(np.int64)[label], -1)
    identical = (inside == 1) & (covered == 1)
    order = np.lexsort((-label, -overlap, -age, ~identical, origin, segment))
    order = order[matches[order]]
    leads = np.diff(segment[order], prepend=-1) > 0
    best = order[leads][np.cumsum(leads) - 1]  # for each match, the best of its segment
    classes = pd.factorize(labels["label"])[0][label]
    rivals = (classes[order] != classes[best]) & (origin[order] == origin[best])
    rivals &= (overlap[order] >= RIVAL * overlap[best]) & (overlap[best] < SURE)
    rivals &= (age[order] == age[best]) | (age[order] < 0)
    best = np.setdiff1d(order[leads], best[rivals])

    chosen, quality = np.full(len(frames), -1), np.full(len(frames), np.nan)
    chosen[rows[segment[best]]], quality[rows[segment[best]]] = label[best], overlap[best]
    # A complete frame is the word of an import, so it outranks what was propagated.
    touches = (np.maximum(inside, covered) >= TOUCH) & (origin < ORIGINS.index("propagated"))
    complete[rows[segment[touches]]] = complete[rows[np.diff(ours[1]) == 0]] = False
    chosen[complete], quality[complete] = len(labels), 0

    def column(name: str, background: object, dtype: Any) -> Any:
        return pd.array([*labels[name].tolist(), background, None], dtype).take(chosen)

    return pd.DataFrame(
        {
            "label": column("label", BACKGROUND, "object"),
            "label_origin": column("origin", "imported", "object"),
            "label_id": column("label_id", None, "Int64"),
            "overlap": quality,
        }
    )


def _pack(outlines: list[Any]) -> tuple[Array, Array]:
    """All the spans in one array, each outline's in order, and where each outline starts."""
    present = [spans for spans in outlines if spans is not None]
    lengths = np.array([0 if spans is None else len(spans) for spans in outlines], np.int64)
    spans = np.concatenate([np.empty((0, 3), np.int16), *present], dtype=np.int16)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    keys = spans[:, 0].astype(np.int32) << 16 | spans[:, 1]
    if not np.isin(np.flatnonzero(keys[1:] < keys[:-1]) + 1, starts).all():
        spans = spans[np.lexsort((keys, np.repeat(np.arange(len(lengths)), lengths)))]
    return spans, starts


@compiled
def _extents(spans: Array, starts: Array) -> Array:
    """Each outline's first bin, stop bin, first beam, stop beam and number of cells."""
    extents = np.zeros((len(starts) - 1, 5), np.int32)
    for at in range(len(extents)):
        own = spans[starts[at] : starts[at + 1]]
        if len(own):
            extents[at, 0], extents[at, 1] = own[0, 0], own[-1, 0] + 1
            extents[at, 2], extents[at, 3] = own[:, 1].min(), own[:, 2].max()
            extents[at, 4] = own[:, 2].sum() - own[:, 1].sum()
    return extents


@compiled
def _overlaps(
    ours: Array,
    our_starts: Array,
    theirs: Array,
    their_starts: Array,
    first: Array,
    stop: Array,
    boxed: Array,
) -> Array:
    """For each segment and label that share cells, a row: the two, the number of shared cells,
    their share of the segment, their share of the label, and the overlap.

    A box is compared with the rectangle of cells around the segment.
    """
    segments, labels = _extents(ours, our_starts), _extents(theirs, their_starts)
    pairs, count = np.empty((len(segments) + 1, 6)), 0
    for s in range(len(segments)):
        near, far, left, right, size = segments[s]
        for at in range(first[s], stop[s]):
            if labels[at, 0] >= far or labels[at, 1] <= near:
                continue
            if labels[at, 2] >= right or labels[at, 3] <= left:
                continue
            shared, i, j = 0, our_starts[s], their_starts[at]
            while i < our_starts[s + 1] and j < their_starts[at + 1]:
                if ours[i, 0] == theirs[j, 0]:
                    shared += max(0, min(ours[i, 2], theirs[j, 2]) - max(ours[i, 1], theirs[j, 1]))
                if (ours[i, 0], ours[i, 2]) < (theirs[j, 0], theirs[j, 2]):
                    i += 1
                else:
                    j += 1
            if shared == 0:
                continue
            common, extent = shared, size
            if boxed[at]:
                common, extent = 0, (far - near) * (right - left)
                for j in range(their_starts[at], their_starts[at + 1]):
                    if near <= theirs[j, 0] < far:
                        common += max(0, min(right, theirs[j, 2]) - max(left, theirs[j, 1]))
            if count == len(pairs):
                pairs = np.concatenate((pairs, np.empty_like(pairs)))
            row, area = pairs[count], labels[at, 4]
            row[0], row[1], row[2] = s, at, shared
            row[3], row[4], row[5] = shared / size, shared / area, common / (extent + area - common)
            count += 1
    return pairs[:count]
