"""A small picture of one segment, sampled straight from its frame."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from fls_gpu.errors import SettingsError
from fls_gpu.geometry import Floats, Geometry
from fls_gpu.render.colours import INK, PAPER, Tone
from fls_gpu.render.fan import check_samples, check_size
from fls_gpu.render.graticule import round_marks
from fls_gpu.render.lettering import lettering, write
from fls_gpu.render.outlines import bounds, surround
from fls_gpu.spans import Spans

_CONTEXT = 1.8  # the crop's side over the segment's
_LEAST_BINS, _LEAST_BEAMS = 32, 6  # in a crop, so that a speck does not fill it


def _interpolate(samples: NDArray[Any], positions: NDArray[np.float32]) -> NDArray[np.float32]:
    """Bilinear samples at positions on the grid; the edge cells extend outward."""
    bins, beams = samples.shape
    bin_, beam = (positions[0] - 0.5).clip(0, bins - 1), (positions[1] - 0.5).clip(0, beams - 1)
    near, left = np.floor(bin_), np.floor(beam)
    outward, across = bin_ - near, beam - left
    first = (near * beams + left).astype(np.intp)  # exact: a frame has at most 2**24 cells
    # A neighbour past the frame's edge always has weight 0.
    corners = first + np.array([0, 1, beams, beams + 1])[:, None, None]
    a, b, c, d = samples.take(corners, mode="clip").astype(np.float32)
    a += (b - a) * across
    c += (d - c) * across
    return np.asarray(a + (c - a) * outward)


def _draw_scale(picture: Image.Image, pixel: float, unit: str) -> None:
    """Crops differ in scale, and size is what tells a stone from a pole."""
    size = picture.width
    length = round_marks(0, size * pixel, size * pixel / 8, (1, 2, 5))[1]
    right = 3 + round(length / pixel)
    picture.paste("black", (2, size - 7, right + 1, size - 3))
    picture.paste(INK, (3, size - 6, right, size - 4))
    text = lettering(f"{length:g} {unit}", 9 + size // 64, INK, size)
    write(picture, text, right + 2, size - text.height)


def thumbnail(
    samples: NDArray[Any],
    geometry: Geometry,
    spans: Spans,
    size: int = 96,
    *,
    colour: str = "#ffb000",
    tone: Tone | None = None,
) -> Image.Image:
    """A square RGB crop of the x-y plane, centred on some cells, with their outline and a scale."""
    check_samples(samples, geometry)
    check_size(size, 16)
    if not len(spans):
        raise SettingsError("A thumbnail needs at least one cell. Pass the spans of a segment.")
    x0, y0, x1, y1 = bounds(spans, geometry.to_xy)
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    beam_width = float(np.hypot(x, y) * np.radians(geometry.fov)) / geometry.beams
    least = max(_LEAST_BINS * geometry.range_step, _LEAST_BEAMS * beam_width)
    pixel = max(_CONTEXT * max(x1 - x0, y1 - y0), least) / size

    def to_pixels(bin_: ArrayLike, beam: ArrayLike) -> tuple[Floats, Floats]:
        right, ahead = geometry.to_xy(bin_, beam)
        return size / 2 + (right - x) / pixel, size / 2 - (ahead - y) / pixel

    offsets = (np.arange(size, dtype=np.float32) + (1 - size) / 2) * pixel
    positions = np.array(geometry.from_xy(x + offsets, y - offsets[:, None]), np.float32)
    tone = tone or Tone.of(samples)
    grey = tone(_interpolate(samples, positions))
    line, gap = surround(spans, positions, to_pixels, max(1, round(size / 128)))
    grey[gap] //= 2
    picture = Image.fromarray(grey).convert("RGB")
    outside = (positions < 0).any(axis=0)
    outside |= (positions[0] > geometry.bins) | (positions[1] > geometry.beams)
    if outside.any():
        picture.paste(PAPER, mask=Image.fromarray(outside))
    picture.paste(colour, mask=Image.fromarray(line))
    if size >= 64:
        _draw_scale(picture, pixel, geometry.unit)
    return picture
