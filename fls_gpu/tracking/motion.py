"""The sonar's own motion, from the segments that stay in place.

Points are complex numbers x + iy. A pose (place, turn) puts the point z at `place + turn * z`.
"""

import numpy as np
import pandas as pd

from fls_gpu.kernels.jit import compiled
from fls_gpu.tracking.clock import Array

LANDMARKS = 32  # the strongest segments of each frame
SEARCHED = 10  # of those, the ones that propose a motion when the expected one fails
# Each frame is laid on those this far back. Over the longest lag, what swims has moved away.
LAGS = (1, 3, 6, 12)
MIN_AGREEING, MIN_SHARE = 4, 0.35  # of the landmarks
MAX_TURN, MAX_SHIFT = 0.5, 0.15  # in one frame: radians, and a share of the range
BRIDGED = 10  # frames over which a motion that was lost is taken to go on


def sonar_poses(
    marks: pd.DataFrame, frames: pd.DataFrame, place: Array, turn: Array
) -> tuple[Array, Array, Array]:
    """Each frame's place and turn, and whether they are known, in a plane where the bed is still.

    `marks` has `frame`, `x`, `y`, `sigma` and `score`. The `place` and `turn` given are the
    navigation's, or NaN. Segments correct them, since a log's jitter would break tracks.
    """
    frame, stretch = marks["frame"].to_numpy(), frames["stretch"].to_numpy()
    order = np.argsort(frame + 1 / (2 + marks["score"].to_numpy(np.float64).clip(0)))
    rank = np.arange(len(frame)) - np.searchsorted(frame, np.arange(len(frames)))[frame]
    chosen = marks.iloc[order[rank < LANDMARKS]]
    starts = np.diff(stretch, prepend=-1) != 0
    back = np.roll(turn, 1).conj()
    logged = np.stack([(place - np.roll(place, 1)) * back, turn * back], axis=1)
    logged[starts] = np.nan
    moves, age = np.zeros_like(logged), np.zeros(len(frames), np.int64)
    points = chosen["x"].to_numpy(np.float64) + 1j * chosen["y"].to_numpy(np.float64)
    _follow(
        points,
        np.empty_like(points),
        chosen["sigma"].to_numpy(np.float64) ** 2,
        np.searchsorted(chosen["frame"].to_numpy(), np.arange(len(frames) + 1)),
        starts,
        frames["reach"].to_numpy(np.float64, copy=True),
        logged,
        moves,
        age,
    )
    # Agreement that broke down soon was among things that move.
    spell = (age == 0).cumsum()
    whole = np.roll(starts, -1) & starts[np.arange(len(age)) - age]  # a short stretch
    proven = (age >= 2 * LAGS[-1]) | whole
    found = (age > 0) & (np.bincount(spell, proven & (age > 1)) > 0)[spell]
    moves = np.where(found[:, None], moves, logged)
    steps = pd.DataFrame({"x": moves[:, 0].real, "y": moves[:, 0].imag, "a": np.angle(moves[:, 1])})
    steps[np.isnan(moves[:, 0])] = np.nan
    steps = steps.groupby(stretch).ffill(limit=BRIDGED).groupby(stretch).bfill(limit=BRIDGED)
    known = steps["a"].notna().to_numpy()
    right, ahead, angle = steps.fillna(0).to_numpy().T
    turn = np.exp(1j * angle.cumsum())
    return (np.roll(turn, 1) * (right + 1j * ahead)).cumsum(), turn, known


