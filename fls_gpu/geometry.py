"""Where a frame's cells lie, in the water or in the image that they came from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fls_gpu.errors import SettingsError
from fls_gpu.schema import Unit

Floats = NDArray[np.float64]

MAX_BINS = 32_000
MAX_BEAMS = 8_192
MAX_CELLS = 1 << 24


def check_shape(bins: int, beams: int) -> None:
    """Refuse a frame size that no sonar produces, before anything is allocated for it."""
    if not (1 <= bins <= MAX_BINS and 1 <= beams <= MAX_BEAMS and bins * beams <= MAX_CELLS):
        raise SettingsError(
            f"A frame of {bins:,} bins x {beams:,} beams is not supported: it needs 1 to "
            f"{MAX_BINS:,} bins, 1 to {MAX_BEAMS:,} beams and at most {MAX_CELLS:,} cells."
        )


@dataclass(frozen=True, eq=False)
class Geometry:
    """The polar grid of a frame `[bin, beam]`: bin 0 nearest, beam 0 leftmost.

    Positions on the grid are counted in cell edges, so cell (0, 0) has its centre at (0.5, 0.5).
    Bearings are degrees, positive to the right; x points right and y forward.
    """

    bins: int
    range_start: float
    range_step: float
    bearing_edges: Floats
    unit: Unit = "m"

    def __post_init__(self) -> None:
        check_shape(self.bins, self.beams)
        if not (0 <= self.range_start < np.inf and 0 < self.range_step < np.inf):
            raise SettingsError(
                f"The range runs from {self.range_start:g} to {self.max_range:g}: it must start "
                "at 0 or more and end farther out. Check --min-range and --max-range."
            )
        if not ((np.diff(self.bearing_edges) > 0).all() and self.fov <= 180.000001):
            raise SettingsError(
                "Bearings must increase from left to right, over at most 180 degrees. Check --fov."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Geometry) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> tuple[object, ...]:
        edges = self.bearing_edges.tobytes()
        return self.bins, self.range_start, self.range_step, edges, self.unit

    @classmethod
    def uniform(
        cls,
        bins: int,
        beams: int,
        fov: float,
        min_range: float = 0,
        max_range: float | None = None,
    ) -> "Geometry":
        """Evenly spaced beams. The ranges and `fov` are the cells' outer edges.

        Without `max_range`, a bin is one pixel long and lengths are in pixels.
        """
        check_shape(bins, beams)
        edges = np.linspace(-fov / 2, fov / 2, beams + 1)
        if max_range is None:
            return cls(bins, min_range, 1.0, edges, "px")
        return cls(bins, min_range, (max_range - min_range) / bins, edges)

    @classmethod
    def from_bearings(
        cls, bins: int, range_start: float, range_step: float, bearings: ArrayLike, unit: Unit = "m"
    ) -> "Geometry":
        """Beams with the given centres, left to right; neighbours meet half way."""
        centres = np.asarray(bearings, np.float64)
        if len(centres) < 2:
            raise SettingsError("A table of bearings needs at least two beams.")
        padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
        return cls(bins, range_start, range_step, (padded[:-1] + padded[1:]) / 2, unit)

    @property
    def beams(self) -> int:
        return len(self.bearing_edges) - 1

    @property
    def fov(self) -> float:
        return float(self.bearing_edges[-1] - self.bearing_edges[0])

    @property
    def max_range(self) -> float:
        return self.range_start + self.bins * self.range_step

    @cached_property
    def ranges(self) -> Floats:
        """The range of each bin's centre."""
        return self.range_start + (np.arange(self.bins, dtype=np.float64) + 0.5) * self.range_step

    @cached_property
    def bearings(self) -> Floats:
        """The bearing half way between each beam's edges."""
        return (self.bearing_edges[:-1] + self.bearing_edges[1:]) / 2

    def to_xy(self, bin_: ArrayLike, beam: ArrayLike) -> tuple[Floats, Floats]:
        """Positions on the grid as x and y."""
        range_ = self.range_start + np.asarray(bin_, np.float64) * self.range_step
        beam = np.asarray(beam, np.float64)
        angle = np.radians(np.interp(beam, np.arange(self.beams + 1), self.bearing_edges))
        return range_ * np.sin(angle), range_ * np.cos(angle)

    def from_xy(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """x and y as positions on the grid; the beam is -1 or `beams + 1` outside the fan."""
        bin_ = (np.hypot(x, y) - self.range_start) / self.range_step
        edges = np.arange(self.beams + 1)
        bearing = np.degrees(np.arctan2(x, y))
        return bin_, np.interp(bearing, self.bearing_edges, edges, left=-1, right=self.beams + 1)


@dataclass(frozen=True)
class PixelMap:
    """The mapping between a frame's grid and its source image, both counted in edges.

    `(u, v) = (u0 + u_bin * bin + u_beam * beam, v0 + v_bin * bin + v_beam * beam)`. In a polar
    image that is the pixel's (column, row), which covers flips and transposition. In a fan, u is
    the angle in radians clockwise from straight up and v the distance from the apex in pixels.
    """

    width: int
    height: int
    u0: float
    u_bin: float
    u_beam: float
    v0: float
    v_bin: float
    v_beam: float
    fan: bool = False
    apex_x: float = 0.0
    apex_y: float = 0.0

    def to_pixels(self, bin_: ArrayLike, beam: ArrayLike) -> tuple[Floats, Floats]:
        """Positions on the grid as (column, row) in the image."""
        bin_, beam = np.asarray(bin_, np.float64), np.asarray(beam, np.float64)
        u = self.u0 + self.u_bin * bin_ + self.u_beam * beam
        v = self.v0 + self.v_bin * bin_ + self.v_beam * beam
        if self.fan:
            return self.apex_x + v * np.sin(u), self.apex_y - v * np.cos(u)
        return u, v

    def from_pixels(self, column: ArrayLike, row: ArrayLike) -> tuple[Floats, Floats]:
        """(column, row) in the image as positions on the grid, which may lie outside the frame."""
        u, v = np.asarray(column, np.float64), np.asarray(row, np.float64)
        if self.fan:
            right, up = u - self.apex_x, self.apex_y - v
            u, v = np.arctan2(right, up), np.hypot(right, up)
            # A fan is under a full turn wide, so every beam is within half a turn of its middle.
            ahead = self.u0 + np.sign(self.u_beam) * np.pi * 0.99
            u = (u - ahead + np.pi) % (2 * np.pi) + ahead - np.pi
        u, v = u - self.u0, v - self.v0
        determinant = self.u_bin * self.v_beam - self.u_beam * self.v_bin
        return (
            (u * self.v_beam - v * self.u_beam) / determinant,
            (v * self.u_bin - u * self.v_bin) / determinant,
        )


def valid_bins(bins: int, beams: int, pixel_map: PixelMap | None = None) -> NDArray[np.int32]:
    """For each beam, the first bin and one past the last whose centres lie in the source image.

    The shape is `[2, beam]`. A beam is a straight line, so it crosses the image once.
    """
    first, stop = np.zeros(beams), np.full(beams, float(bins))
    if pixel_map is not None and pixel_map.fan:
        centres = np.arange(beams) + 0.5
        starts, nexts = pixel_map.to_pixels(0.5, centres), pixel_map.to_pixels(1.5, centres)
        for start, next_, size in zip(
            starts, nexts, (pixel_map.width, pixel_map.height), strict=True
        ):
            step = np.where(next_ == start, 1e-12, next_ - start)
            crossings = np.sort([-start / step, (size - start) / step], axis=0)
            first = np.clip(np.ceil(crossings[0]), first, bins)
            stop = np.clip(np.ceil(crossings[1]), 0, stop)
    return np.array([first, np.maximum(first, stop)], np.int32)
