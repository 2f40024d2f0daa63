"""The time of hostile frames as a multiple of an ordinary frame's, on one core.

python -m benchmarks.hostile

Each frame is timed over a grid of `gap` and `max_size`, against ordinary frames with the preset's
own settings, and the worst case is printed.
"""

from itertools import product

import numpy as np

import fls_gpu
from benchmarks.archives import harbour_frames
from benchmarks.harness import race

LOW = {
    "paper": {"segment.peak_height": 5},
    "default": {"segment.seed_sigma": 0.5, "segment.grow_sigma": 0.5},
}


def main():
    ordinary, geometry = harbour_frames()
    b, j = np.mgrid[: geometry.bins, : geometry.beams]
    hostile = {
        "saturated": np.full(b.shape, 255),
        "checkerboard": (b + j) % 2 * 255,
        "noise": np.random.default_rng(0).integers(0, 256, b.shape),
        "ramp": (b + j) * 255 // (b + j).max(),
    }

    def seconds(frames, config):
        work = {"": lambda: fls_gpu.detect(frames, geometry, config, device="cpu")}
        return race(work, 3)[""] / len(frames)

    for preset, (name, frame) in product(LOW, hostile.items()):
        usual = seconds(ordinary, fls_gpu.load_config(preset))
        frames, ratios = np.stack([frame.astype(np.uint8)] * 4), {}
        for gap, max_size in product((0, 1, 4, 15), (20, 1000, 80_000, 10**6)):
            overrides = {"segment.gap": gap, "segment.max_size": max_size}
            overrides |= LOW[preset] if name in ("noise", "ramp") else {}
            ratios[gap, max_size] = seconds(frames, fls_gpu.load_config(preset, overrides)) / usual
        gap, max_size = max(ratios, key=ratios.get)
        print(
            f"{preset:8} {name:13} worst {ratios[gap, max_size]:5.1f}x (gap {gap}, max_size "
            f"{max_size}); at gap 4 and max_size 80,000: {ratios[4, 80_000]:5.1f}x"
        )


if __name__ == "__main__":
    main()
