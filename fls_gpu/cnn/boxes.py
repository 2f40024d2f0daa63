"""Boxes on the grid, as rows of (centre's bin, centre's beam, bins, beams) counted in cell edges.

In a fan, a box of the grid and one of the source image stand for the same object when the same
ellipse fits both. That keeps boxes tight, where a box around a turned box would grow.
"""

from typing import Any

import numpy as np

from fls_gpu.annotations.annotation import Annotation
from fls_gpu.annotations.placing import place
from fls_gpu.geometry import Floats, PixelMap
from fls_gpu.spans import Spans


def corners(boxes: Any) -> tuple[Floats, Floats]:
    return boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2


def between(low: Any, high: Any) -> Floats:
    return np.concatenate([(low + high) / 2, high - low], -1)


def around(spans: Spans) -> Floats:
    low, high = spans.min(0).astype(float), spans.max(0).astype(float)
    return between(low[:2], np.array([high[0] + 1, high[2]]))


def window(box: Floats, margin: float = 0) -> tuple[slice, slice]:
    """The cells that a box touches, as an index."""
    row, column, height, width = box.tolist()
    rows, columns = (
        slice(max(int(at - half - margin), 0), max(int(at + half + margin + 0.999), 0))
        for at, half in ((row, height / 2), (column, width / 2))
    )
    return rows, columns


def overlaps(ours: Floats, theirs: Floats) -> Floats:
    """The intersection over union of every pair."""
    (low, high), (other_low, other_high) = corners(ours), corners(theirs)
    down, across = (
        np.minimum.outer(high[:, n], other_high[:, n])
        - np.maximum.outer(low[:, n], other_low[:, n])
        for n in (0, 1)
    )
    shared = np.maximum(down, 0) * np.maximum(across, 0)
    union = np.add.outer(ours[:, 2] * ours[:, 3], theirs[:, 2] * theirs[:, 3]) - shared
    return np.asarray(shared / np.maximum(union, 1e-9))


def best_apart(boxes: Floats, scores: Floats, most_overlap: float, top: int) -> Any:
    """The places of the best boxes, leaving out those that overlap a better one."""
    left, kept = np.argsort(-scores, kind="stable"), list[int]()
    while len(left) and len(kept) < top:
        kept.append(left[0])
        left = left[1:][overlaps(boxes[left[:1]], boxes[left[1:]])[0] <= most_overlap]
    return np.array(kept, np.intp)


def _local(image: PixelMap, bin_: float, beam: float) -> tuple[float, Floats]:
    """The cosine of twice the beam's angle in a fan, and a cell's length and width in pixels."""
    angle, distance = image.u0 + image.u_beam * beam, image.v0 + image.v_bin * bin_
    return np.cos(2 * angle), np.abs([image.v_bin, distance * image.u_beam]).clip(1e-6)


def _stretched(sides: Any, factor: float) -> Floats:
    """Two sides with the same sum of squares, and `factor` times the difference of squares."""
    first, second = np.square(sides)
    excess = np.clip(factor * (first - second) / (first + second + 1e-12), -0.998, 0.998)
    return np.asarray(np.sqrt((first + second) / 2 * (1 + np.array([excess, -excess]))))


def from_source(box: Any, image: PixelMap) -> Floats:
    """The grid's box for the left, top, right and bottom edges in a fan."""
    left, top, right, bottom = box
    bin_, beam = map(float, image.from_pixels((left + right) / 2, (top + bottom) / 2))
    turn, cell = _local(image, bin_, beam)
    # Near 45 degrees the image's box says nothing of which side is the longer.
    sides = _stretched((bottom - top, right - left), turn / max(turn**2, 0.25))
    return np.array([bin_, beam, *(sides / cell)])


def to_spans(box: Floats, bins: int, beams: int, image: PixelMap | None) -> Spans:
    """A box's cells, at least one."""
    if image is not None and image.fan:
        turn, cell = _local(image, box[0], box[1])
        height, width = _stretched(box[2:] * cell, turn)
        x, y = map(float, image.to_pixels(box[0], box[1]))
        edges = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        if len(spans := place(Annotation(None, None, box=edges), bins, beams, image)):
            return spans
    low, high = corners(box)
    low = np.clip(low.round(), 0, (bins - 1, beams - 1))
    high = np.clip(high.round(), low + 1, (bins, beams))
    rows = np.arange(low[0], high[0])
    return np.stack(np.broadcast_arrays(rows, low[1], high[1]), 1).astype(np.int16)
