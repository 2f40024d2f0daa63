"""Despeckling with a box mean."""

import numpy as np

from fls_gpu.kernels.jit import Array, index, shared, widened


@shared
def extend(f: int, lo: int, hi: int, images: Array, valid: Array) -> None:
    """Repeat each beam's first and last valid sample outward, as the mean does at the edges."""
    for j in range(lo, hi):
        first, stop = valid[f, 0, j], valid[f, 1, j]
        if first < stop:
            for b in range(first):
                images[f, b, j] = images[f, first, j]
            for b in range(stop, images.shape[1]):
                images[f, b, j] = images[f, stop - 1, j]


@shared
def _sum_around(row: Array, beam: int, radius: int) -> int:
    total = widened(row[0]) * max(radius - beam, 0)
    for j in range(max(beam - radius, 0), beam + radius + 1):
        total += widened(row[index(min(j, len(row) - 1))])
    return total


@shared
def _sum_across(row: Array, lo: int, hi: int, radius: int, sums: Array) -> None:
    """For each beam, the sum of the samples within `radius` beams of it."""
    first = min(max(lo, radius), hi)
    stop = max(min(hi, len(row) - radius), first)
    inner, own = sums[first:stop], row[first:stop]
    if radius < 2:
        for j in range(stop - first):
            inner[j] = own[j]
    else:  # the usual five in one pass
        five = row[first - 2 : stop + 2]
        for j in range(stop - first):
            outer = np.int32(five[j]) + np.int32(five[j + 4])
            inner[j] = outer + np.int32(five[j + 1]) + np.int32(five[j + 2]) + np.int32(five[j + 3])
    for step in range(1 if radius < 2 else 3, radius + 1):
        left, right = row[first - step : stop - step], row[first + step : stop + step]
        for j in range(stop - first):
            inner[j] += np.int32(left[j]) + np.int32(right[j])
    last = len(row) - 1
    for j, until in ((lo, first), (stop, hi)):  # at the edges, by moving the sum on
        if j < until:
            total = widened(sums[index(j - 1)]) if j > lo else _sum_around(row, j - 1, radius)
            for beam in range(j, until):
                total += widened(row[index(min(beam + radius, last))])
                total -= widened(row[index(max(beam - radius - 1, 0))])
                sums[index(beam)] = total


@shared
def box_mean(
    f: int,
    lo: int,
    hi: int,
    images: Array,
    radius: int,
    factor: np.float32,
    rows: Array,
    margin: int,
    out: Array,
) -> None:
    """`out` is `factor` times the sum over a square, rounded; edge cells repeat.

    `rows` holds the running total and a ring of the last `2 * radius + 2` sums across beams. The
    first `margin` beams of `out` are left alone.
    """
    bins, ring = images.shape[1], 2 * radius + 2
    doubled = factor + factor
    for slot in range(ring + 1):
        cleared = rows[f, slot, lo:hi]
        for j in range(hi - lo):
            cleared[j] = 0
    total, slot = rows[f, ring, lo:hi], 0
    for b in range(-2 * radius, bins):
        _sum_across(images[f, min(max(b + radius, 0), bins - 1)], lo, hi, radius, rows[f, slot])
        new = rows[f, slot, lo:hi]
        slot = slot + 1 if slot + 1 < ring else 0
        old, result = rows[f, slot, lo:hi], out[f, max(b, 0), margin + lo : margin + hi]
        for j in range(hi - lo):
            total[j] = np.int32(total[j]) + np.int32(new[j]) - np.int32(old[j])
            # Halving after the product leaves no multiply-add for a GPU to fuse and round apart.
            result[j] = (np.int32(np.float32(np.int32(total[j])) * doubled) + 1) >> 1
