"""The sector that a fan image covers, and its resampling to bins and beams."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fls_gpu.errors import SettingsError
from fls_gpu.geometry import MAX_BEAMS, Floats, Geometry, PixelMap, valid_bins
from fls_gpu.kernels.jit import compiled
from fls_gpu.readers.intensity import Pixels
from fls_gpu.readers.options import ReadOptions

_ONE = 256  # a whole pixel, in the weights of bilinear interpolation


@dataclass(frozen=True)
class Fan:
    """A ring sector in an image, in pixels counted in edges and radians clockwise from up."""

    shape: tuple[int, ...]
    x: float
    y: float
    heading: float
    half: float  # of the angle between the edges
    near: float
    far: float
    level: float = 0.0  # how far from the background a pixel must be to count as lit

    def points(self, angle: ArrayLike, radius: ArrayLike) -> tuple[Floats, Floats]:
        """Columns and rows, for angles counted from the heading."""
        turned, radius = self.heading + np.asarray(angle, float), np.asarray(radius, float)
        return self.x + radius * np.sin(turned), self.y - radius * np.cos(turned)

    def polar(self, columns: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """The inverse of `points`."""
        right, up = columns - self.x, self.y - rows
        angle = (np.arctan2(right, up) - self.heading + np.pi) % (2 * np.pi) - np.pi
        return angle, np.hypot(right, up)


@dataclass(frozen=True)
class Grid:
    """Where each cell of a fan's polar grid is read from."""

    geometry: Geometry
    pixel_map: PixelMap
    pixels: NDArray[np.uint32]  # [bin, beam]: the upper left of four pixels, as a flat index
    weights: NDArray[np.uint16]  # [bin, beam, 2]: of those to the right and below; or off the image


@lru_cache(8)
def fan_grid(fan: Fan, options: ReadOptions) -> Grid:
    """By default a bin is one pixel long and a beam one pixel wide at mid-range."""
    near, far, start, stop = fan.near, fan.far, fan.near, fan.far
    if options.max_range is not None:
        # The apex is at range 0, unless --min-range names the range of a clear near arc.
        start, stop = options.min_range or 0.0, options.max_range
        if not start or near < 0.05 * far:
            near = max(near, start * far / stop)
            start = near * stop / far
    bins = options.bins or max(1, round(far - near))
    beams = options.beams or min(max(2, round(fan.half * (near + far))), MAX_BEAMS)
    if bins * beams > 1 << 24:
        raise SettingsError(f"A grid of {bins:,} x {beams:,} is too large: set --bins and --beams.")
    fov = options.fov or math.degrees(2 * fan.half)
    edges = np.linspace(-fov / 2, fov / 2, beams + 1)
    unit: Any = "px" if options.max_range is None else "m"
    geometry = Geometry(bins, start, (stop - start) / bins, edges, unit)

    # Beams run towards the image's right or, if the fan lies on its side, towards its bottom.
    clockwise = math.cos(fan.heading) + math.sin(fan.heading) > 0
    turn = fan.half if clockwise != options.mirrored else -fan.half
    height, width = fan.shape
    pixel_map = PixelMap(
        width, height, fan.heading - turn, 0.0, 2 * turn / beams, near, (far - near) / bins, 0.0,
        fan=True, apex_x=fan.x, apex_y=fan.y,
    )  # fmt: skip

    # Cells at the rim are read a little inside it, or they would be mixed with the background.
    radii = np.clip(near + (np.arange(bins)[:, None] + 0.5) * pixel_map.v_bin, near + 1, far - 1)
    limit = np.maximum(fan.half - 1 / radii, 0)
    angles = np.clip(turn * ((2 * np.arange(beams) + 1) / beams - 1), -limit, limit)
    columns, rows = fan.points(angles, radii)
    columns, rows = np.clip(columns - 0.5, 0, width - 1), np.clip(rows - 0.5, 0, height - 1)
    left, top = np.minimum(columns // 1, width - 2), np.minimum(rows // 1, height - 2)
    weights = np.rint(np.stack([columns - left, rows - top], -1) * _ONE).astype(np.uint16)
    first, last = valid_bins(bins, beams, pixel_map)
    weights[(np.arange(bins)[:, None] < first) | (np.arange(bins)[:, None] >= last)] = _ONE + 1
    return Grid(geometry, pixel_map, (top * width + left).astype(np.uint32), weights)


@compiled
def _bilinear(image: Pixels, width: int, pixels: Pixels, weights: Pixels, out: Pixels) -> None:
    one, row = np.uint64(1), np.uint64(width)  # unsigned indices need no check for wrapping
    for cell in range(len(out)):
        at, right, down = pixels[cell], np.int64(weights[cell, 0]), np.int64(weights[cell, 1])
        upper = image[at] * (_ONE - right) + image[at + one] * right
        lower = image[at + row] * (_ONE - right) + image[at + row + one] * right
        value = (upper * (_ONE - down) + lower * down + _ONE * _ONE // 2) >> 16
        out[cell] = value if right <= _ONE else 0


def resample(image: Pixels, grid: Grid) -> Pixels:
    """The grey image's values on the grid, `[bin, beam]`."""
    out = np.empty(grid.pixels.shape, image.dtype)
    flat = image.ravel().view()
    flat.flags.writeable = False  # so that one compiled kernel serves every decoder's arrays
    _bilinear(flat, image.shape[1], grid.pixels.ravel(), grid.weights.reshape(-1, 2), out.ravel())
    return out
