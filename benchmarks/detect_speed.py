"""`fls_gpu.detect` against the OpenCV baseline on one core, or against the CuPy one on a GPU.

python -m benchmarks.detect_speed [--device cuda]

The frames are Aracati's at 896 x 900 if FLS_TEST_DATA is set, and simulated ones otherwise. The
contestants take turns, and each figure is the median of its rounds.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import fls_gpu
from benchmarks import baselines
from fls_gpu.simulation import Mission, render_frame


def harbour_frames():
    """15 frames of 896 x 900, and their geometry."""
    if "FLS_TEST_DATA" not in os.environ:
        print("Simulated frames, since FLS_TEST_DATA is not set.")
        mission = Mission(300, seed=100)
        frames = [render_frame(mission, n)[0].samples for n in range(0, 300, 20)]
        return np.stack(frames), mission.geometry
    with tempfile.TemporaryDirectory() as folder:
        source = Path(os.environ["FLS_TEST_DATA"], "aracati2017")
        fls_gpu.ingest(source, folder, layout="fan", fov=130, max_range=50, bins=896, beams=900)
        archive = fls_gpu.open_archive(folder)
        return archive.read(archive.index()), archive.groups[0].geometry


def race(contestants, rounds, clock=time.process_time):
    """Each contestant's median seconds, after a round to warm up."""
    seconds = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, work in contestants.items():
            start = clock()
            work()
            seconds[name].append(clock() - start)
    return {name: float(np.median(times[1:])) for name, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    frames, geometry = harbour_frames()
    pattern = fls_gpu.compute_pattern(frames)
    offsets = np.rint(pattern.mean() - pattern).astype(np.int16)
    if device == "cpu":
        import cv2

        cv2.setNumThreads(1)
        cases = {
            "no correction": (None, lambda: [baselines.opencv(frame) for frame in frames]),
            "with a pattern": (pattern, lambda: [baselines.opencv(f, offsets) for f in frames]),
        }
    else:
        import cupy
        from cupyx.scipy import ndimage

        frames = cupy.tile(cupy.asarray(frames), (128, 1, 1))
        batches = cupy.split(frames, 16)
        cases = {
            "on the device": (
                None,
                lambda: [baselines.cupy(b, cupy, ndimage).get() for b in batches],
            )
        }
    for case, (own, baseline) in cases.items():
        contestants = {"baseline": baseline}
        for preset in ("paper", "default"):
            config = fls_gpu.load_config(preset)
            contestants[preset] = lambda config=config, own=own: fls_gpu.detect(
                frames, geometry, config, pattern=own, device=device
            )
        seconds = race(contestants, *((30,) if device == "cpu" else (3, time.perf_counter)))
        for name, own_seconds in seconds.items():
            each, ratio = own_seconds / len(frames), seconds["baseline"] / own_seconds
            print(f"{case:15} {name:9} {each * 1e3:.3f} ms, {1 / each:,.0f} frames/s, {ratio:.1f}x")


if __name__ == "__main__":
    main()
