"""The paper's ten features, measured in the x-y plane.

A cell is the triangle from the sonar to its two far corners, less that to its two near corners.
A triangle's area and moments are a power of its range times a term of its beam, so those of a
span are a difference of powers times a difference of running sums over the beams.
"""

import math

import numpy as np

from fls_gpu.kernels.jit import Array, index, shared

LANES = 32  # segments of one frame that are measured side by side
FIELDS = (
    *("frame", "first_span", "stop_span", "first_beam"),
    *("bin_min", "bin_max", "beam_min", "beam_max", "range", "bearing", "x", "y"),
    *("width", "height", "inertia_ratio", "std_intensity", "mean_intensity"),
    *("area", "hull_area", "convexity", "perimeter", "pixel_count", "score"),
)
AREA, X, Y, XX, XY, YY, CHORDS, CHORD, SIN, COS = range(10)  # columns of the table of edges
NEAR, FAR, HULL_EDGE, HULL_BIN = range(4)  # rows of a lane's scratch
UNSET = 32_767


def edge_table(bearing_edges: Array) -> Array:
    """For each beam edge: sums over the beams to its left, the next chord, and its direction."""
    angles = np.radians(bearing_edges)
    x, y, turn = np.sin(angles), np.cos(angles), np.diff(angles)
    x0, x1, y0, y1 = x[:-1], x[1:], y[:-1], y[1:]
    area, chord = np.sin(turn) / 2, 2 * np.sin(turn / 2)
    terms = [
        area,
        area * (x0 + x1) / 3,
        area * (y0 + y1) / 3,
        area * (x0 * x0 + x0 * x1 + x1 * x1) / 6,
        area * (2 * x0 * y0 + x0 * y1 + x1 * y0 + 2 * x1 * y1) / 12,
        area * (y0 * y0 + y0 * y1 + y1 * y1) / 6,
        chord,
    ]
    table = np.zeros((len(angles), 10))
    table[1:, :CHORD] = np.cumsum(terms, axis=1).T
    table[:-1, CHORD], table[:, SIN], table[:, COS] = chord, x, y
    return table


@shared
def _corner(edges: Array, start: float, step: float, edge: int, b: int) -> tuple[float, float]:
    range_ = start + b * step
    return range_ * edges[index(edge), SIN], range_ * edges[index(edge), COS]


