"""Sums over all of a segment's cells, placed along (u) and across (v) the line of sight."""

import math

import numpy as np

from fls_gpu.kernels.bits import prefetch
from fls_gpu.kernels.edges import AREA, CHORD, COS, SIN
from fls_gpu.kernels.extras import COSINE, DEVIATION, MEAN, RANGE, SINE, START, STEP
from fls_gpu.kernels.jit import Array, index, shared, summing

ANGLES = np.arange(16) * np.pi / 16
DIRECTIONS = np.array([np.cos(ANGLES), np.sin(ANGLES)])  # as (u, v); number 8 is straight across
POWERS = [(p, q) for p in range(5) for q in range(5 - p)]  # of u and v, in the order of the sums
FAINT = 0.001  # the highlight's weight for a dark cell, so that an even segment is its own
CHUNK = 64  # cells that are listed, then added up side by side
U, V, SIZE, SAMPLE, WIDTH = range(5)  # the rows of that list

SUMS = np.dtype(
    [
        *((name, "f8") for name in ("grain_u", "grain_v", "brightest", "cubes")),
        ("moments", "f8", len(POWERS)),
        ("highlight", "f8", len(POWERS)),
        ("zones", "f8", (3, 2, 3)),  # near to far, centre to flank; weights times 1, z and z * z
        ("rings", "f8", (3, 3)),  # what lies beyond the outer one counts in none
        ("reach", "f8", (2, len(ANGLES))),  # along each direction and against it
    ]
)
GRAIN_U, GRAIN_V, BRIGHTEST, CUBES, MOMENTS, HIGHLIGHT, ZONES, RINGS, REACH = (
    offset // 8 for _, offset, *_ in (SUMS.fields or {}).values()
)


@shared
def _direction(edges: Array, edge: int, given: Array) -> tuple[float, float]:
    x, y = edges[edge, SIN], edges[edge, COS]
    return x * given[SINE] + y * given[COSINE], x * given[COSINE] - y * given[SINE]


@shared
def _list_cells(
    image: Array, spans: Array, i: int, done: int, edges: Array, given: Array, cells: Array
) -> tuple[int, int, int]:
    """Fill `cells` from span `i` on, of which `done` cells are listed already.

    Gives their number, then `i` and `done` for the next call. A cell is at the mean of its corners.
    """
    n, sine, cosine = 0, given[SINE] / 2, given[COSINE] / 2
    while n < CHUNK and i < len(spans):
        row, first = image[index(spans[i, 0])], spans[i, 1] + done
        range_ = given[START] + (spans[i, 0] + 0.5) * given[STEP]
        count = min(spans[i, 2] - first, CHUNK - n)
        for k in range(count):
            left, right, at = edges[index(first + k)], edges[index(first + k + 1)], index(n + k)
            x, y = range_ * (left[SIN] + right[SIN]), range_ * (left[COS] + right[COS])
            cells[U, at], cells[V, at] = x * sine + y * cosine - given[RANGE], x * cosine - y * sine
            cells[SIZE, at] = 2 * range_ * given[STEP] * (right[AREA] - left[AREA])
            cells[SAMPLE, at], cells[WIDTH, at] = row[index(first + k)], range_ * left[CHORD]
        n, ended = n + count, first + count == spans[i, 2]
        i, done = i + int(ended), 0 if ended else done + count
    return n, i, done


@shared
def _reach(edges: Array, span: Array, directions: Array, given: Array, sums: Array) -> None:
    """Within half a turn, no point of an arc is farther from another point than its ends are."""
    count = directions.shape[1]
    near = given[START] + span[0] * given[STEP]
    far = near + given[STEP]
    for end in range(1, 3):
        u, v = _direction(edges, span[end], given)
        for k in range(count):
            along = u * directions[0, k] + v * directions[1, k]
            centroid = given[RANGE] * directions[0, k]
            one, other = near * along - centroid, far * along - centroid
            sums[REACH + k] = max(sums[REACH + k], max(one, other))
            sums[REACH + count + k] = max(sums[REACH + count + k], -min(one, other))


