"""The paper's ten features, measured in the x-y plane."""

import math

import numpy as np

from fls_gpu.kernels.bits import prefetch
from fls_gpu.kernels.edges import AREA, CHORDS, XX, XY, YY, X, Y
from fls_gpu.kernels.hull import (
    FAR,
    NEAR,
    UNSET,
    hull_side,
)
from fls_gpu.kernels.jit import Array, index, shared, widened

LANES = 32  # segments of one frame that are measured side by side
PACK = 16  # cells of a span that are added at once
AHEAD = 12  # spans from the one being measured to the one being fetched
FIELDS = (
    *("frame", "first_span", "stop_span", "first_beam"),
    *("bin_min", "bin_max", "beam_min", "beam_max", "range", "bearing", "x", "y"),
    *("width", "height", "inertia_ratio", "std_intensity", "mean_intensity"),
    *("area", "hull_area", "convexity", "perimeter", "pixel_count", "score"),
)


@shared
def _measure(
    image: Array,
    detection: Array,
    spans: Array,
    coming: Array,
    edges: Array,
    start: float,
    step: float,
    scratch: Array,
    row: Array,
) -> None:
    beams, left, right = len(edges) - 1, len(edges), 0
    for i in range(len(spans)):
        left, right = min(left, int(spans[i, 1])), max(right, int(spans[i, 2]) - 1)
    near, far = scratch[NEAR], scratch[FAR]
    for j in range(left, right + 2):
        near[index(j)] = far[index(j)] = UNSET
    for i in range(len(spans) - 1, -1, -1):  # amid a span, the near arc curves into the hull
        near[index(spans[i, 1])] = near[index(spans[i, 2])] = spans[i, 0]
    above = 0
    count = total = squares = strength = widened(0)
    area = sx = sy = sxx = sxy = syy = perimeter = 0.0
    for i in range(len(spans)):
        b, first, stop = widened(spans[i, 0]), widened(spans[i, 1]), widened(spans[i, 2])
        if i < len(coming):
            at = widened(coming[i, 0]) * beams + widened(coming[i, 1])
            prefetch(image, at)
            prefetch(detection, at)
        for j in range(first, stop, PACK):
            at, inside = b * beams + j, np.int32(stop - j)
            for k in range(min(PACK, len(image) - at)):
                counted = np.int32(k) < inside
                sample = np.uint32(image[index(at + k)] * counted)
                total += widened(sample)
                squares += widened(np.uint32(sample * sample))
                strength += widened(detection[index(at + k)] * counted)
            for k in range(PACK):
                if np.int32(k) < inside:
                    far[index(j + k)] = b + 1
        far[index(stop)] = b + 1
        count += stop - first
        while (spans[index(above), 0], spans[index(above), 2]) <= (b - 1, first):
            above += 1
        covered, other = 0.0, index(above)
        while spans[other, 0] < b and spans[other, 1] < stop:
            shared_from, shared_to = max(spans[other, 1], first), min(spans[other, 2], stop)
            covered += edges[index(shared_to), CHORDS] - edges[index(shared_from), CHORDS]
            other += index(1)
        r0 = start + b * step
        r1 = r0 + step
        squared = step * (r0 + r1)
        cubed, fourth = step * (r0 * r0 + r0 * r1 + r1 * r1), squared * (r0 * r0 + r1 * r1)
        to, since = edges[index(stop)], edges[index(first)]
        area += squared * (to[AREA] - since[AREA])
        sx += cubed * (to[X] - since[X])
        sy += cubed * (to[Y] - since[Y])
        sxx += fourth * (to[XX] - since[XX])
        sxy += fourth * (to[XY] - since[XY])
        syy += fourth * (to[YY] - since[YY])
        perimeter += 2 * step + (r0 + r1) * (to[CHORDS] - since[CHORDS]) - 2 * r0 * covered
    x, y = sx / area, sy / area
    xx, xy, yy = sxx / area - x * x, sxy / area - x * y, syy / area - y * y
    middle, spread = (xx + yy) / 2, math.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    width = 3 * math.sqrt(max(middle - spread, 0.0))
    height = 3 * math.sqrt(max(middle + spread, 1e-300))
    hull = 0.0
    for side in range(2):  # the far side's area less the near side's
        hull = hull_side(edges, start, step, left, right, side, scratch) - hull
    hull = max(hull, area)
    mean = total / count
    # Taken about a whole number near the mean, the squares stay exact.
    whole = total // count
    variance = (squares - whole * (2 * total - whole * count)) / count - (mean - whole) ** 2
    row[3], row[4], row[5], row[6], row[7] = spans[0, 1], spans[0, 0], spans[-1, 0], left, right
    row[8], row[9], row[10], row[11] = (
        math.sqrt(x * x + y * y),
        math.atan2(x, y) * 180 / math.pi,
        x,
        y,
    )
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
        coming = spans[f, bounds[f, s] + AHEAD :]
        _measure(images[f], detections[f], own, coming, edges, start, step, scratch[f, lo], row)
