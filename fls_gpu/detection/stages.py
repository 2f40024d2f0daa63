"""The order of the kernels, from samples to measured segments, for either device."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fls_gpu.backend import to_host
from fls_gpu.config import Segment
from fls_gpu.detection.correction import Correction
from fls_gpu.detection.workspace import Workspace
from fls_gpu.kernels import features, noise
from fls_gpu.kernels.enhance import blank
from fls_gpu.kernels.fill import MAP_KINDS
from fls_gpu.kernels.jit import Array
from fls_gpu.kernels.peaks import CURSOR_FIELDS, scan_level, scan_window
from fls_gpu.kernels.regions import grow
from fls_gpu.kernels.smooth import box_mean, extend


@dataclass(frozen=True)
class Batch:
    """Frames on the device, with each one's `valid_bins` and (range start, range step)."""

    frames: Array
    valid: Array
    ranges: Array
    padded: bool  # whether any cell is not valid
    linear: bool  # whether the samples are known to be linear in amplitude


def enhance(work: Workspace, batch: Batch, correction: Correction | None) -> Array:
    """The corrected samples. With no correction and no padding, they are the frames themselves."""
    frames = batch.frames
    if correction is None and not batch.padded:
        return frames
    out = work.buffer("enhanced", frames.dtype, *frames.shape[1:])
    if correction is None:
        out[...] = frames
    else:
        work.run(correction.stage, frames.shape[2], frames, correction.table, out)
    if batch.padded:
        work.run(blank, frames.shape[2], out, batch.valid)
    return out  # type: ignore[no-any-return]


def detection_image(work: Workspace, batch: Batch, enhanced: Array, settings: Segment) -> Array:
    """The image that peaks are found and grown in."""
    automatic = settings.peak_height == "auto"
    if not (automatic or settings.smooth):
        return enhanced
    _, bins, beams = enhanced.shape
    if batch.padded:
        work.run(extend, beams, enhanced, batch.valid)
    if automatic:
        image = work.buffer("smoothed", np.uint16, bins, beams + 2 * noise.MARGIN, zero=True)
    else:
        image = work.buffer("despeckled", enhanced.dtype, bins, beams)
    factor = (256 if image.itemsize > enhanced.itemsize else 1) / (2 * settings.smooth + 1) ** 2
    rows = work.buffer("rows", f"u{2 * enhanced.itemsize}", 2 * settings.smooth + 3, beams)
    work.run(box_mean, beams, enhanced, settings.smooth, np.float32(factor), rows, image)
    if automatic:
        image = _in_deviations(work, batch, image, settings)
    if batch.padded:
        work.run(blank, beams, enhanced, batch.valid)
        work.run(blank, beams, image, batch.valid)
    return image  # type: ignore[no-any-return]


