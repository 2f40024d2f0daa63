"""One beam as the peak scan sees it (Figure 4 of the segment paper)."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from fls_gpu.backend import choose_device
from fls_gpu.detection import stages
from fls_gpu.detection.workspace import Workspace
from fls_gpu.errors import SettingsError
from fls_gpu.kernels.noise import PER_SIGMA
from fls_gpu.labelling.frames import index_row
from fls_gpu.pipeline.parts import batches
from fls_gpu.store.runs import Run


def beam_profile(run: Run, number: int, beam: int) -> dict[str, Any]:
    """For each bin the enhanced `samples`, the `trace` that is scanned, its `mean` and `threshold`.

    With an automatic height, the trace is in deviations of the noise above the background, and
    regions grow down to `grow`. `peaks` are the kernel's own: (first bin, stop bin, seed).
    """
    row, settings = index_row(run, number), run.config.segment
    geometry = run.archive.geometry(row.iloc[0])
    if not 0 <= beam < geometry.beams:
        raise SettingsError(f"There is no beam {beam}: the frame has 0 to {geometry.beams - 1}.")
    detector, frames, _ = next(batches(run, row, choose_device("cpu")))

    def step(work: Workspace, batch: stages.Batch) -> tuple[Any, Any, Any]:
        with_noise = settings.model_copy(update={"grow_sigma": 0})  # or fainter cells are skipped
        image = stages.detection_image(work, batch, batch.frames, with_noise)
        peaks, counts = stages.find_peaks(work, batch, image, settings)
        found = peaks[0, : counts[0, beam], beam, :3].tolist()
        return image[0, : geometry.bins, beam].astype(float), found, batch.valid[0, :, beam]

    enhanced = replace(frames, samples=detector.enhance(frames))
    samples = enhanced.samples[0, : geometry.bins, beam].tolist()
    _, (trace, peaks, (first, stop)) = next(detector.batches(enhanced, step))
    mean, first = np.full(len(trace), np.nan), max(first, settings.start_bin)
    if automatic := settings.peak_height == "auto":
        trace, mean[first:stop] = trace / PER_SIGMA, 0
        height = stages.counts_of(settings.seed_sigma) / PER_SIGMA
    else:
        height = float(settings.peak_height)
        window = deque[float](maxlen=settings.window_for(frames.samples.shape[1]))
        in_peak = {bin_ for start, end, _ in peaks for bin_ in range(start, end)}
        for bin_ in range(first, stop):
            mean[bin_] = sum(window) / len(window) if window else np.nan
            if bin_ not in in_peak:
                window.append(trace[bin_])
    return {
        "bearing": float(geometry.bearings[beam]),
        "ranges": [geometry.range_start, geometry.max_range],
        "unit": geometry.unit,
        "samples": samples,
        "trace": trace.tolist(),
        "mean": [None if np.isnan(level) else level for level in mean.tolist()],
        "threshold": [None if np.isnan(level) else level + height for level in mean.tolist()],
        "grow": stages.counts_of(settings.grow_sigma) / PER_SIGMA if automatic else None,
        "peaks": peaks,
    }
