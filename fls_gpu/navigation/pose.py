"""The sonar's place and heading at each frame, on a flat map in metres."""

import math
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.geometry import Floats

# A dropout is a gap longer than both of these.
DROPOUT_SECONDS = 10.0
DROPOUT_PERIODS = 3


@dataclass(frozen=True)
class Mounting:
    """How the sonar sits on the vehicle, seen from the point that the log follows."""

    forward: float = 0.0  # m
    starboard: float = 0.0  # m
    yaw: float = 0.0  # degrees clockwise from the bow
    clock_offset: float = 0.0  # seconds to add to a frame's time to get the log's

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, astuple(self))):
            raise SettingsError(f"{self} is not valid: every offset must be a number.")


@dataclass(frozen=True)
class Projection:
    """Metres east and north of an origin, by transverse Mercator on WGS 84."""

    latitude: float
    longitude: float

    def to_east_north(self, latitude: ArrayLike, longitude: ArrayLike) -> tuple[Floats, Floats]:
        return _apply(_proj(self), longitude, latitude, inverse=False)

    def to_lat_lon(self, east: ArrayLike, north: ArrayLike) -> tuple[Floats, Floats]:
        return _apply(_proj(self), east, north, inverse=True)[::-1]


@dataclass(frozen=True, eq=False)
class Poses:
    """The sonar at some times; NaN where the log does not say.

    `heading` is in degrees clockwise from the map's north, which is true north at its origin.
    Indexing takes rows, so `poses[frames].to_lat_lon(x, y)` places segments.
    """

    east: Floats
    north: Floats
    heading: Floats
    projection: Projection

    def __getitem__(self, rows: Any) -> "Poses":
        return Poses(self.east[rows], self.north[rows], self.heading[rows], self.projection)

    def to_east_north(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """Points `x` metres right of the sonar and `y` ahead of it, on the map."""
        x, y, angle = np.asarray(x), np.asarray(y), np.radians(self.heading)
        sin, cos = np.sin(angle), np.cos(angle)
        return self.east + x * cos + y * sin, self.north - x * sin + y * cos

    def to_lat_lon(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """The same points in degrees."""
        return self.projection.to_lat_lon(*self.to_east_north(x, y))


def poses(
    navigation: pd.DataFrame,
    times: ArrayLike,
    mounting: Mounting | None = None,
    max_gap: float | None = None,
) -> Poses:
    """The sonar at `times`, which are datetimes or nanoseconds since 1970 in UTC.

    Nothing is interpolated over more than `max_gap` seconds. The map depends on the log alone.
    """
    mounting = mounting or Mounting()
    navigation = navigation.dropna(subset="time").sort_values("time", kind="stable")
    fixes = navigation.dropna(subset=["latitude", "longitude"])
    turns = navigation.dropna(subset="heading")
    if fixes.empty or turns.empty:
        raise SourceError("The navigation needs at least one position and one heading.")
    latitude, longitude = fixes[["latitude", "longitude"]].to_numpy(np.float64).T
    # The median, so that a wild fix cannot drag the origin away from the mission.
    middle = np.median(np.unwrap(longitude, period=360))
    projection = Projection(float(np.median(latitude)), float((middle + 180) % 360 - 180))
    east, north = projection.to_east_north(latitude, longitude)
    step = np.subtract(
        projection.to_east_north(np.minimum(latitude + 1e-5, 90), longitude),
        projection.to_east_north(np.maximum(latitude - 1e-5, -90), longitude),
    )
    true_north = np.degrees(np.arctan2(*step))

    start = fixes["time"].to_numpy("datetime64[ns]")[0]
    at = seconds(times, start) + mounting.clock_offset
    fixed, turned = seconds(fixes["time"], start), seconds(turns["time"], start)
    heading = np.interp(at, turned, np.unwrap(turns["heading"].to_numpy(np.float64), period=360))
    heading += np.interp(at, fixed, true_north)
    heading[~(_covered(at, fixed, max_gap) & _covered(at, turned, max_gap))] = np.nan
    vehicle = Poses(np.interp(at, fixed, east), np.interp(at, fixed, north), heading, projection)
    east, north = vehicle.to_east_north(mounting.starboard, mounting.forward)
    return Poses(east, north, (heading + mounting.yaw) % 360, projection)


def seconds(times: ArrayLike, start: np.datetime64) -> Floats:
    """Times as seconds since `start`, NaN where unknown."""
    since = np.atleast_1d(np.asarray(times, "datetime64[ns]")) - start
    return np.asarray(since / np.timedelta64(1, "s"), np.float64)


def _covered(at: Floats, known: Floats, max_gap: float | None) -> Any:
    """Which times lie at a known time, or between two that are close enough."""
    known = np.unique(known)
    if max_gap is None:
        period = float(np.median(np.diff(known))) if len(known) > 1 else 0.0
        max_gap = max(DROPOUT_SECONDS, DROPOUT_PERIODS * period)
    padded = np.concatenate([[-np.inf], known, [np.inf, np.inf]])
    after = np.searchsorted(known, at) + 1
    gap = padded[after] - padded[after - 1]
    return (padded[after] == at) | (np.isfinite(gap) & (gap <= max_gap))


@lru_cache(maxsize=8)
def _proj(origin: Projection) -> Any:
    from pyproj import Proj

    return Proj(proj="tmerc", ellps="WGS84", lat_0=origin.latitude, lon_0=origin.longitude)


def _apply(proj: Any, a: ArrayLike, b: ArrayLike, inverse: bool) -> tuple[Floats, Floats]:
    given = np.array(np.broadcast_arrays(a, b), np.float64)
    result = np.reshape(proj(*given.reshape(2, -1), inverse=inverse), given.shape)
    result[~np.isfinite(result)] = np.nan
    return result[0], result[1]
