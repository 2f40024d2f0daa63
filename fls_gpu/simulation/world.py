"""Where the sonar and every object are at a given time, generated a tile at a time."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fls_gpu.geometry import Floats
from fls_gpu.simulation.mission import Mission

CLASSES = ("pole", "hull", "stone", "fish", "swimmer")
POLE, HULL, STONE, FISH, SWIMMER = range(5)

SPEED = 1.2  # the vehicle's progress northward, m/s
TILE = 40.0  # metres of the harbour's lane that are generated together
FIRST_TILE = -32  # no earlier tile can be seen at time 0
IDS_PER_TILE = 1000

# `east` is measured from the lane. A mover is at (east, north) at time `epoch`, and weaves about
# its straight course by `sway` metres. Angles are radians clockwise from north.
BODY = np.dtype(
    [("id", np.int64), ("kind", np.int64)]
    + [
        (name, np.float64)
        for name in (
            *("east", "north", "angle", "length", "width", "strength", "phase"),
            *("v_east", "v_north", "epoch", "sway"),
        )
    ]
)
Bodies = NDArray[np.void]

# Ranges of length (m), of width as a share of length, and of echo amplitude on the 8-bit scale.
_BUILDS = {
    POLE: ((0.3, 0.65), (0.9, 1.0), (400, 640)),
    HULL: ((7.0, 14.0), (0.25, 0.35), (400, 600)),
    STONE: ((0.8, 8.0), (0.45, 0.9), (320, 520)),
    FISH: ((0.4, 1.2), (0.18, 0.28), (240, 400)),
    SWIMMER: ((3.0, 6.0), (0.16, 0.26), (280, 420)),
}


@lru_cache(maxsize=16)
def _bends(mission: Mission) -> tuple[float, float, float]:
    """The lane's amplitude and wavelength, and where it first points north, in metres."""
    amplitude, wavelength, first = mission.random("lane").uniform((5, 140, 1), (9, 220, 4))
    return (amplitude if mission.scene == "harbour" else 0.0), wavelength, first


def lane(mission: Mission, north: ArrayLike) -> tuple[Floats, Floats]:
    """How far east the vehicle's lane lies at some northings, and its direction there."""
    amplitude, wavelength, first = _bends(mission)
    wave = 2 * np.pi / wavelength
    phase = wave * (np.asarray(north, np.float64) - first)
    east = amplitude * (np.cos(phase) - np.cos(wave * first))
    return east, np.arctan(-amplitude * wave * np.sin(phase))


