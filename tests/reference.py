"""Slow, plain versions of the method, written from its definition."""

from collections import deque

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull


def enhance(frames, pattern, linear):
    mean, top = np.nanmean(pattern), np.iinfo(frames.dtype).max
    if linear:
        with np.errstate(divide="ignore"):
            return np.clip(frames * np.clip(mean / pattern, 1 / 8, 8), 0, top)
    return np.clip(frames + mean - pattern, 0, top)


def peaks(image, window, height, start_bin=0, valid=None):
    """(beam, start, stop, seed, level) of each peak."""
    found = []
    for beam, samples in enumerate(image.T.tolist()):
        first, stop = (0, len(samples)) if valid is None else valid[:, beam]
        recent, total, run = deque(), 0, []
        for b in [*range(max(first, start_bin), stop), None]:
            if b is not None and recent and (samples[b] - height) * len(recent) > total:
                run.append(b)
                continue
            if run:
                values = [samples[i] for i in run]
                found.append((beam, run[0], run[-1] + 1, run[np.argmax(values)], min(values)))
                run = []
            if b is not None:
                recent.append(samples[b])
                total += samples[b] - (recent.popleft() if len(recent) > window else 0)
    return found


def region(image, seed, level, gap):
    """A breadth-first search, cell by cell."""
    cells, queue, reach = {seed}, deque([seed]), gap + 1
    while queue:
        b, j = queue.popleft()
        for a in range(max(b - reach, 0), min(b + reach + 1, image.shape[0])):
            for i in range(max(j - reach, 0), min(j + reach + 1, image.shape[1])):
                if image[a, i] >= level and (a, i) not in cells:
                    cells.add((a, i))
                    queue.append((a, i))
    return frozenset(cells)


def segments(image, seeds, gap, min_size, max_size):
    """The segments, as sets of cells, of some (bin, beam, level)."""
    regions = {region(image, (b, j), level, gap) for b, j, level in seeds}
    return _outermost([cells for cells in regions if len(cells) <= max_size], min_size)


def segments_by_labelling(image, seeds, gap, min_size, max_size):
    """The same for whole frames: cells within a hop are those whose squares touch."""
    regions = []
    for level in {level for _, _, level in seeds}:
        bright = image >= level
        squares = ndimage.maximum_filter(bright, gap + 1, mode="constant")
        labels = ndimage.label(squares, np.ones((3, 3)))[0] * bright
        boxes, sizes = ndimage.find_objects(labels), np.bincount(labels.ravel())
        for label in {labels[b, j] for b, j, own in seeds if own == level}:
            if sizes[label] <= max_size:
                box = boxes[label - 1]
                cells = np.argwhere(labels[box] == label) + [box[0].start, box[1].start]  # noqa: RUF005
                regions.append(frozenset(map(tuple, cells.tolist())))
    return _outermost(regions, min_size)


def _outermost(regions, min_size):
    kept, taken = set(), set()
    for cells in sorted(regions, key=len, reverse=True):
        if cells.isdisjoint(taken):
            taken |= cells
            kept.add(cells)
        assert cells <= taken, "regions are nested or disjoint"
    return {cells for cells in kept if len(cells) >= min_size}


def paper(image, settings, grow=segments, valid=None):
    found = peaks(image, settings.window, settings.peak_height, settings.start_bin, valid)
    seeds = [(seed, beam, level) for beam, _, _, seed, level in found]
    return grow(image, seeds, settings.gap, settings.min_size, settings.max_size)


def features(image, cells, geometry):
    """The ten features and the centroid, from each cell's two triangles."""
    area, first, second, perimeter, corners = 0.0, np.zeros(2), np.zeros((2, 2)), 0.0, []
    origin = np.array(geometry.to_xy(*min(cells)))
    for b, j in cells:
        quad = np.array(geometry.to_xy([b, b, b + 1, b + 1], [j, j + 1, j + 1, j])).T - origin
        corners += quad.tolist()
        for side, neighbour in enumerate([(b - 1, j), (b, j + 1), (b + 1, j), (b, j - 1)]):
            if neighbour not in cells:
                perimeter += np.linalg.norm(quad[side] - quad[(side + 1) % 4])
        for triangle in (quad[[0, 1, 2]], quad[[0, 2, 3]]):
            own, total = abs(np.linalg.det(triangle[1:] - triangle[0])) / 2, triangle.sum(0)
            area += own
            first += own * total / 3
            second += own * (triangle.T @ triangle + np.outer(total, total)) / 12
    centre = first / area
    width, height = 3 * np.sqrt(np.linalg.eigvalsh(second / area - np.outer(centre, centre)))
    values, hull = [int(image[cell]) for cell in cells], ConvexHull(corners).volume
    return {
        **dict(zip("xy", centre + origin, strict=True)),
        "width": width,
        "height": height,
        "inertia_ratio": width / height,
        "std_intensity": np.std(values),
        "mean_intensity": np.mean(values),
        "area": area,
        "hull_area": hull,
        "convexity": area / hull,
        "perimeter": perimeter,
        "pixel_count": len(cells),
    }


def cell_sets(table):
    """The segments of a table from `detect(..., cells=True)`."""
    return [
        frozenset((b, j) for b, first, stop in spans.tolist() for j in range(first, stop))
        for spans in table["spans"]
    ]


def random_case(seed, most_bins=40, most_beams=150):
    """A frame and settings that make for many peaks, hops and nested floods."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, most_bins + 1), rng.integers(1, most_beams + 1)
    dtype = (np.uint8, np.uint16)[seed % 2]
    top = np.iinfo(dtype).max
    field = ndimage.gaussian_filter(rng.random(shape), rng.choice([0, 0, 1, 2]))
    field = (field - field.min()) / (np.ptp(field) or 1)
    image = (field ** rng.choice([1, 3, 10, 40]) * top * rng.choice([1, 1.3])).clip(0, top)
    min_size = int(rng.choice([1, 1, 3, 20]))
    return image.astype(dtype), {
        "segment.window": int(rng.choice([1, 2, 5, 17, 100])),
        "segment.peak_height": int(rng.choice([0, 0.05, 0.2, 0.5]) * top),
        "segment.gap": int(rng.choice([0, 0, 1, 2, 4, 15])),
        "segment.min_size": min_size,
        "segment.max_size": min_size + int(rng.choice([0, 5, 30, 200, 80000])),
        "segment.start_bin": int(rng.choice([0, 0, 3])),
    }
