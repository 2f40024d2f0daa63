"""The features beyond the paper's ten, for segments that are already outlined."""

import numpy as np

from fls_gpu.backend import to_host
from fls_gpu.detection import stages
from fls_gpu.detection.detector import Detector, Frames, Segments
from fls_gpu.detection.stages import Batch
from fls_gpu.detection.workspace import Workspace
from fls_gpu.kernels.extras.inside import inside
from fls_gpu.kernels.jit import Array


def describe(detector: Detector, frames: Frames, segments: Segments) -> dict[str, Array]:
    """Every column of `schema.EXTRA_FEATURES`. The segments must be in order of frame."""
    xp, columns = detector.device.xp, segments.columns
    firsts = np.searchsorted(columns["frame"], np.arange(len(frames.samples) + 1))
    spans, bounds = xp.asarray(segments.cells.spans), xp.asarray(segments.cells.bounds)
    rows, done = xp.zeros((len(segments.cells), 3)), 0

    def step(work: Workspace, batch: Batch) -> int:
        own = firsts[done : done + work.frames + 1]
        if lanes := int(np.diff(own).max()):
            images = stages.enhance(work, batch, detector._correction)
            grid = batch.valid, batch.ranges, detector._edges
            work.run(inside, lanes, images, *grid, spans, bounds, xp.asarray(own), rows)
        return work.frames

    for first, count in detector.batches(frames, step):
        done = first + count
    brightest, behind, samples = to_host(rows).T
    return {
        "depth": (columns["bin_max"] - columns["bin_min"] + 1)
        * (
            detector.geometry.range_step
            if frames.ranges is None
            else frames.ranges[columns["frame"], 1]
        ),
        "max_intensity": brightest,
        "behind_intensity": behind / np.maximum(samples, 1),
    }