def pose(mission: Mission, seconds: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The sonar's east, north and heading."""
    north = np.asarray(seconds, np.float64) * (SPEED if mission.scene == "harbour" else 0.0)
    east, heading = lane(mission, north)
    return east, north, heading


def to_sonar(east: Any, north: Any, at: tuple[Any, Any, Any]) -> tuple[Floats, Floats]:
    """Places in the world as x and y seen from a pose."""
    east, north, sin, cos = east - at[0], north - at[1], np.sin(at[2]), np.cos(at[2])
    return east * cos - north * sin, east * sin + north * cos


def in_fan(mission: Mission, x: Floats, y: Floats) -> NDArray[np.bool_]:
    """Which places, as seen from the sonar, lie within its range and field of view."""
    ahead = np.abs(np.arctan2(x, y)) < np.radians(mission.fov / 2)
    return np.asarray(ahead & (np.hypot(x, y) < mission.max_range))


def _bodies(rng: np.random.Generator, kind: int, count: int) -> Bodies:
    lengths, slimness, strengths = _BUILDS[kind]
    bodies = np.zeros(count, BODY)
    bodies["kind"] = kind
    bodies["length"] = np.exp(rng.uniform(np.log(lengths[0]), np.log(lengths[1]), count))
    bodies["width"] = bodies["length"] * rng.uniform(*slimness, count)
    bodies["strength"] = rng.uniform(*strengths, count)
    bodies["angle"], bodies["phase"] = rng.uniform(0, 2 * np.pi, (2, count))
    return bodies


def _count(rng: np.random.Generator, mission: Mission, usual: float) -> int:
    """`usual` times the density on average, with little spread, so that no stretch is bare."""
    return int(usual * mission.density + rng.random())


def _numbered(parts: list[Bodies], tile: int) -> Bodies:
    bodies = np.concatenate(parts)
    bodies["id"] = (tile - FIRST_TILE) * IDS_PER_TILE + np.arange(len(bodies))
    return bodies


def _settle(placed: Bodies, bodies: Bodies, places: Floats) -> Bodies:
    """Add each body at the first of its `places[body, try, (east, north)]` that has room."""
    for body, tries in zip(bodies, places, strict=True):
        apart = np.hypot(tries[:, :1] - placed["east"], tries[:, 1:] - placed["north"])
        free = (apart > (body["length"] + placed["length"]) / 2 + 1.5).all(axis=1)
        if free.any():
            body["east"], body["north"] = tries[free.argmax()]
            placed = np.append(placed, body)
    return placed


def _pier(rng: np.random.Generator, side: int) -> Bodies:
    """A row of poles that leads away from the lane, inside a tile that starts at north 0."""
    row = _bodies(rng, POLE, int(rng.integers(5, 8)))
    along = np.arange(len(row)) * rng.uniform(3.0, 3.8)
    angle = rng.uniform(0.2, 1.5)
    row["east"] = side * (rng.uniform(4, 9) + along * np.sin(angle))
    row["north"] = rng.uniform(2, 14) + along * np.cos(angle)
    return row


@lru_cache(maxsize=256)
def harbour_tile(mission: Mission, tile: int) -> Bodies:
    """The objects that the vehicle passes on one stretch of its lane."""
    rng = mission.random("tile", tile - FIRST_TILE)
    still = np.zeros(0, BODY)
    for pier in range(_count(rng, mission, 2)):
        row = _pier(rng, (-1) ** (pier + tile % 2))
        still = _settle(still, row, np.stack([row["east"], row["north"]], axis=1)[:, None])
    for kind, usual, nearest in ((HULL, 3.5, 4.5), (STONE, 4, 5.0)):
        bodies = _bodies(rng, kind, _count(rng, mission, usual))
        shape, radius = (len(bodies), 30), bodies["length"][:, None] / 2
        east = rng.choice((-1, 1), shape) * (radius + rng.uniform(nearest, 18, shape))
        north = rng.uniform(radius + 1, TILE - radius - 1, shape)
        still = _settle(still, bodies, np.stack([east, north], axis=2))

    # No mover goes north at more than half the vehicle's speed, which `_in_reach` relies on.
    fish = _bodies(rng, FISH, _count(rng, mission, 7))
    fish["east"] = rng.uniform(-18, 18, len(fish))
    speed = rng.uniform(0.3, SPEED / 2, len(fish))
    fish["v_east"], fish["v_north"] = speed * np.sin(fish["angle"]), speed * np.cos(fish["angle"])
    fish["sway"] = rng.uniform(0.1, 0.5, len(fish))
    swimmers = _bodies(rng, SWIMMER, _count(rng, mission, 1.6))
    swimmers["east"] = rng.choice((-1, 1), len(swimmers)) * rng.uniform(1.8, 3, len(swimmers))
    swimmers["v_north"] = -np.sign(swimmers["east"]) * rng.uniform(0.4, SPEED / 2, len(swimmers))
    swimmers["sway"] = 0.4
    movers = np.concatenate([fish, swimmers])
    movers["north"] = rng.uniform(0, TILE, len(movers))
    movers["epoch"] = (tile * TILE - 10) / SPEED

    bodies = _numbered([still, movers], tile)
    bodies["north"] += tile * TILE
    return bodies


def _river_slot(mission: Mission) -> float:
    """Seconds in which a fish at 1 m/s swims from the middle of the fan to its widest point."""
    return float(mission.max_range * np.sin(np.radians(mission.fov / 2))) + 2


def _river_fish(mission: Mission, slot: int) -> Bodies:
    """The fish that pass straight ahead of the sonar during one slot of time."""
    rng = mission.random("tile", slot - FIRST_TILE)
    count = _count(rng, mission, 6)
    fish = _bodies(rng, FISH, count)
    fish["north"] = mission.max_range * rng.uniform(0.25, 0.7, count)
    fish["v_east"] = rng.choice((-1, 1), count, p=(0.35, 0.65)) * rng.uniform(0.7, 1.5, count)
    fish["v_north"] = fish["v_east"] * rng.uniform(-0.25, 0.25, count)
    fish["epoch"] = (slot + rng.random(count)) * _river_slot(mission)
    fish["sway"] = rng.uniform(0.1, 0.4, count)
    return _numbered([fish], slot)


def _river_stones(mission: Mission) -> Bodies:
    rng = mission.random("stones")
    stones = _bodies(rng, STONE, _count(rng, mission, 8))
    for size in ("length", "width"):
        stones[size] *= min(mission.max_range / 100, 0.5)
    stones["strength"] *= 0.45
    range_ = mission.max_range * rng.uniform(0.2, 0.95, (len(stones), 30))
    bearing = np.radians(mission.fov) * rng.uniform(-0.45, 0.45, range_.shape)
    places = np.stack([range_ * np.sin(bearing), range_ * np.cos(bearing)], axis=2)
    return _numbered([_settle(stones[:0], stones, places)], FIRST_TILE)


@lru_cache(maxsize=32)
def _in_reach(mission: Mission, index: int) -> Bodies:
    """Every object that can be in view during one tile of the harbour or slot of the river."""
    if mission.scene == "river":
        fish = [_river_fish(mission, slot) for slot in range(index - 2, index + 3)]
        return np.concatenate([_river_stones(mission), *fish])
    reach = int(2 * mission.max_range / TILE) + 3
    return np.concatenate([harbour_tile(mission, index + k) for k in range(-reach, reach + 1)])


def bodies_at(mission: Mission, seconds: float) -> Bodies:
    """The objects that may be in view, with `east`, `north` and `angle` as they are then."""
    period = TILE / SPEED if mission.scene == "harbour" else _river_slot(mission)
    bodies = _in_reach(mission, int(seconds // period)).copy()
    elapsed = seconds - bodies["epoch"]
    v_east, v_north = bodies["v_east"], bodies["v_north"]
    course, speed = np.arctan2(v_east, v_north), np.hypot(v_east, v_north)
    rate = 0.4  # of the weave, rad/s
    weave = rate * elapsed + bodies["phase"]
    aside = bodies["sway"] * np.sin(weave)
    bodies["north"] += v_north * elapsed - aside * np.sin(course)
    lane_east, lane_angle = lane(mission, bodies["north"])
    bodies["east"] += v_east * elapsed + aside * np.cos(course) + lane_east
    turn = np.arctan2(bodies["sway"] * rate * np.cos(weave), speed)
    bodies["angle"] = np.where(speed > 0, course + turn + lane_angle, bodies["angle"])
    return bodies
