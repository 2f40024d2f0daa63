"""Frames of one sonar setting into segments, in batches that suit the device."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from fls_gpu import schema
from fls_gpu.backend import Device, to_host
from fls_gpu.config import Config
from fls_gpu.detection import stages
from fls_gpu.detection.correction import Correction
from fls_gpu.detection.segments import Segments
from fls_gpu.detection.stages import Batch
from fls_gpu.detection.workspace import BYTES_PER_CELL, Workspace
from fls_gpu.errors import DeviceError
from fls_gpu.geometry import MAX_BEAMS, MAX_BINS, Geometry
from fls_gpu.kernels import features, noise
from fls_gpu.kernels.edges import edge_table
from fls_gpu.kernels.jit import Array
from fls_gpu.spans import SpanLists

T = TypeVar("T")
CPU_BATCH_CELLS = 1 << 20  # about what the processor's cache holds
MAX_GPU_BATCH = 4096
COLUMNS = schema.names((*schema.PLACE, *schema.PAPER_FEATURES, schema.SCORE))

_thread = threading.local()


@dataclass(frozen=True)
class Frames:
    """Samples `[frame, bin, beam]` on either device, with what differs from frame to frame.

    `valid` is `[frame, 2, beam]`, as from `valid_bins`; `ranges` is `[frame, (start, step)]`.
    """

    samples: Any
    valid: Array | None = None
    ranges: Array | None = None


_edges_of = lru_cache(8)(lambda geometry: edge_table(geometry.bearing_edges))


@dataclass(frozen=True, eq=False)
class Detector:
    """Any number of threads may share one. `share` is the part of a GPU's memory each may use."""

    geometry: Geometry
    config: Config
    device: Device
    correction: Correction | None = None
    scale: schema.Scale = "unknown"
    share: float = 0.5
    timings: dict[str, float] | None = None

    def detect(self, frames: Frames) -> Segments:
        """The segments, in order of frame and then of their first cells."""
        none = 0, (np.empty((0, len(features.FIELDS))), np.empty((0, 3), np.int16))
        firsts, found = zip(none, *self.batches(frames, self._segment), strict=True)
        rows, packed = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
        counts, spans = np.array([(len(own), len(cells)) for own, cells in found]).T
        starts = spans.cumsum() - spans
        rows[:, :3] += np.array([firsts, starts, starts]).T.repeat(counts, 0)
        if self.config.segment.peak_height == "auto":
            rows[:, -1] /= noise.PER_SIGMA
        kept = np.flatnonzero(rows[:, -1] >= self.config.segment.min_score)
        first_cells = (rows[:, 0] * MAX_BINS + rows[:, 4]) * MAX_BEAMS + rows[:, 3]
        fields = rows[kept[first_cells[kept].argsort()]].T.copy()
        columns = {
            name: values.astype(schema.COLUMNS[name].dtype, copy=False)
            for name, values in zip(features.FIELDS, fields, strict=True)
            if name in schema.COLUMNS
        }
        return Segments(columns, SpanLists(packed, *fields[1:3].astype(np.int64)))

    def describe(self, frames: Frames, segments: Segments) -> Segments:
        """The segments with the extra features, whose kernels are loaded only now."""
        from fls_gpu.detection.extras import describe

        return replace(segments, columns=segments.columns | describe(self, frames, segments))

    def enhance(self, frames: Frames) -> Array:
        """The corrected samples, on the host."""
        out = np.empty(frames.samples.shape, frames.samples.dtype)
        step = partial(stages.enhance, correction=self._correction)
        for first, images in self.batches(frames, step):
            out[first : first + len(images)] = to_host(images)
        return out

    def batches(
        self, frames: Frames, step: Callable[[Workspace, Batch], T]
    ) -> Iterator[tuple[int, T]]:
        """Each batch's first frame and what `step` makes of it. Lack of memory halves the batch."""
        work, size, first = self._workspace(), self._batch_size(), 0
        while first < len(frames.samples):
            work.timings = self.timings
            work.frames = size = min(size, len(frames.samples) - first)
            try:
                result = step(work, self._upload(frames, slice(first, first + size)))
            except MemoryError:
                if size == 1:
                    raise DeviceError(
                        "There is not enough memory for one frame. Free some, or use --device cpu."
                    ) from None
                size //= 2
            else:
                yield first, result
                first += size
                continue
            work.release()  # only here has the error let go of the batch's arrays

    def ranges(self, frames: Frames, part: slice = slice(None)) -> Array:
        """The start and the step of some frames' ranges."""
        ranges = np.empty((len(frames.samples[part]), 2))
        uniform = self.geometry.range_start, self.geometry.range_step
        ranges[:] = uniform if frames.ranges is None else frames.ranges[part]
        return ranges

    def _segment(self, work: Workspace, batch: Batch) -> tuple[Array, Array]:
        settings = self.config.segment
        enhanced = stages.enhance(work, batch, self._correction)
        image = stages.detection_image(work, batch, enhanced, settings)
        allowed = self._allowed(batch) if settings.exclude else None
        regions = stages.grow_regions(work, batch, image, allowed, settings)
        rows, packed = stages.measure(work, batch, enhanced, image, self._edges, *regions)
        return to_host(rows), to_host(packed)

    def _upload(self, frames: Frames, part: slice) -> Batch:
        xp, geometry = self.device.xp, self.geometry
        samples = xp.ascontiguousarray(xp.asarray(frames.samples[part]))
        valid = np.empty((len(samples), 2, geometry.beams), np.int32)
        valid[:] = [[0], [geometry.bins]] if frames.valid is None else frames.valid[part]
        ranges = self.ranges(frames, part)
        padded = frames.valid is not None and (valid[:, 1] - valid[:, 0]).min() < geometry.bins
        return Batch(
            samples, xp.asarray(valid), xp.asarray(ranges), bool(padded), self.scale == "linear"
        )

    def _allowed(self, batch: Batch) -> Any:
        xp, start, step = self.device.xp, batch.ranges[:, :1], batch.ranges[:, 1:]
        ranges = (start + step * (xp.arange(self.geometry.bins) + 0.5))[:, :, None]
        bearings, allowed = xp.asarray(self.geometry.bearings), True
        for zone in self.config.segment.exclude:
            out_of_range = (ranges < zone.min_range) | (ranges > zone.max_range)
            allowed &= out_of_range | (
                (bearings < zone.min_bearing) | (bearings > zone.max_bearing)
            )
        return allowed

    def _batch_size(self) -> int:
        cells = self.geometry.bins * self.geometry.beams
        if self.device.kind == "cpu":
            return max(1, CPU_BATCH_CELLS // cells)
        xp = self.device.xp
        free = xp.cuda.runtime.memGetInfo()[0] + xp.get_default_memory_pool().free_bytes()
        return int(np.clip(free * self.share // (cells * BYTES_PER_CELL), 1, MAX_GPU_BATCH))

    def _workspace(self) -> Workspace:
        """On the CPU a thread keeps its buffers, since fresh pages cost as much as the work."""
        if self.device.kind == "cuda":  # CuPy's pool keeps them
            return Workspace(self.device)
        if not hasattr(_thread, "work"):
            _thread.work = Workspace(self.device)
        work: Workspace = _thread.work
        return work

    @cached_property
    def _edges(self) -> Any:
        return self._resident(_edges_of(self.geometry))

    @cached_property
    def _correction(self) -> Correction | None:
        if self.correction is None:
            return None
        return replace(self.correction, table=self._resident(self.correction.table))

    def _resident(self, table: Array) -> Any:
        """A table on the device, whole before other threads' streams read it."""
        uploaded = self.device.xp.asarray(table)
        self.device.synchronise()
        return uploaded
