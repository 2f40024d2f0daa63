import shutil

import numpy as np
import pandas as pd
import pytest

import fls_gpu

FRAMES = 270  # more than one part


@pytest.fixture(scope="package")
def recorded(tmp_path_factory):
    """A post 15 m ahead, and a fish that swims from left to right at 8 m."""
    folder = tmp_path_factory.mktemp("tracking")
    samples = np.random.default_rng(0).normal(30, 3, (FRAMES, 100, 90)).astype(np.uint8)
    samples[:, 72:78, 42:48] = 220
    for frame in range(FRAMES):
        samples[frame, 37:43, 5 + frame // 4 : 13 + frame // 4] = 220
    np.save(folder / "20240501_100000.npy", samples)
    options = {"layout": "polar", "fov": 60, "max_range": 20, "fps": 10}
    fls_gpu.ingest(folder / "20240501_100000.npy", folder / "archive", **options)
    fls_gpu.run(folder / "archive", device="cpu")
    return folder / "archive"


@pytest.fixture
def archive(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "archive")


@pytest.fixture
def write_log(tmp_path):
    """A sonar on the equator that faces east, between two times in seconds from the first frame."""

    def write(first=-1, last=30, longitude=10.0):
        time = pd.Timestamp("2024-05-01 10:00") + pd.to_timedelta(range(first, last + 1), "s")
        table = pd.DataFrame({"time": time, "lat": 0.0, "lon": longitude, "heading": 90})
        table.to_csv(tmp_path / "log.csv", index=False)
        return tmp_path / "log.csv"

    return write
