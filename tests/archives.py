"""Small recordings and archives for tests."""

import subprocess
import sys

import numpy as np

import fls_gpu

POLAR = {"layout": "polar", "fov": 60, "max_range": 10}
FLS = [sys.executable, "-m", "fls_gpu.cli"]


def recording(frames, bins=60, beams=40, dtype=np.uint8, seed=0):
    """Noise, with a bright 6 x 5 block that moves one bin a frame."""
    samples = np.random.default_rng(seed).integers(20, 40, (frames, bins, beams))
    for number, frame in enumerate(samples):
        first = 8 + number % (bins - 20)
        frame[first : first + 6, 10:15] = 250
    return (samples * (np.iinfo(dtype).max // 255)).astype(dtype)


def ingested(folder, frames, name="a", archive=None, **options):
    """An archive of one `.npy` stack."""
    np.save(folder / f"{name}.npy", frames)
    archive = archive or folder / name
    fls_gpu.ingest(folder / f"{name}.npy", archive, **POLAR | options)
    return archive


def all_frames(archive):
    opened = fls_gpu.open_archive(archive)
    return opened.read(opened.index())


def fls(*arguments, **options):
    return subprocess.run([*FLS, *map(str, arguments)], capture_output=True, text=True, **options)
