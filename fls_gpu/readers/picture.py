"""Make a frame from a picture, polar or fan, whatever file it came in."""

from functools import lru_cache

import numpy as np

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.frame import Frame
from fls_gpu.geometry import MAX_BEAMS, MAX_BINS, MAX_CELLS, Geometry, PixelMap
from fls_gpu.readers.fan import Fan, fan_grid, resample
from fls_gpu.readers.intensity import Pixels, brightness, check_one_hue
from fls_gpu.readers.lenses import lens_bearings
from fls_gpu.readers.options import ReadOptions, preset_lens
from fls_gpu.readers.outline import inscribed
from fls_gpu.readers.survey import Fans, choose


def check_size(height: int, width: int) -> None:
    """Refuse a picture by its header, before it is decoded."""
    if (
        not (min(height, width) > 0 and max(height, width) <= MAX_BINS)
        or height * width > MAX_CELLS
    ):
        raise SourceError(
            f"it claims {width:,} x {height:,} pixels, and a frame has from 1 to {MAX_CELLS:,}, "
            f"with at most {MAX_BINS:,} on a side"
        )


def clip_frame(
    pixels: Pixels, fans: Fans, position: int, time: int | None, options: ReadOptions
) -> Frame:
    """A frame of a recording that was surveyed as a whole: with no fan found, it is polar."""
    grey = brightness(pixels)
    fan = choose(grey, fans, options) if fans else None
    return picture_frame(pixels, grey, fan, position, time, options)


def picture_frame(
    pixels: Pixels, grey: Pixels, fan: Fan | None, position: int, time: int | None, opt: ReadOptions
) -> Frame:
    """The frame in a picture, given its brightness and its outline, if it has one."""
    if fan is None and opt.layout == "fan":
        if opt.fov is None or opt.fov > 180 or min(grey.shape) < 4:
            raise SettingsError(
                "No fan's outline was found in the pictures. If they are polar, use --layout "
                "polar; if the fan fills them, with its apex at the bottom, give --fov up to 180."
            )
        fan = inscribed(grey.shape, opt.fov)
    if fan is None:
        if pixels.ndim == 3:
            check_one_hue(pixels.reshape(grey.size, -1)[:: grey.size // 20_000 | 1])
        geometry, pixel_map = _polar_grid(grey.shape, opt)
        samples = orient(grey, opt.transpose, opt.flip_bins, opt.mirrored)
    else:
        grid = fan_grid(fan, opt)
        if pixels.ndim == 3:  # labels and colour bars around the fan do not count
            inside = grid.pixels.ravel()[:: grid.pixels.size // 20_000 | 1]
            check_one_hue(pixels.reshape(grey.size, -1)[inside])
        geometry, pixel_map, samples = grid.geometry, grid.pixel_map, resample(grey, grid)
    scale = opt.scale or "unknown"
    return Frame(samples, geometry, position, scale, time, opt.sonar or "", pixel_map=pixel_map)


def orient(samples: Pixels, transpose: bool, flip_bins: bool, flip_beams: bool) -> Pixels:
    """Samples in the order `[bin, beam]`, nearest and leftmost first."""
    samples = samples.T if transpose else samples
    return np.ascontiguousarray(samples[:: -1 if flip_bins else 1, :: -1 if flip_beams else 1])


def polar_geometry(bins: int, beams: int, options: ReadOptions) -> Geometry:
    """The grid of a polar picture, from the options alone."""
    if beams > MAX_BEAMS:
        raise SourceError(f"it has {beams:,} beams, over the limit of {MAX_BEAMS:,}; --transpose?")
    if options.fov is None:
        raise SettingsError(
            "The frames are polar (no fan's outline was found) and do not record their field of "
            "view. Give --fov DEG or --sonar PRESET, and --max-range M for lengths in metres."
        )
    even = Geometry.uniform(bins, beams, options.fov, options.min_range or 0, options.max_range)
    lens = preset_lens(options)
    bearings = lens_bearings(lens, beams, options.fov) if lens else None
    if bearings is None:
        return even
    bearings = -bearings[::-1] if options.upside_down else bearings
    return Geometry.from_bearings(bins, even.range_start, even.range_step, bearings, even.unit)


@lru_cache(256)
def _polar_grid(shape: tuple[int, ...], options: ReadOptions) -> tuple[Geometry, PixelMap]:
    height, width = shape
    bins, beams = (width, height) if options.transpose else shape
    by_bin = (float(bins), -1.0, 0.0) if options.flip_bins else (0.0, 1.0, 0.0)
    by_beam = (float(beams), 0.0, -1.0) if options.mirrored else (0.0, 0.0, 1.0)
    u, v = (by_bin, by_beam) if options.transpose else (by_beam, by_bin)
    return polar_geometry(bins, beams, options), PixelMap(width, height, *u, *v)