@summing
def moments(
    f: int,
    lo: int,
    hi: int,
    firsts: Array,
    spans: Array,
    bounds: Array,
    known: Array,
    images: Array,
    edges: Array,
    directions: Array,
    lists: Array,
    rows: Array,
) -> None:
    """All of SUMS but the zones and rings. A grain is the variance within the cells."""
    for s in range(firsts[f] + lo, min(firsts[f] + hi, firsts[f + 1])):
        given, sums = known[s], rows[s]
        mean, gain = given[MEAN], 1 / given[DEVIATION]
        own, cells, i, done = spans[bounds[s] : bounds[s + 1]], lists[f, lo], 0, 0
        brightest = np.int32(0)
        for at in range(len(own)):
            prefetch(images[f, index(own[at, 0])], own[at, 1])
            _reach(edges, own[at], directions, given, sums)
        while i < len(own):
            n, i, done = _list_cells(images[f], own, i, done, edges, given, cells)
            for at in range(n):
                u, v, area, sample = cells[U, at], cells[V, at], cells[SIZE, at], cells[SAMPLE, at]
                z = (sample - mean) * gain
                sums[GRAIN_U] += area * given[STEP] * given[STEP] / 12
                sums[GRAIN_V] += area * cells[WIDTH, at] * cells[WIDTH, at] / 12
                brightest = max(brightest, np.int32(sample))
                sums[CUBES] += z * z * z
                bright, k = max(z, 0.0) + FAINT, 0
                for p in range(5):
                    term = area
                    for _ in range(5 - p):
                        sums[MOMENTS + k] += term
                        sums[HIGHLIGHT + k] += term * bright
                        term *= v
                        k += 1
                    area *= u
        sums[BRIGHTEST] = brightest


@shared
def _add(sums: Array, at: int, weight: float, z: float) -> None:
    sums[at] += weight
    sums[at + 1] += weight * z
    sums[at + 2] += weight * z * z


@shared
def _share(position: float, part: int, parts: int) -> float:
    """How much of a cell goes to one of some parts, each of which fades into the next."""
    return max(1 - abs(min(max(position, 0.0), parts - 1.0) - part), 0.0)


@summing
def layout(
    f: int,
    lo: int,
    hi: int,
    firsts: Array,
    spans: Array,
    bounds: Array,
    known: Array,
    images: Array,
    edges: Array,
    lists: Array,
    rows: Array,
) -> None:
    """The zones and rings, once `moments` has run. They overlap, so nothing jumps at a border."""
    for s in range(firsts[f] + lo, min(firsts[f] + hi, firsts[f + 1])):
        given, sums = known[s], rows[s]
        mean, gain, whole = given[MEAN], 1 / given[DEVIATION], sums[MOMENTS]
        per_u = math.sqrt(whole / (sums[MOMENTS + 9] + sums[GRAIN_U]))
        per_v = math.sqrt(whole / (sums[MOMENTS + 2] + sums[GRAIN_V]))
        lean = sums[MOMENTS + 6] / whole * per_u * per_v
        upright = 1 / (1 - lean * lean)
        own, cells, i, done = spans[bounds[s] : bounds[s + 1]], lists[f, lo], 0, 0
        while i < len(own):
            n, i, done = _list_cells(images[f], own, i, done, edges, given, cells)
            for at in range(n):
                u, v, area = cells[U, at] * per_u, cells[V, at] * per_v, cells[SIZE, at]
                z, flank = (cells[SAMPLE, at] - mean) * gain, min(abs(v) / 1.2, 1.0)
                distance = math.sqrt(u * u + (v - lean * u) * (v - lean * u) * upright)
                for band in range(3):
                    share = area * _share(u / 1.1 + 1, band, 3)
                    _add(sums, ZONES + 6 * band, share * (1 - flank), z)
                    _add(sums, ZONES + 6 * band + 3, share * flank, z)
                for ring in range(3):
                    _add(sums, RINGS + 3 * ring, area * _share(2 * distance - 0.7, ring, 4), z)
