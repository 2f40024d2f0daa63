"""Mends chains in hindsight, so that each follows one whole object."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fls_gpu.tracking.clock import Array
from fls_gpu.tracking.paths import ends, knots, placed, sightings

NEAR = 0.3  # pieces lie within this share of the larger one's extent, along and across the beams
REACH = 0.7  # their centres, within this share of their joint height
ALIKE = 0.6  # the logarithms of their levels, within this
TOGETHER = 0.6  # for this share of the frames that show the shorter chain
MAX_HIDDEN = 100  # ticks
MAX_COST = 6.0  # squared deviations of size, level and both courses
BASELINE = 3  # knots over which the velocity at an end is taken
BLOCK = 500_000  # rows that are compared at a time


def join_pieces(marks: pd.DataFrame, track: Array) -> Array:
    """Give one number to chains whose boxes touch for most of the shorter one's life."""
    rows, sizes = np.flatnonzero(track >= 0), np.bincount(track[track >= 0])
    frame = marks["frame"].to_numpy()[rows]
    blocks = np.split(rows, np.searchsorted(frame, frame[BLOCK::BLOCK]))
    a, b = track[np.concatenate([_touching(marks, block) for block in blocks], axis=1)]
    # Each chain joins one longer chain at most, so a chain between two objects cannot fuse them.
    shorter = (sizes[a] < sizes[b]) | ((sizes[a] == sizes[b]) & (a < b))
    pairs = pd.DataFrame({"a": np.where(shorter, a, b), "b": np.where(shorter, b, a)})
    pairs = pairs.value_counts().reset_index().drop_duplicates("a")
    pairs = pairs[pairs["count"] >= TOGETHER * sizes[pairs["a"]]]
    return _joined(track, pairs["a"].to_numpy(), pairs["b"].to_numpy())


def _touching(marks: pd.DataFrame, rows: Array) -> Array:
    """The pairs `[2, pair]` of these rows that are close in one frame."""
    names = ("frame", "bin_min", "bin_max", "beam_min", "beam_max")
    frame, near, far, left, right = (marks[name].to_numpy()[rows] for name in names)
    x, y, height, level = (marks[name].to_numpy()[rows] for name in ("x", "y", "height", "level"))
    along, across = NEAR * (far - near + 1), NEAR * (right - left + 1)
    order = np.lexsort((near - along, frame))
    pairs, active = [np.empty((2, 0), np.int64)], np.arange(len(rows))
    for offset in range(1, len(rows)):
        active = active[active + offset < len(rows)]
        a, b = order[active], order[active + offset]
        within = (frame[a] == frame[b]) & (near[b] - along[b] <= far[a] + along[a])
        if not within.any():
            break
        active, a, b = active[within], a[within], b[within]
        touch = np.maximum(near[a] - far[b], near[b] - far[a]) <= np.maximum(along[a], along[b])
        sideways = np.maximum(left[a] - right[b], left[b] - right[a])
        touch &= sideways <= np.maximum(across[a], across[b])
        touch &= np.hypot(x[a] - x[b], y[a] - y[b]) <= REACH * (height[a] + height[b])
        touch &= abs(np.log(level[a] / level[b])) < ALIKE
        pairs.append(rows[np.stack([a[touch], b[touch]])])
    return np.concatenate(pairs, axis=1)