@compiled
def _fit(
    points: Array,
    world: Array,
    variance: Array,
    bounds: Array,
    frame: int,
    age: int,
    pose: tuple[complex, complex],
    slack: float,
) -> tuple[tuple[complex, complex], float]:
    """One step of a robust fit to up to `age` earlier frames.

    Also returns the share of landmarks that the given pose lays on the oldest of those frames.
    """
    total, ours, theirs, product, share = 0.0, 0j, 0j, 0j, 0.0
    for lag in LAGS:
        if lag > age:
            break
        first, stop, agreeing = bounds[frame - lag], bounds[frame - lag + 1], 0
        for i in range(bounds[frame], bounds[frame + 1]):
            at, least, nearest = pose[0] + pose[1] * points[i], np.inf, -1
            for j in range(first, stop):
                apart = (at.real - world[j].real) ** 2 + (at.imag - world[j].imag) ** 2
                if apart < least:
                    least, nearest = apart, j
            if nearest < 0 or not 0.2 < variance[i] / variance[nearest] < 5:
                continue
            both = variance[i] + variance[nearest]
            agreeing += least < 3 * both
            weight = lag / both / (1 + least / (both * slack)) ** 3
            total += weight
            ours += weight * points[i]
            theirs += weight * world[nearest]
            product += weight * world[nearest] * points[i].conjugate()
        fewer = min(stop - first, bounds[frame + 1] - bounds[frame])
        share = agreeing / fewer if agreeing >= MIN_AGREEING else 0.0
    if total > 0:
        product -= theirs * ours.conjugate() / total
        turn = product / abs(product) if abs(product) > 1e-6 * total else pose[1]
        pose = (theirs - turn * ours) / total, turn
    return pose, share


@compiled
def _search(
    points: Array, variance: Array, bounds: Array, frame: int, reach: float
) -> tuple[complex, complex]:
    """Of the motions that lay a pair of landmarks on a pair in the frame before, the best."""
    before, first = bounds[frame - 1], bounds[frame]
    theirs, ours = min(before + SEARCHED, first), min(first + SEARCHED, bounds[frame + 1])
    best, most = (0j, 1 + 0j), 0.0
    for a in range(first, ours):
        for b in range(first, a):
            side = points[a] - points[b]
            length, error = abs(side), 2 * np.sqrt(variance[a] + variance[b])
            for c in range(before, theirs):
                for d in range(before, theirs):
                    turn = (points[c] - points[d]) * side.conjugate()
                    size = np.sqrt(turn.real**2 + turn.imag**2)
                    if abs(size - length**2) >= error * length or size == 0:
                        continue
                    turn /= size
                    shift = points[c] - turn * points[a]
                    if turn.real < np.cos(MAX_TURN) or abs(shift) > MAX_SHIFT * reach:
                        continue
                    support = 0.0
                    for i in range(first, ours):
                        at = shift + turn * points[i]
                        for j in range(before, first):
                            apart = at - points[j]
                            near = (apart.real**2 + apart.imag**2) / min(variance[i], variance[j])
                            support += max(0.0, 8 - near)
                    if support > most:
                        best, most = (shift, turn), support
    return best


@compiled
def _follow(
    points: Array,
    world: Array,
    variance: Array,
    bounds: Array,
    starts: Array,
    reach: Array,
    logged: Array,
    moves: Array,
    age: Array,
) -> None:
    """Fill in each frame's move from the last, and the number of frames in a row that agreed."""
    last, move = (0j, 1 + 0j), (0j, 1 + 0j)
    for frame in range(len(starts)):
        pose = 0j, 1 + 0j
        if not starts[frame] and bounds[frame + 1] - bounds[frame] >= MIN_AGREEING:
            if not np.isnan(logged[frame, 0].real):
                move = logged[frame, 0], logged[frame, 1]
            for attempt in range(2):
                if attempt:
                    move = _search(points, variance, bounds, frame, reach[frame])
                pose, share = (last[0] + last[1] * move[0], last[1] * move[1]), 0.0
                for slack in (9.0, 2.0, 1.0, 1.0):
                    lag = age[frame - 1] + 1
                    pose, share = _fit(points, world, variance, bounds, frame, lag, pose, slack)
                if share >= MIN_SHARE:
                    age[frame] = age[frame - 1] + 1
                    break
        move = 0j, 1 + 0j
        if age[frame]:
            move = (pose[0] - last[0]) / last[1], pose[1] / last[1]
        moves[frame, 0], moves[frame, 1] = move
        last = pose
        for i in range(bounds[frame], bounds[frame + 1]):
            world[i] = pose[0] + pose[1] * points[i]
