"""A polar frame seen from above, as pixels."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from fls_gpu.errors import SettingsError
from fls_gpu.geometry import Floats, Geometry
from fls_gpu.render.colours import Tone

MAX_SIZE = 8_000

Margins = tuple[int, int, int, int]  # left, top, right, bottom, in pixels


def check_size(size: int, least: int) -> None:
    """Refuse a picture too small to draw or too large to hold."""
    if not least <= size <= MAX_SIZE:
        raise SettingsError(f"A picture cannot be {size} pixels. Use {least} to {MAX_SIZE:,}.")


def check_samples(samples: NDArray[Any], geometry: Geometry) -> None:
    """Refuse samples that belong to another grid."""
    if samples.shape != (geometry.bins, geometry.beams):
        raise SettingsError(
            f"The samples have shape {samples.shape}, but the geometry has {geometry.bins} bins x "
            f"{geometry.beams} beams. Pass one frame [bin, beam] with its own geometry."
        )


@dataclass(frozen=True, eq=False)
class Fan:
    """A picture's view of a grid, undistorted, with the sonar at the bottom. Get one by `Fan.of`.

    Pixels, like positions on the grid, are counted in edges: the first one's centre is (0.5, 0.5).
    """

    geometry: Geometry
    width: int
    height: int
    scale: float  # pixels per unit of length
    apex: tuple[float, float]  # the sonar's column and row, which may be outside the picture

    @staticmethod
    def of(geometry: Geometry, size: int = 1400, margins: Margins = (0, 0, 0, 0)) -> "Fan":
        """The view whose longer side is `size`, rounded down to even. Equal grids share one."""
        check_size(size, 16)
        return _fit(geometry, size - size % 2, margins)

    def to_pixels(self, bin_: ArrayLike, beam: ArrayLike) -> tuple[Floats, Floats]:
        """Positions on the grid as (column, row)."""
        x, y = self.geometry.to_xy(bin_, beam)
        return self.apex[0] + x * self.scale, self.apex[1] - y * self.scale

    def from_pixels(self, column: ArrayLike, row: ArrayLike) -> tuple[Floats, Floats]:
        """(column, row) as positions on the grid, which may lie outside the frame."""
        x, y = np.subtract(column, self.apex[0]), np.subtract(self.apex[1], row)
        return self.geometry.from_xy(x / self.scale, y / self.scale)

    @cached_property
    def positions(self) -> NDArray[np.float32]:
        """The position on the grid of every pixel's centre, `[(bin, beam), row, column]`."""
        columns, rows = np.arange(self.width) + 0.5, np.arange(self.height)[:, None] + 0.5
        return np.array(self.from_pixels(columns, rows), np.float32)

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        """Which pixels `[row, column]` show the frame."""
        limits = np.array([self.geometry.bins, self.geometry.beams])[:, None, None]
        return np.asarray(((self.positions >= 0) & (self.positions < limits)).all(axis=0))

    @cached_property
    def _maps(self) -> tuple[tuple[int, int], NDArray[np.intp], NDArray[np.intp]]:
        """A grid of cells about 2 pixels across at most; each pixel's cell; each cell's pixel."""
        grid = self.geometry
        widest = grid.max_range * np.radians(grid.fov) / grid.beams
        # Odd factors keep a fine cell on each coarse cell's centre, and so keep its value.
        along, across = (ceil(side * self.scale / 2) | 1 for side in (grid.range_step, widest))
        bins, beams = grid.bins * along, grid.beams * across
        bin_ = (self.positions[0] * along).astype(np.intp).clip(0, bins - 1)
        beam = (self.positions[1] * across).astype(np.intp).clip(0, beams - 1)
        column, row = self.to_pixels(
            (np.arange(bins)[:, None] + 0.5) / along, (np.arange(beams) + 0.5) / across
        )
        pixels = row.astype(np.intp).clip(0, self.height - 1) * self.width
        pixels += column.astype(np.intp).clip(0, self.width - 1)
        return (beams, bins), np.where(self.inside, bin_ * beams + beam, bins * beams), pixels

    def view(self, samples: NDArray[Any], tone: Tone | None = None) -> NDArray[np.uint8]:
        """A frame as grey levels `[row, column]`, 0 outside the fan.

        Large cells are interpolated. Where cells share a pixel it shows the brightest, so that
        shrinking loses no small target.
        """
        check_samples(samples, self.geometry)
        fine_size, cell_of_pixel, pixel_of_cell = self._maps
        tone = tone or Tone.of(samples)
        fine = Image.fromarray(tone(samples)).resize(fine_size, Image.Resampling.BILINEAR)
        cells = np.append(np.asarray(fine), np.uint8(0))
        grey = cells.take(cell_of_pixel)
        np.maximum.at(grey.ravel(), pixel_of_cell.ravel(), cells[:-1])
        return grey


@lru_cache(maxsize=4)
def _fit(geometry: Geometry, size: int, margins: Margins) -> Fan:
    x, y = geometry.to_xy([[0], [geometry.bins]], np.linspace(0, geometry.beams, 721))
    left, top, right, bottom = margins
    extent, spare = np.array([np.ptp(x), np.ptp(y)]), np.array([left + right, top + bottom])
    scale = float(((size - spare) / extent).min())
    # Video encoders need even sides.
    width, height = (min(size, 2 * ceil(side / 2)) for side in extent * scale + spare)
    apex = float(left - x.min() * scale), float(top + y.max() * scale)
    return Fan(geometry, width, height, scale, apex)
