"""The order of the kernels, from samples to measured segments, for either device."""

from dataclasses import dataclass
from functools import partial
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
from fls_gpu.kernels.normalise import normalise
from fls_gpu.kernels.peaks import CURSOR_FIELDS, scan_level, scan_window
from fls_gpu.kernels.regions import grow
from fls_gpu.kernels.seeds import mark_strong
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
    if settings.peak_height != "auto" and not settings.smooth:
        return enhanced
    inputs = enhanced, batch.frames, batch.valid
    plan = partial(_smoothed, work, batch, enhanced, settings)
    kind = enhanced.shape, enhanced.dtype, enhanced is batch.frames, batch.padded, batch.linear
    return work.replay(plan, inputs, settings, *kind)  # type: ignore[no-any-return]


def _smoothed(work: Workspace, batch: Batch, enhanced: Array, settings: Segment) -> Any:
    automatic = settings.peak_height == "auto"
    _, bins, beams = enhanced.shape
    if batch.padded:
        work.run(extend, beams, enhanced, batch.valid)
    if automatic:
        image = work.buffer(
            "smoothed", np.uint16, bins, beams + 2 * noise.MARGIN, lined=True, zero=True
        )
    else:
        image = work.buffer("despeckled", enhanced.dtype, bins, beams)
    factor = (256 if image.itemsize > enhanced.itemsize else 1) / (2 * settings.smooth + 1) ** 2
    rows = work.buffer(
        "rows", f"u{2 * enhanced.itemsize}", 2 * settings.smooth + 3, beams, lined=True
    )
    margin = noise.MARGIN * automatic
    work.run(box_mean, beams, enhanced, settings.smooth, np.float32(factor), rows, margin, image)
    if automatic:
        image = _in_deviations(work, batch, image, settings)
    if batch.padded:
        work.run(blank, beams, enhanced, batch.valid)
        work.run(blank, beams, image, batch.valid)
    return image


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
        out = work.buffer(name, tiles.dtype, rows, beams, lined=True)
        work.run(noise.spread, beams, tiles, wide, out)
        return out

    median = settings.background == "median"
    levels = means("tiles", work.buffer("nothing", np.int32, 1, beams, zero=True))
    levels = filtered("levels", filtered("transposed", levels, median), median)
    background = spread("background", levels)
    deviations = means("tiles", background)
    local = filtered("local", filtered("transposed", deviations))
    ranged = filtered("by range", medians("ranged", deviations))
    typical = medians("typical", levels)
    steps = work.buffer("steps", np.int32)
    work.run(noise.sample_step, 1, batch.frames, steps)
    gains = work.buffer("tile gains", np.float32, rows, columns)
    work.run(noise.tile_gains, rows, levels, local, ranged, typical, batch.linear, steps, gains)
    out = work.buffer("detection", np.uint8, bins, beams)
    reach = settings.smooth and settings.smooth + 1
    work.run(
        normalise,
        beams,
        smoothed.reshape(len(smoothed), -1),
        *(background, spread("gains", gains), deep, reach, counts_of(settings.grow_sigma)),
        *(work.buffer("floors", np.uint16, beams), out.reshape(len(out), -1)),
    )
    return out


def counts_of(sigma: float) -> int:
    """The level in the detection image of so many deviations of the noise."""
    return round(sigma * noise.PER_SIGMA)


def _room_for_peaks(work: Workspace, bins: int, beams: int) -> tuple[Any, Any]:
    peaks = work.buffer("peaks", np.uint16, (bins + 1) // 2, beams, 4)
    return peaks, work.buffer("counts", np.int32, beams)


def find_peaks(work: Workspace, batch: Batch, image: Array, settings: Segment) -> tuple[Any, Any]:
    """`peaks[frame, k, beam]` and `counts[frame, beam]`."""
    _, bins, beams = image.shape
    peaks, counts = _room_for_peaks(work, bins, beams)
    if settings.peak_height == "auto":
        level = counts_of(settings.seed_sigma)
        work.run(scan_level, beams, image, settings.start_bin, level, peaks, counts)
    else:
        window, top = settings.window_for(bins), np.iinfo(image.dtype).max
        narrow = np.int16 if window * top < 2**15 else np.int32
        work.run(
            scan_window,
            beams,
            *(image, batch.valid, settings.start_bin, window, min(settings.peak_height, top)),
            work.buffer("kept", image.dtype, bins + 1, beams, lined=True),
            work.buffer("state", narrow, 2, beams, lined=True),
            work.buffer("cursors", np.int32, beams, CURSOR_FIELDS),
            work.buffer("events", np.uint8, beams + 64),
            *(peaks, counts),
        )
    return peaks, counts


def grow_regions(
    work: Workspace, batch: Batch, image: Array, allowed: Array | None, settings: Segment
) -> tuple[Any, Any, Any]:
    """Each frame's `spans`, the `bounds` of its segments among them, and the `totals` of both.

    Only cells that are `allowed` join a segment.
    """
    frames, bins, beams = image.shape
    cells, words, levels = bins * beams, -(-beams // 64), (0, 0)
    maps = work.buffer("maps", np.uint64, MAP_KINDS, words, bins, zero=True)
    if settings.peak_height == "auto":
        levels = counts_of(settings.seed_sigma), counts_of(settings.grow_sigma)
        peaks, counts = _room_for_peaks(work, bins, beams)
    else:
        peaks, counts = find_peaks(work, batch, image, settings)
    if allowed is not None:
        out = work.buffer("allowed", image.dtype, bins, beams)
        image = work.xp.multiply(image, allowed, out=out)
    flat = image.reshape(frames, cells)
    if any(levels):
        work.run(mark_strong, bins, flat, beams, settings.start_bin, levels[0], maps)
    max_size = int(settings.max_size * (cells if settings.max_size < 1 else 1))
    spans = work.buffer("spans", np.int16, bins * ((beams + 1) // 2), 3)
    bounds = work.buffer("bounds", np.int32, cells // settings.min_size + 1)
    totals = work.buffer("totals", np.int64, 2)
    work.run(
        grow,
        1,
        *(image, flat, peaks, counts, settings.start_bin),
        *(levels, settings.gap, settings.min_size, min(max_size, cells)),
        work.buffer("seeds", np.int64, 2, peaks.shape[1] * beams),
        maps,
        work.buffer("queues", np.int32, 1 << (words * bins + 1).bit_length()),
        work.buffer("read", np.int64, words, 2),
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
            *(own.reshape(len(own), -1) for own in (enhanced, image)),
            *(spans, bounds, xp.asarray(offsets), edges, batch.ranges),
            work.buffer(
                "outline", np.int16, work.threads(features.LANES), 4, len(edges) + features.PACK
            ),
            *(rows, packed),
        )
    return rows, packed