@shared
def _hull_side(
    edges: Array, start: float, step: float, left: int, right: int, side: int, scratch: Array
) -> float:
    """The area between the sonar and the NEAR or FAR side of the convex hull.

    Only the nearest and farthest corner on each beam edge can be on the hull, and they are
    already in order of bearing, so one pass of the monotone chain finds a side.
    """
    chain_edge, chain_bin, extreme = scratch[HULL_EDGE], scratch[HULL_BIN], scratch[side]
    n, outward = 0, 1.0 if side == FAR else -1.0
    x0 = y0 = x1 = y1 = 0.0  # the chain's last two corners
    for edge in range(left, right + 2):
        before, after = extreme[index(max(edge - 1, left))], extreme[index(min(edge, right))]
        b = max(before, after) if side == FAR else min(before, after)
        if b < 0 or b == UNSET or (side == NEAR and before == after and left < edge <= right):
            continue  # no cell, or amid an arc that curves into the hull
        x, y = _corner(edges, start, step, edge, b)
        while n >= 2 and outward * ((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) >= 0:
            n -= 1
            x1, y1, last = x0, y0, index(max(n - 2, 0))
            x0, y0 = _corner(edges, start, step, chain_edge[last], chain_bin[last])
        chain_edge[index(n)], chain_bin[index(n)] = edge, b
        x0, y0, x1, y1, n = x1, y1, x, y, n + 1
    area = x0 = y0 = 0.0
    for i in range(n):
        x1, y1 = _corner(edges, start, step, chain_edge[i], chain_bin[i])
        area, x0, y0 = area + x1 * y0 - x0 * y1, x1, y1
    return area / 2


@shared
def _measure(
    image: Array,
    detection: Array,
    spans: Array,
    edges: Array,
    start: float,
    step: float,
    scratch: Array,
    row: Array,
) -> None:
    left, right = UNSET, 0
    for i in range(len(spans)):
        left, right = min(left, int(spans[i, 1])), max(right, int(spans[i, 2]) - 1)
    near, far = scratch[NEAR], scratch[FAR]
    for j in range(left, right + 1):
        near[index(j)], far[index(j)] = UNSET, -1
    count = total = squares = strength = np.int64(0)
    area = sx = sy = sxx = sxy = syy = perimeter = 0.0
    for i in range(len(spans)):
        b, first, stop = spans[i, 0], index(spans[i, 1]), index(spans[i, 2])
        samples, strengths, covered = image[index(b)], detection[index(b)], 0.0
        for j in range(first, stop):
            sample = np.int64(samples[j])
            total += sample
            squares += sample * sample
            strength += np.int64(strengths[j])
            covered += edges[j, CHORD] * (far[j] == b)
            near[j], far[j] = min(near[j], b), b + 1
        count += np.int64(stop - first)
        r0 = start + b * step
        r1 = r0 + step
        squared = step * (r0 + r1)
        cubed, fourth = step * (r0 * r0 + r0 * r1 + r1 * r1), squared * (r0 * r0 + r1 * r1)
        to, since = edges[stop], edges[first]
        area += squared * (to[AREA] - since[AREA])
        sx += cubed * (to[X] - since[X])
        sy += cubed * (to[Y] - since[Y])
        sxx += fourth * (to[XX] - since[XX])
        sxy += fourth * (to[XY] - since[XY])
        syy += fourth * (to[YY] - since[YY])
        perimeter += 2 * step + (r0 + r1) * (to[CHORDS] - since[CHORDS]) - 2 * r0 * covered
    x, y = sx / area, sy / area
    xx, xy, yy = sxx / area - x * x, sxy / area - x * y, syy / area - y * y
    middle, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    width = 3 * math.sqrt(max(middle - spread, 0.0))
    height = 3 * math.sqrt(max(middle + spread, 1e-300))
    hull = 0.0
    for side in range(2):  # the far side's area less the near side's
        hull = _hull_side(edges, start, step, left, right, side, scratch) - hull
    hull = max(hull, area)
    mean = total / count
    # Taken about a whole number near the mean, the squares stay exact.
    whole = total // count
    variance = (squares - whole * (2 * total - whole * count)) / count - (mean - whole) ** 2
    row[3], row[4], row[5], row[6], row[7] = spans[0, 1], spans[0, 0], spans[-1, 0], left, right
    row[8], row[9], row[10], row[11] = math.hypot(x, y), math.atan2(x, y) * 180 / math.pi, x, y
    row[12], row[13], row[14] = width, height, width / height
    row[15], row[16] = math.sqrt(max(variance, 0.0)), mean
    row[17], row[18], row[19], row[20], row[21] = area, hull, area / hull, perimeter, count
    row[22] = strength / math.sqrt(float(count))


@shared
def measure(
    f: int,
    lo: int,
    hi: int,
    images: Array,
    detections: Array,
    spans: Array,
    bounds: Array,
    offsets: Array,
    edges: Array,
    ranges: Array,
    scratch: Array,
    rows: Array,
    packed: Array,
) -> None:
    """Write each segment's FIELDS to `rows` and its spans to `packed`, from `offsets[f]` on."""
    for s in range(offsets[f + 1, 0] - offsets[f, 0]):
        if not lo <= s % LANES < hi:
            continue
        own, row = spans[f, bounds[f, s] : bounds[f, s + 1]], rows[offsets[f, 0] + s]
        first = offsets[f, 1] + bounds[f, s]
        row[0], row[1], row[2] = f, first, first + len(own)
        copy = packed[first : first + len(own)]
        for i in range(len(own)):
            copy[i, 0], copy[i, 1], copy[i, 2] = own[i, 0], own[i, 1], own[i, 2]
        start, step = ranges[f, 0], ranges[f, 1]
        _measure(images[f], detections[f], own, edges, start, step, scratch[f, lo], row)