def join_returns(marks: pd.DataFrame, track: Array, frames: pd.DataFrame) -> Array:
    """Give one number to a chain and a later one, if each one's course leads to the other."""
    seen = sightings(marks, track)
    path = knots(seen, frames)
    first, last = (seen.iloc[rows] for rows in ends(seen["track"].to_numpy()))
    start, stop = first["frame"].to_numpy(), last["frame"].to_numpy()
    del seen
    head, tail = ends(path["track"].to_numpy())
    tick, height, level = (path[name].to_numpy() for name in ("tick", "height", "level"))
    point = path["u"].to_numpy() + 1j * path["v"].to_numpy()
    pace, stretch, ticks = (frames[name].to_numpy() for name in ("pace", "stretch", "tick"))
    # An end is disturbed by whatever hid the object, so a long chain's last knot is passed over.
    spare = tail - head > BASELINE
    head, tail = head + spare, tail - spare

    def course(end: Array, inner: Array) -> tuple[Array, Array]:
        span = tick[inner] - tick[end]
        return (point[inner] - point[end]) / span, 0.2 * height[end] / abs(span)

    arriving, arriving_error = course(head, np.minimum(head + BASELINE, tail))
    leaving, leaving_error = course(tail, np.maximum(tail - BASELINE, head))

    def event(place: Array, at: Array, frame: Array) -> Array:
        return np.stack([place.real / pace[frame], place.imag / pace[frame], at / 2], axis=1)

    tree = KDTree(event(point[head], tick[head], start))
    later = MAX_HIDDEN * np.array([0.15, 0.4, 0.8])
    found = [
        tree.query(event(point[tail] + leaving * t, tick[tail] + t, stop), 4)[1] for t in later
    ]
    b = np.concatenate(found, axis=1).clip(0, len(head) - 1)
    a = np.arange(len(head))[:, None]
    hidden, span = ticks[start[b]] - ticks[stop[a]], tick[head[b]] - tick[tail[a]]
    possible = (hidden > -BASELINE) & (hidden <= MAX_HIDDEN) & (span > 0) & (stop[b] > stop[a])
    a, column = np.nonzero(possible & (stretch[stop[a]] == stretch[start[b]]))
    b, span = b[a, column], span[a, column]

    shift, size = point[head[b]] - point[tail[a]], np.maximum(height[head[b]], height[tail[a]])
    cost = (np.log(height[head[b]] / height[tail[a]]) / 0.5) ** 2
    cost += (np.log(level[head[b]] / level[tail[a]]) / 0.4) ** 2
    # Where one chain takes over from another on the spot, the object has turned sharply.
    pause = ticks[start[b]] - ticks[stop[a]]
    jump = abs(placed(first, frames)[b] - placed(last, frames)[a])
    turned = (abs(pause - 1) <= 2) & (cost < 2) & (jump < size / 2 + 1.5 * abs(pause * leaving[a]))
    for velocity, error in ((leaving[a], leaving_error[a]), (arriving[b], arriving_error[b])):
        spread = 0.4 * size + span * (error + 0.15 * abs(velocity))
        cost += (abs(shift - velocity * span) / spread) ** 2
    # A short chain's course is too vague to be followed far.
    sure = span * np.minimum(leaving_error[a], arriving_error[b]) < size
    fits = sure & (cost < MAX_COST)
    order = np.argsort(np.where(fits, cost, MAX_COST) + span / MAX_HIDDEN)
    order = order[(fits | turned)[order]]
    follows: dict[int, int] = {}
    followed: set[int] = set()
    for before, after in zip(a[order].tolist(), b[order].tolist(), strict=True):
        if after not in follows and before not in followed:
            follows[after] = before
            followed.add(before)
    return _joined(track, np.array(list(follows), int), np.array(list(follows.values()), int))


def split_rebounds(marks: pd.DataFrame, track: Array, frames: pd.DataFrame) -> Array:
    """Cut tracks that turn back at the edge of the fan: there one object left as another came."""
    path = knots(sightings(marks, track), frames)
    own, frame, height = (path[name].to_numpy() for name in ("track", "frame", "height"))
    point, rows = path["u"].to_numpy() + 1j * path["v"].to_numpy(), np.arange(len(path))
    head, tail = (end[own] for end in ends(own))
    before = point - point[np.maximum(rows - 2 * BASELINE, head)]
    after = point[np.minimum(rows + 2 * BASELINE, tail)] - point
    fov, reach = frames[["fov", "reach"]].to_numpy()[frame.astype(int)].T
    range_, bearing = np.hypot(path["x"], path["y"]), np.arctan2(path["x"], path["y"])
    inside = pd.Series(np.minimum(range_ * (np.radians(fov / 2) - abs(bearing)), reach - range_))
    back = abs(np.angle(after * before.conj())) > 2
    back &= (np.minimum(abs(before), abs(after)) > height / 2) & (inside < 2 * height)
    cuts = inside[back].groupby((~back).cumsum()[back]).idxmin().to_numpy(int)
    # Keys order rows by track, then frame; each track's start is a cut too.
    scale = len(frames)
    keys = np.sort(np.concatenate([np.unique(own) * scale, own[cuts] * scale + frame[cuts]]))
    at = track.astype(np.int64) * scale + marks["frame"].to_numpy()
    return np.asarray(np.searchsorted(keys, at, "right") - 1, np.int32)


def _joined(track: Array, a: Array, b: Array) -> Array:
    count = int(track.max()) + 1
    links = coo_array((np.ones(len(a)), (a, b)), shape=(count, count))
    return np.append(connected_components(links, directed=False)[1], np.int32(-1))[track]
