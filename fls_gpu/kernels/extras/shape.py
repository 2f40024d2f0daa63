"""Sums over all of a segment's cells, placed along (u) and across (v) the line of sight."""

import math

import numpy as np

from fls_gpu.kernels.extras import COSINE, DEVIATION, MEAN, RANGE, SINE, START, STEP
from fls_gpu.kernels.features import AREA, CHORD, COS, SIN
from fls_gpu.kernels.jit import Array, shared

ANGLES = np.arange(16) * np.pi / 16
DIRECTIONS = np.array([np.cos(ANGLES), np.sin(ANGLES)])  # as (u, v); number 8 is straight across
POWERS = [(p, q) for p in range(5) for q in range(5 - p)]  # of u and v, in the order of the sums
FAINT = 0.001  # the highlight's weight for a dark cell, so that an even segment is its own

SUMS = np.dtype(
    [
        *((name, "f8") for name in ("grain_u", "grain_v", "brightest", "cubes")),
        ("moments", "f8", len(POWERS)),
        ("highlight", "f8", len(POWERS)),
        ("zones", "f8", (3, 2, 3)),  # near to far, centre to flank; weights times 1, z and z * z
        ("rings", "f8", (4, 3)),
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
def cell_centre(edges: Array, b: int, j: int, given: Array) -> tuple[float, float, float]:
    """u and v of the mean of a cell's corners, from the centroid, and the cell's area."""
    range_ = given[START] + (b + 0.5) * given[STEP]
    x = range_ * (edges[j, SIN] + edges[j + 1, SIN]) / 2
    y = range_ * (edges[j, COS] + edges[j + 1, COS]) / 2
    return (
        x * given[SINE] + y * given[COSINE] - given[RANGE],
        x * given[COSINE] - y * given[SINE],
        2 * range_ * given[STEP] * (edges[j + 1, AREA] - edges[j, AREA]),
    )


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


@shared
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
    rows: Array,
) -> None:
    """All of SUMS but the zones and rings. A grain is the variance within the cells."""
    for s in range(firsts[f] + lo, min(firsts[f] + hi, firsts[f + 1])):
        given, sums = known[s], rows[s]
        mean, gain = given[MEAN], 1 / given[DEVIATION]
        for i in range(bounds[s], bounds[s + 1]):
            _reach(edges, spans[i], directions, given, sums)
            b = int(spans[i, 0])
            range_ = given[START] + (b + 0.5) * given[STEP]
            for j in range(spans[i, 1], spans[i, 2]):
                u, v, area = cell_centre(edges, b, j, given)
                sample, chord = np.float64(images[f, b, j]), range_ * edges[j, CHORD]
                z = (sample - mean) * gain
                sums[GRAIN_U] += area * given[STEP] * given[STEP] / 12
                sums[GRAIN_V] += area * chord * chord / 12
                sums[BRIGHTEST] = max(sums[BRIGHTEST], sample)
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


@shared
def _add(sums: Array, at: int, weight: float, z: float) -> None:
    sums[at] += weight
    sums[at + 1] += weight * z
    sums[at + 2] += weight * z * z


@shared
def _between(position: float, parts: int) -> tuple[int, float]:
    """The lower of the two parts that share a cell, and the upper one's share."""
    position = min(max(position, 0.0), parts - 1.0)
    lower = min(int(position), parts - 2)
    return lower, position - lower


@shared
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
        for i in range(bounds[s], bounds[s + 1]):
            b = int(spans[i, 0])
            for j in range(spans[i, 1], spans[i, 2]):
                u, v, area = cell_centre(edges, b, j, given)
                u, v, z = u * per_u, v * per_v, (np.float64(images[f, b, j]) - mean) * gain
                band, beyond = _between(u / 1.1 + 1, 3)
                flank = min(abs(v) / 1.2, 1.0)
                distance = math.sqrt(u * u + (v - lean * u) * (v - lean * u) * upright)
                ring, outward = _between(2 * distance - 0.7, 4)
                for k in range(2):
                    share = area * (beyond if k else 1 - beyond)
                    _add(sums, ZONES + 6 * (band + k), share * (1 - flank), z)
                    _add(sums, ZONES + 6 * (band + k) + 3, share * flank, z)
                    _add(sums, RINGS + 3 * (ring + k), area * (outward if k else 1 - outward), z)
