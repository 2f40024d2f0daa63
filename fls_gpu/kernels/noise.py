"""The background and the noise of a frame, for the `default` preset.

Both are taken on a grid of tiles, each `tile` = (bins, beams) in size, from a
smoothed 16-bit image that has MARGIN zero beams on each side. A tile outside the valid cells
holds -1.
"""

import numpy as np

from fls_gpu.kernels.jit import Array, index, shared, widened

MARGIN = 32
WINDOW_TILES = 7
PER_SIGMA = 16  # counts of the detection image
# The noise is at least this many steps of the samples, this share of the nearby tiles' noise,
# and this share of a step in the background, which tiles cannot follow exactly.
FLOOR_STEPS, LOCAL_SHARE, STEP_SHARE = 2.0, 0.5, 0.25
NEIGHBOUR_SHARE = 0.8  # likewise of the noise at the next range, for a tile where the seabed begins
SIGMA_PER_DEVIATION = 1.25  # of a normal distribution, from the mean absolute deviation


@shared
def sample_step(f: int, lo: int, hi: int, frames: Array, steps: Array) -> None:
    """The spacing of a frame's values, in counts of the smoothed image, in one lane.

    16-bit files often hold fewer bits, shifted up or, if 8, repeated.
    """
    steps[f] = 256
    if frames.itemsize == 2:
        used, unlike = widened(256), widened(0)
        for b in range(0, frames.shape[1], 8):
            row = frames[f, b]
            for j in range(len(row)):
                used |= widened(row[j])
                unlike |= (widened(row[j]) >> 8) ^ (widened(row[j]) & 255)
        steps[f] = used & -used if unlike else 257


@shared
def _distance(a: np.uint16, b: np.uint16) -> np.uint16:
    return np.uint16(max(a, b) - min(a, b))


