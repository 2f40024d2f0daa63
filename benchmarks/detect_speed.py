"""`fls_gpu.detect` against the OpenCV baseline on one core, or against the CuPy one on a GPU.

python -m benchmarks.detect_speed [--device cuda]

The frames are Aracati's at 896 x 900 if FLS_TEST_DATA is set, and simulated ones otherwise. The
contestants take turns, and each figure is the median of its rounds.
"""

import argparse
import time

import numpy as np

import fls_gpu
from benchmarks import baselines
from benchmarks.archives import harbour_frames
from benchmarks.harness import race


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
