"""Fit a fan to the outline of what is lit in an image."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fls_gpu.geometry import Floats
from fls_gpu.readers.fan import Fan
from fls_gpu.readers.intensity import Pixels

Mask = NDArray[np.bool_]
Line = tuple[Floats, float]  # the outward normal, and its product with every point of the line

_LEVELS = (0, 3, 8, 16, 32, 56)  # of 255; lossy compression leaves ripples around the outline
_VIEWS = ((False, False), (False, True), (True, False), (True, True))  # transposed, then flipped
_NARROWEST = math.radians(2.5)


def background(image: Pixels) -> int | None:
    """The value around a fan, or None if too little of the image's margin is blank for one."""
    if min(image.shape) < 24:
        return None
    # Patches of 12 x 3 pixels, inside any line drawn around the image.
    strips = image[2:5].T, image[-5:-2].T, image[:, 2:5], image[:, -5:-2]
    patches = np.concatenate([strip[: len(strip) // 12 * 12].reshape(-1, 36) for strip in strips])
    low, high = patches.min(1), patches.max(1)
    values, counts = np.unique(low[high - low <= 2], return_counts=True)
    if counts.max(initial=0) >= 0.4 * len(patches):
        return int(values[counts.argmax()])
    return 0 if (high <= 8).mean() >= 0.2 else None  # black, with the noise of a video capture


def contrast(image: Pixels, blank: int) -> Pixels:
    """How far each pixel is from the background."""
    return image if blank == 0 else np.maximum(image, blank) - np.minimum(image, blank)


def fit_sharp(lit: Pixels) -> Fan | None:
    """The fan whose two straight edges show in an image of contrast, whatever lies around it."""
    best, best_score = None, 0.0
    step = max(1.0, int(lit.max()) / 255)
    for level in _LEVELS:
        mask = lit > level * step
        if mask[[0, -1]].all() and mask[:, [0, -1]].all():
            mask = np.pad(mask[2:-2, 2:-2], 2)
        if np.mean([mask[:, 2], mask[:, -3]]) > 0.95 or not mask.any():
            continue
        found = [fit for view in _VIEWS if (fit := _fit_view(mask, *view))]
        found = [(replace(fan, level=level * step), score) for fan, score in found]
        found = [fit for fit in found if _steps_down(lit, fit[0])]
        if found:
            fan, score = max(found, key=lambda fit: fit[1])
            if score > best_score + 0.02:
                best, best_score = fan, score
        if best_score > 0.85:
            break
    return best


def probe(image: Pixels, fan: Fan, angles: Floats, radii: Floats) -> Floats:
    """The values at those of some points around a fan that are in the image."""
    columns, rows = fan.points(angles, radii)
    seen = (columns >= 0) & (columns < image.shape[1]) & (rows >= 0) & (rows < image.shape[0])
    return np.asarray(image[rows[seen].astype(int), columns[seen].astype(int)], np.float64)


def _steps_down(lit: Pixels, fan: Fan) -> bool:
    """Whether brightness drops sharply at both edges, as it does not where echoes only fade."""
    radii = np.linspace(fan.near + 4, fan.far, 200)
    across = np.array([[2.0], [3.0]]) / radii
    for side in (-1, 1):
        inside, outside = (probe(lit, fan, side * (fan.half + d), radii) for d in (-across, across))
        # The brightest fifth outside may be labels.
        rest = np.sort(outside)[: len(outside) * 4 // 5]
        if len(rest) < 8 or not len(inside) or inside.mean() <= 5 * rest.mean():
            return False
        if (outside > fan.level).mean() > 0.3 + 0.1 * (inside > fan.level).mean():
            return False
    return True


def is_square(fan: Fan) -> bool:
    """Whether a fan points along the image's rows or columns, as nearly all do."""
    return abs(math.sin(2 * fan.heading)) < 0.035


def fit_envelope(mask: Mask) -> Fan | None:
    """The least fan, pointing up or down, around echoes on water as dark as the background."""
    from scipy.spatial import ConvexHull

    best, best_fill = None, 0.8
    for view in _VIEWS[:2]:
        upright = _upright(mask, *view)
        left, right = _extents(upright)
        height, width = upright.shape
        if len(left) < 0.3 * height or ((left[:, 0] < 1) & (right[:, 0] > width - 1)).mean() > 0.1:
            continue
        if upright[:2].mean() > 0.25:  # an arc would only touch the border
            continue
        hull = ConvexHull(np.concatenate([left, right]))
        x, y = hull.points[hull.vertices].T
        halves = np.radians(np.arange(5, 85, 0.1))[:, None]
        lefts, rights = (x - y * np.tan(halves)).min(1), (x + y * np.tan(halves)).max(1)
        apex_x, apex_y = (lefts + rights) / 2, (rights - lefts) / 2 / np.tan(halves[:, 0])
        radii = np.hypot(x - apex_x[:, None], y - apex_y[:, None])
        near, far = radii.min(1), radii.max(1)
        areas = halves[:, 0] * (far**2 - near**2 * 0.5)
        areas[abs(apex_x - width / 2) > 0.08 * width] = np.inf
        i = areas.argmin()
        fill = hull.volume / (halves[i, 0] * (far[i] ** 2 - near[i] ** 2))
        if areas[i] < np.inf and fill > best_fill and near[i] < 0.4 * far[i]:
            fan = Fan(upright.shape, apex_x[i], apex_y[i], 0, halves[i, 0], near[i], far[i])
            if far[i] - near[i] > 0.6 * height and far[i] * math.sin(fan.half) < 0.6 * width:
                best, best_fill = _settled(fan, *view), fill
    return best


def inscribed(shape: tuple[int, ...], fov: float) -> Fan:
    """The largest upright fan with its apex in the middle of the image's lower edge."""
    half = math.radians(fov / 2)
    far = min(shape[0], shape[1] / 2 / math.sin(min(half, math.pi / 2)))
    return Fan(shape, shape[1] / 2, shape[0], 0.0, half, 0.0, far)


def _upright(mask: Mask, transposed: bool, flipped: bool) -> Mask:
    return (mask.T if transposed else mask)[:: -1 if flipped else 1]


def _settled(fan: Fan, transposed: bool, flipped: bool) -> Fan:
    """A fan found in an upright view, back in the image and rounded to well within its error."""
    x, y, heading, shape = fan.x, fan.y, fan.heading, fan.shape
    if flipped:
        y, heading = shape[0] - y, math.pi - heading
    if transposed:
        x, y, heading, shape = y, x, -math.pi / 2 - heading, shape[::-1]
    x, y, near, far = (round(float(value) * 4) / 4 for value in (x, y, fan.near, fan.far))
    half = math.radians(round(math.degrees(fan.half) * 40) / 40)
    return Fan(shape, x, y, float(heading), half, near if near > 3 else 0.0, far)


def _extents(mask: Mask) -> tuple[Floats, Floats]:
    """Where each lit row begins and ends, as points (column, row)."""
    rows = np.flatnonzero(mask.any(1))
    first, stop = mask.argmax(1)[rows], mask.shape[1] - mask[:, ::-1].argmax(1)[rows]
    return np.stack([first, rows + 0.5], 1), np.stack([stop, rows + 0.5], 1)


def _within(points: Floats, shape: tuple[int, ...]) -> Floats:
    """The points that are not on the image's border, where the outline is only cut off."""
    kept: Floats = points[((points > 0) & (points < shape[::-1])).all(1)]
    return kept


def _fit_edge(points: Floats, side: int) -> tuple[Line, Floats] | None:
    """The line through most of the points that leans out to one side, and the points on it."""
    if len(points) < 12:
        return None
    firsts = np.linspace(0, len(points) - 1, 40).astype(int)
    pairs = np.concatenate([np.stack([firsts[:-gap], firsts[gap:]]) for gap in (3, 11)], axis=1)
    along = points[pairs[1]] - points[pairs[0]]
    halves = np.arctan2(-side * along[:, 0], along[:, 1])
    leaning = halves > _NARROWEST
    if not leaning.any():
        return None
    normals = np.stack([side * np.cos(halves), np.sin(halves)], 1)[leaning]
    offsets = (normals * points[pairs[0]][leaning]).sum(1)
    best = (abs(points @ normals.T - offsets) < 1).sum(0).argmax()
    normal, offset = normals[best], offsets[best]
    for tolerance in (1.5, 1.0, 1.0, 0.8):
        on = points[abs(points @ normal - offset) < tolerance]
        if len(on) < 12:
            return None
        across = np.linalg.eigh(np.cov(on.T))[1][:, 0]
        normal = across * np.sign(across @ normal)
        offset = on.mean(0) @ normal
    return (normal, float(offset)), on


def _fit_arc(fan: Fan, points: Floats) -> tuple[float, float]:
    """The greatest radius of the arc that most of the points lie on, and their share.

    In an image that was squeezed, arcs bend more or less than circles around the apex do.
    """
    angles, radii = fan.polar(*points.T)
    inside = (fan.half - abs(angles)) * radii > 2
    bends = (radii * (1 - np.cos(angles)))[inside]
    best, most = 0.0, 4.0
    for squeeze in sorted(np.linspace(-0.6, 1.2, 37), key=abs) if inside.any() else []:
        level = np.sort(radii[inside] + squeeze * bends)
        counts = np.searchsorted(level, level + 1.5) - np.arange(len(level))
        first = counts.argmax()
        if counts[first] > 1.1 * most:
            most = counts[first]
            best = level[first : first + counts[first]].mean() - min(squeeze, 0) * bends.max()
        if most > 0.9 * len(level):
            break
    return best, most / len(bends) if best else 0.0


def _fit_view(mask: Mask, transposed: bool, flipped: bool) -> tuple[Fan, float] | None:
    """A fan that points up in one view of the mask, and how much of its edges shows."""
    mask = _upright(mask, transposed, flipped)
    (height, width), (left, right) = mask.shape, _extents(mask)
    lefts, rights = _within(left, mask.shape), _within(right, mask.shape)
    if not ((one := _fit_edge(lefts, -1)) and (other := _fit_edge(rights, 1))):
        return None
    normals, offsets = np.array([one[0][0], other[0][0]]), np.array([one[0][1], other[0][1]])
    to_left, to_right = np.arctan2(normals[:, 1], normals[:, 0] * [-1, 1])
    half, heading = (to_left + to_right) / 2, (to_right - to_left) / 2
    if not _NARROWEST < half < math.radians(88) or abs(heading) > math.radians(20):
        return None
    if abs(heading) < math.radians(0.2):
        heading, normals = 0.0, np.array([[-1, 0], [1, 0]]) * np.cos(half) + [0, np.sin(half)]
        offsets = np.array([one[1].mean(0) @ normals[0], other[1].mean(0) @ normals[1]])
    x, y = np.linalg.solve(normals, offsets)
    fan = Fan(mask.shape, x, y, heading, half, 0, 0)

    top, bottom = (points[:, ::-1] for points in _extents(mask.T))
    angles, radii = fan.polar(*np.concatenate([left, right, top, bottom]).T)
    radii = radii[(abs(angles) - half) * radii < 1]
    if not len(radii):
        return None
    far, far_share = _fit_arc(fan, _within(top, mask.shape))
    near, near_share = _fit_arc(fan, _within(bottom, mask.shape))
    on_edges = fan.polar(*np.concatenate([one[1], other[1]]).T)[1]
    has_arc = far_share > 0.5 and far > np.quantile(on_edges, 0.95) - 3
    if not has_arc:
        # The arc is cut off, or lost in dark water; then the fan is taken to fill the image.
        far, room = radii.max(), min(y, min(x, width - x) / math.sin(half))
        far = far if far > 0.9 * room else room
    if near_share < 0.4 or near > np.quantile(on_edges, 0.05) + 3:
        near = max(0, y - height) if (bottom[:, 1] == height).sum() > 2 else radii.min()
    fan = replace(fan, near=near, far=far)
    if far - near < max(16, 0.08 * far, (0.15 if has_arc else 0.4) * min(height, width)):
        return None

    if not has_arc and (abs(heading) > math.radians(3) or abs(x - width / 2) > 0.2 * width):
        return None
    if max((far - near) / height, 2 * far * math.sin(half) / width) < 0.45:
        return None
    shares = []
    for side, edge in ((-1, one), (1, other)):
        rows = _within(np.stack(fan.points(side * half, np.arange(near, far)), 1), mask.shape)[:, 1]
        shares.append(len(edge[1]) / max(np.ptp(rows) if len(rows) else 0, 12))
    # Dark corners of a polar image have straight edges too, but neither an apex nor an arc.
    narrow = 2 * on_edges.min() * math.sin(half) < 0.35 * width
    curved = has_arc and far * (1 - math.cos(half)) > 3 and np.ptp(on_edges) > 0.6 * (far - near)
    if min(shares) < (0.25 if curved else 0.5) or not (narrow or curved):
        return None
    stride = max(1, min(height, width) // 64)
    angles, radii = fan.polar(*(np.argwhere(mask[::stride, ::stride]).T[::-1] * stride + 0.5))
    outside = ((abs(angles) - half) * radii > 2) | (radii > far + 2)
    if outside.sum() > 0.2 * len(outside) + 0.03 * mask.size / stride**2:
        return None  # more than labels: this is one corner of some larger shape
    return _settled(fan, transposed, flipped), float(np.mean(shares))
