"""The features beyond the paper's ten, for segments that are already outlined."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fls_gpu import schema
from fls_gpu.backend import to_host
from fls_gpu.detection import stages
from fls_gpu.detection.detector import Detector, Frames
from fls_gpu.detection.segments import Segments
from fls_gpu.detection.stages import Batch
from fls_gpu.detection.workspace import Workspace
from fls_gpu.errors import SettingsError
from fls_gpu.kernels import features
from fls_gpu.kernels.extras import formulas, shape, surroundings, texture
from fls_gpu.kernels.jit import Array
from fls_gpu.spans import SpanLists


def describe(detector: Detector, frames: Frames, segments: Segments) -> dict[str, Array]:
    """Every column of `schema.EXTRA_FEATURES`. The segments must be in order of frame."""
    xp, columns = detector.device.xp, segments.columns
    start, step = detector.ranges(frames)[columns["frame"]].T
    bearing = np.radians(columns["bearing"])
    given = np.column_stack(
        [
            *(columns["range"], np.sin(bearing), np.cos(bearing), start, step),
            *(columns["mean_intensity"], formulas.deviation(columns), columns["pixel_count"]),
            *(columns["beam_min"], columns["beam_max"]),
        ]
    )
    known = [xp.asarray(own) for own in (segments.cells.spans, segments.cells.bounds, given)]
    layouts = shape.SUMS, texture.SUMS, surroundings.SUMS
    sums = [xp.empty((len(given), layout.itemsize // 8)) for layout in layouts]
    edges, directions = detector._edges, xp.asarray(shape.DIRECTIONS)

    def add_up(work: Workspace, batch: Batch, enhanced: Array, firsts: Array) -> None:
        for rows in sums:  # a batch that ran out of memory is done again
            rows[firsts[0] : firsts[-1]] = 0
        lanes, common = int(np.diff(firsts).max()), (xp.asarray(firsts), *known, enhanced)
        lists = xp.empty((work.frames, work.threads(lanes), 5, shape.CHUNK))
        work.run(shape.moments, lanes, *common, edges, directions, lists, sums[0])
        work.run(shape.layout, lanes, *common, edges, lists, sums[0])
        work.run(texture.texture, lanes, *common, batch.valid, sums[1])
        work.run(surroundings.surroundings, lanes, *common, batch.valid, sums[2])

    _each_batch(detector, frames, columns["frame"], add_up)
    inside, gradients, around = (
        np.asarray(to_host(rows)).reshape(-1).view(layout)
        for rows, layout in zip(sums, layouts, strict=True)
    )
    return (
        formulas.of_shape(inside, columns, step)
        | formulas.of_texture(gradients, columns)
        | formulas.of_surroundings(around, columns)
    )


def measure_cells(
    detector: Detector, frames: Frames, frame_numbers: ArrayLike, cells: SpanLists
) -> Segments:
    """The place and the ten features of given outlines, such as true masks. They may overlap.

    `frame_numbers` count within `frames`, in order. Spans are as `spans.from_mask` gives them.
    """
    xp, numbers = detector.device.xp, np.asarray(frame_numbers, np.int64)
    _check(frames, numbers, cells)
    rows = np.empty((len(cells), len(features.FIELDS)))

    def step(work: Workspace, batch: Batch, enhanced: Array, firsts: Array) -> None:
        totals = np.diff(np.column_stack([firsts, cells.bounds[firsts]]), axis=0)
        spans = np.zeros((len(totals), totals[:, 1].max(), 3), np.int16)
        bounds = np.zeros((len(totals), totals[:, 0].max() + 1), np.int32)
        for f, (count, length) in enumerate(totals):
            own = cells.bounds[firsts[f] : firsts[f + 1] + 1]
            spans[f, :length], bounds[f, : count + 1] = cells.spans[own[0] : own[-1]], own - own[0]
        regions = xp.asarray(spans), xp.asarray(bounds), xp.asarray(totals)
        found, _ = stages.measure(work, batch, enhanced, enhanced, detector._edges, *regions)
        rows[firsts[0] : firsts[-1]] = to_host(found)

    _each_batch(detector, frames, numbers, step)
    columns: dict[str, Any] = {"frame": numbers}
    for column in (*schema.PLACE, *schema.PAPER_FEATURES):
        columns[column.name] = rows[:, features.FIELDS.index(column.name)].astype(column.dtype)
    return Segments(columns, cells)


def _each_batch(
    detector: Detector,
    frames: Frames,
    numbers: Array,
    step: Callable[[Workspace, Batch, Array, Array], None],
) -> None:
    """Give `step` each batch that has segments, enhanced, and where each frame's segments start."""
    firsts, done = np.searchsorted(numbers, np.arange(len(frames.samples) + 1)), 0

    def enhanced(work: Workspace, batch: Batch) -> int:
        own = firsts[done : done + work.frames + 1]
        if own[-1] > own[0]:
            step(work, batch, stages.enhance(work, batch, detector._correction), own)
        return work.frames

    if len(numbers):
        for first, count in detector.batches(frames, enhanced):
            done = first + count


def _check(frames: Frames, numbers: Array, cells: SpanLists) -> None:
    """The kernels check no index, so an outline off the frame must not reach them."""
    count, bins, beams = frames.samples.shape
    if len(numbers) != len(cells) or (np.diff(numbers, prepend=0, append=count - 1) < 0).any():
        raise SettingsError(f"Give each outline a frame number from 0 to {count - 1}, in order.")
    bin_, first, stop = cells.spans.astype(np.int64).T
    on_frame = (bin_ >= 0) & (bin_ < bins) & (first >= 0) & (first < stop) & (stop <= beams)
    if not on_frame.all() or (np.diff(cells.bounds) < 1).any():
        raise SettingsError(
            f"An outline is empty or leaves the frame of {bins} bins x {beams} beams. Leave it out."
        )
    ordered = (bin_[1:] > bin_[:-1]) | ((bin_[1:] == bin_[:-1]) & (first[1:] > stop[:-1]))
    ordered[cells.bounds[1:-1] - 1] = True
    if not ordered.all():
        raise SettingsError("An outline's spans touch or are out of order. Use spans.from_mask.")