@shared
def tile_means(
    f: int,
    lo: int,
    hi: int,
    smoothed: Array,
    centres: Array,
    valid: Array,
    tile: tuple[int, int],
    sums: Array,
    out: Array,
) -> None:
    """Each tile's mean distance from `centres[f, tile row, beam]`; a lane is a column of tiles.

    Neighbouring bins are alike after smoothing, so every other one is enough.
    """
    bins, beams = smoothed.shape[1], sums.shape[1]
    deep, wide = tile
    first, stop = lo * wide, min(hi * wide, beams)
    own = sums[f, first:stop]
    for t in range(out.shape[1]):
        centre = centres[f, min(t, centres.shape[1] - 1), first:stop]
        for j in range(stop - first):
            own[j] = 0
        for b in range(t * deep, (t + 1) * deep, 4):
            row = smoothed[f, min(b, bins - 1), MARGIN + first : MARGIN + stop]
            next_row = smoothed[f, min(b + 2, bins - 1), MARGIN + first : MARGIN + stop]
            both = b + 2 < (t + 1) * deep
            for j in range(stop - first):
                level = np.uint16(centre[j])
                second = _distance(next_row[j], level) if both else np.uint16(0)
                own[j] += np.int32(_distance(row[j], level)) + np.int32(second)
        for column in range(lo, hi):
            left, right = column * wide, min((column + 1) * wide, beams)
            middle, total = (left + right) // 2, widened(0)
            for j in range(left, right):
                total += sums[f, index(j)]
            inside = valid[f, 0, middle] < (t + 1) * deep and t * deep < valid[f, 1, middle]
            out[f, t, column] = total / ((right - left) * ((deep + 1) // 2)) if inside else -1


@shared
def _mirrored(values: Array, i: int, first: int, last: int) -> int:
    i = 2 * first - i if i < first else 2 * last - i if i > last else i
    return int(values[min(max(i, first), last)])


@shared
def _median_of_7(a: int, b: int, c: int, d: int, e: int, f: int, g: int) -> int:
    """The part of a sorting network that its middle value depends on."""
    a, g, c, d, e, f = min(a, g), max(a, g), min(c, d), max(c, d), min(e, f), max(e, f)
    a, c, b, e, d, g = min(a, c), max(a, c), min(b, e), max(b, e), min(d, g), max(d, g)
    b, c, f, d, e = max(a, b), min(c, f), max(c, f), min(d, e), max(d, e)
    c, e = max(b, c), min(e, g)
    return min(max(c, d), min(e, f))


@shared
def filter_tiles(f: int, lo: int, hi: int, tiles: Array, median: bool, out: Array) -> None:
    """The running median or mean of 7 tiles down each column, transposed: twice does both axes.

    It mirrors at the last valid tiles, and repeats its last value beyond them.
    """
    for lane in range(lo, hi):
        values, first, last = tiles[f, :, lane], 0, tiles.shape[1] - 1
        while first < last and values[first] < 0:
            first += 1
        while first < last and values[last] < 0:
            last -= 1
        a, b = _mirrored(values, first - 3, first, last), _mirrored(values, first - 2, first, last)
        c, d = _mirrored(values, first - 1, first, last), _mirrored(values, first, first, last)
        e, g = _mirrored(values, first + 1, first, last), _mirrored(values, first + 2, first, last)
        for i in range(first, last + 1):
            if i + 3 <= last:
                h = int(values[index(i + 3)])
            else:
                h = _mirrored(values, i + 3, first, last)
            if median:
                out[f, lane, index(i)] = _median_of_7(a, b, c, d, e, g, h)
            else:
                out[f, lane, index(i)] = (a + b + c + d + e + g + h) // 7
            a, b, c, d, e, g = b, c, d, e, g, h
        for i in range(first):
            out[f, lane, i] = out[f, lane, first]
        for i in range(last + 1, len(values)):
            out[f, lane, i] = out[f, lane, last]


@shared
def range_medians(f: int, lo: int, hi: int, tiles: Array, out: Array) -> None:
    """The lower median of the valid tiles at each range; a lane is a row of tiles."""
    for t in range(lo, hi):
        row, invalid = tiles[f, t], 0
        for i in range(len(row)):
            invalid += row[i] < 0
        rank, median = invalid + (len(row) - invalid - 1) // 2, 0
        for bit in range(16, -1, -1):  # the greatest value with at most `rank` below it
            trial, below = np.int32(median | 1 << bit), np.int32(0)
            for i in range(len(row)):
                below = np.int32(below + np.int32(row[i] < trial))
            median |= int(below <= rank) << bit
        out[f, t, 0] = median if invalid < len(row) else -1


@shared
def tile_gains(
    f: int,
    lo: int,
    hi: int,
    background: Array,
    local: Array,
    ranged: Array,
    typical: Array,
    linear: bool,
    steps: Array,
    out: Array,
) -> None:
    """Counts of the detection image for each count above the background; a lane is a row.

    Speckle in `linear` samples is in proportion to their level, so a tile that is brighter than
    is `typical` at its range has that much more noise.
    """
    rows, columns = background.shape[1:]
    for t in range(lo, hi):
        before, behind = max(t - 1, 0), min(t + 1, rows - 1)
        near, far, own = background[f, before], background[f, behind], background[f, t]
        beside = NEIGHBOUR_SHARE * max(ranged[f, 0, before], ranged[f, 0, behind])
        at_range = max(float(ranged[f, 0, t]), beside)
        for i in range(columns):
            across = own[min(i + 1, columns - 1)] - own[max(i - 1, 0)]
            step = STEP_SHARE * max(abs(far[i] - near[i]), abs(across))
            brighter = max(1.0, own[i] / max(typical[f, t, 0], steps[f])) if linear else 1.0
            noise = SIGMA_PER_DEVIATION * max(at_range * brighter, LOCAL_SHARE * local[f, t, i])
            out[f, t, i] = PER_SIGMA / max(noise, step, FLOOR_STEPS * steps[f])


@shared
def between(cell: int, tile: int, tiles: int) -> tuple[int, int, int]:
    """The tiles whose centres a cell lies between, and the second one's weight out of 64."""
    place = max(0, (2 * cell + 1 - tile) * 32 // tile)
    return min(place >> 6, tiles - 1), min((place >> 6) + 1, tiles - 1), place & 63


@shared
def spread(f: int, lo: int, hi: int, tiles: Array, tile: int, out: Array) -> None:
    """Interpolate each row of tiles to every beam. The products are exact, fused or not."""
    first = lo
    while first < hi:
        left, right, _ = between(first, tile, tiles.shape[2])
        stop = min(hi, (left + 1) * tile + tile // 2) if left < right else hi
        weights = out[f, -1, first:stop]  # the last row, until its turn comes
        for j in range(stop - first):
            weights[j] = between(first + j, tile, tiles.shape[2])[2]
        for t in range(tiles.shape[1]):
            before, after = np.float64(tiles[f, t, left]), np.float64(tiles[f, t, right])
            row = out[f, t, first:stop]
            for j in range(stop - first):
                weight = np.float64(weights[j])
                row[j] = (before * (64 - weight) + after * weight) / 64
        first = stop