def _in_deviations(work: Workspace, batch: Batch, smoothed: Array, settings: Segment) -> Any:
    _, bins, beams = batch.frames.shape
    deep = max(2, settings.window_for(bins) // noise.WINDOW_TILES)
    wide = min(deep, max(4, beams // (noise.WINDOW_TILES - 1)))
    tile, rows, columns = (deep, wide), -(-bins // deep), -(-beams // wide)

    def means(name: str, centres: Array) -> Any:
        sums, out = work.buffer("sums", np.int32, beams), work.buffer(name, np.int32, rows, columns)
        work.run(noise.tile_means, columns, smoothed, centres, batch.valid, tile, sums, out)
        return out

    def filtered(name: str, tiles: Array, median: bool = True) -> Any:
        out = work.buffer(name, np.int32, *tiles.shape[:0:-1])
        work.run(noise.filter_tiles, tiles.shape[2], tiles, median, out)
        return out

    def medians(name: str, tiles: Array) -> Any:
        out = work.buffer(name, np.int32, rows, 1)
        work.run(noise.range_medians, rows, tiles, out)
        return out

    def spread(name: str, tiles: Array) -> Any:
        out = work.buffer(name, tiles.dtype, rows, beams)
        work.run(noise.spread, beams, tiles, wide, out)
        return out

    median = settings.background == "median"
    levels = means("tiles", work.buffer("nothing", np.int32, 1, beams, zero=True))
    levels = filtered("levels", filtered("transposed", levels, median), median)
    background = spread("background", levels)
    deviations = means("tiles", background)
    local = filtered("local", filtered("transposed", deviations))
    ranged, typical = (
        filtered("by range", medians("ranged", deviations)),
        medians("typical", levels),
    )
    steps = work.buffer("steps", np.int32)
    work.run(noise.sample_step, 1, batch.frames, steps)
    gains = work.buffer("tile gains", np.float32, rows, columns)
    work.run(noise.tile_gains, rows, levels, local, ranged, typical, batch.linear, steps, gains)
    out = work.buffer("detection", np.uint8, bins, beams)
    reach = settings.smooth and settings.smooth + 1
    work.run(noise.normalise, beams, smoothed, background, spread("gains", gains), deep, reach, out)
    return out


def find_peaks(work: Workspace, batch: Batch, image: Array, settings: Segment) -> tuple[Any, Any]:
    """`peaks[frame, k, beam]` and `counts[frame, beam]`."""
    _, bins, beams = image.shape
    peaks = work.buffer("peaks", np.uint16, (bins + 1) // 2, beams, 4)
    counts = work.buffer("counts", np.int32, beams)
    if settings.peak_height == "auto":
        level = round(settings.seed_sigma * noise.PER_SIGMA)
        work.run(scan_level, beams, image, settings.start_bin, level, peaks, counts)
    else:
        window, top = settings.window_for(bins), np.iinfo(image.dtype).max
        work.run(
            scan_window,
            beams,
            *(image, batch.valid, settings.start_bin, window, min(settings.peak_height, top)),
            work.buffer("kept", image.dtype, bins + 1, beams),
            work.buffer("state", np.int16 if window * top < 2**15 else np.int32, 2, beams),
            work.buffer("cursors", np.int32, beams, CURSOR_FIELDS),
            work.buffer("events", np.uint8, beams + 64),
            *(peaks, counts),
        )
    return peaks, counts


def exclude(work: Workspace, image: Array, allowed: Array) -> Any:
    """A copy of the image with the excluded cells zeroed."""
    out = work.buffer("allowed", image.dtype, *image.shape[1:])
    return work.xp.multiply(image, allowed, out=out)


def grow_regions(
    work: Workspace, image: Array, peaks: Array, counts: Array, settings: Segment
) -> tuple[Any, Any, Any]:
    """Each frame's `spans`, the `bounds` of its segments among them, and the `totals` of both."""
    frames, bins, beams = image.shape
    cells, words = bins * beams, -(-beams // 64)
    automatic = settings.peak_height == "auto"
    low_level = round(settings.grow_sigma * noise.PER_SIGMA) if automatic else 0
    max_size = int(settings.max_size * (cells if settings.max_size < 1 else 1))
    spans = work.buffer("spans", np.int16, bins * ((beams + 1) // 2), 3)
    bounds = work.buffer("bounds", np.int32, cells // settings.min_size + 1)
    totals = work.buffer("totals", np.int64, 2)
    work.run(
        grow,
        1,
        *(image.reshape(frames, cells), peaks, counts),
        *(low_level, settings.gap, settings.min_size, min(max_size, cells)),
        work.buffer("seeds", np.int64, 2, peaks.shape[1] * beams * (1 + automatic)),
        work.buffer("maps", np.uint64, MAP_KINDS, words, bins, zero=True),
        work.buffer("queues", np.int32, 1 << (words * bins + 1).bit_length()),
        work.buffer("tally", np.int64, 257),
        *(spans, bounds, totals),
    )
    return spans, bounds, totals


def measure(
    work: Workspace,
    batch: Batch,
    enhanced: Array,
    image: Array,
    edges: Array,
    spans: Array,
    bounds: Array,
    totals: Array,
) -> tuple[Any, Any]:
    """A row of `features.FIELDS` for each segment, and all their spans, still on the device."""
    xp = work.xp
    offsets = np.zeros((len(totals) + 1, 2), np.int64)
    np.cumsum(to_host(totals), axis=0, out=offsets[1:])
    rows = xp.empty((offsets[-1, 0], len(features.FIELDS)))
    packed = xp.empty((offsets[-1, 1], 3), np.int16)
    if len(rows):
        work.run(
            features.measure,
            features.LANES,
            *(enhanced, image, spans, bounds, xp.asarray(offsets), edges, batch.ranges),
            work.buffer("outline", np.int16, features.LANES, 4, len(edges)),
            *(rows, packed),
        )
    return rows, packed
