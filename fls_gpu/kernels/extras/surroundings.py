"""Sums over a fixed number of cells around a segment, among them those of its shadow."""

import numpy as np

from fls_gpu.kernels.extras import LEFT, RIGHT
from fls_gpu.kernels.jit import Array, shared

LINES = 8  # beams, and bins, on which the outline is left outward
STRIDE = 3  # cells between the four samples of each line
SUMS = np.dtype(
    [
        ("sides", "f8", (3, 3)),  # in front, behind, beside: valid cells, their sum, their squares
        ("shadows", "f8", (2, 2)),  # near, far: the sum of the rows' darkness, the number of rows
    ]
)
FRONT, BEHIND, BESIDE, SHADOWS = 0, 3, 6, 9


@shared
def sample(image: Array, valid: Array, b: int, j: int) -> int:
    """A cell's sample, or -1 if it is not valid."""
    if 0 <= j < image.shape[1] and valid[0, j] <= b < valid[1, j]:
        return int(image[b, j])
    return -1


@shared
def _add_line(
    image: Array, valid: Array, b: int, j: int, bins: int, beams: int, sums: Array, at: int
) -> None:
    for k in range(1, 5):
        value = sample(image, valid, b + k * bins, j + k * beams)
        if value >= 0:
            sums[at] += 1
            sums[at + 1] += value
            sums[at + 2] += value * value


@shared
def _add_darkness(
    image: Array, valid: Array, b: int, left: int, right: int, sums: Array, at: int
) -> None:
    """Four cells beside the segment's beams less four on them. At one range, falloff cancels."""
    on = on_count = off = off_count = 0
    for k in range(4):
        value = sample(image, valid, b, left + (right - left + 1) * (k + 1) // 5)
        on, on_count = on + max(value, 0), on_count + (value >= 0)
        away = 4 + 6 * (k // 2)
        value = sample(image, valid, b, left - away if k % 2 else right + away)
        off, off_count = off + max(value, 0), off_count + (value >= 0)
    if on_count and off_count:
        sums[at] += off / off_count - on / on_count
        sums[at + 1] += 1


@shared
def surroundings(
    f: int,
    lo: int,
    hi: int,
    firsts: Array,
    spans: Array,
    bounds: Array,
    known: Array,
    images: Array,
    valids: Array,
    rows: Array,
) -> None:
    """SUMS, from at most 192 cells."""
    image, valid = images[f], valids[f]
    for s in range(firsts[f] + lo, min(firsts[f] + hi, firsts[f + 1])):
        sums, left, right = rows[s], int(known[s, LEFT]), int(known[s, RIGHT])
        near, far = int(spans[bounds[s], 0]), int(spans[bounds[s + 1] - 1, 0])
        for k in range(LINES):
            b = near + (far - near + 1) * (2 * k + 1) // (2 * LINES)
            j = left + (right - left + 1) * (2 * k + 1) // (2 * LINES)
            nearest = farthest = leftmost = rightmost = -1  # on beam j and bin b; a gap has none
            for i in range(bounds[s], bounds[s + 1]):
                own, first, stop = int(spans[i, 0]), int(spans[i, 1]), int(spans[i, 2])
                if first <= j < stop:
                    nearest, farthest = own if nearest < 0 else nearest, own
                if own == b:
                    leftmost, rightmost = first if leftmost < 0 else leftmost, stop - 1
            for way in range(-1, 2, 2):
                if nearest >= 0:
                    end, side = (nearest, FRONT) if way < 0 else (farthest, BEHIND)
                    _add_line(image, valid, end, j, STRIDE * way, 0, sums, side)
                if leftmost >= 0:
                    end = leftmost if way < 0 else rightmost
                    _add_line(image, valid, b, end, 0, STRIDE * way, sums, BESIDE)
        for k in range(8):  # 2, 4, 7 and 11 bins behind are near; 16, 22, 29 and 37 are far
            b = far + (k + 1) * (k + 2) // 2 + 1
            _add_darkness(image, valid, b, left, right, sums, SHADOWS + 2 * (k // 4))
