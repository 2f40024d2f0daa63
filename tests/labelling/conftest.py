import shutil

import numpy as np
import pandas as pd
import pytest

import fls_gpu
from fls_gpu.labelling.session import Session
from fls_gpu.store.runs import part_of

FRAMES = 260  # two parts
SETTINGS = {"enhance.method": "none", "segment.peak_height": 80, "segment.min_size": 4}


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Every frame has a small dot, then a long bar."""
    folder, random = tmp_path_factory.mktemp("labelling"), np.random.default_rng(0)
    frames = random.integers(10, 30, (FRAMES, 96, 48), np.uint8)
    for frame in frames:
        beam, size = random.integers(4, 20), random.integers(3, 5)
        frame[30 : 30 + size, beam : beam + 3] = random.integers(150, 180)
        frame[60:65, beam : beam + 5 * size] = random.integers(210, 250)
    np.save(folder / "frames.npy", frames)
    fls_gpu.ingest(folder / "frames.npy", folder / "shapes", layout="polar", fov=40, max_range=9.6)
    fls_gpu.run(folder / "shapes", "paper", SETTINGS)
    return folder / "shapes"


@pytest.fixture
def archive(original, tmp_path):
    return shutil.copytree(original, tmp_path / "shapes")


@pytest.fixture
def run(archive):
    return fls_gpu.open_run(archive)


@pytest.fixture
def tracked(run):
    """Each shape's track lasts 10 frames, so one crosses from part to part."""
    for part in run.parts:
        ids = run.segments(part)["segment_id"]
        run.write("tracks/t", part, pd.DataFrame({"track_id": ids // 10**7 * 2 + ids % 2}))
    assert part_of(250) != part_of(259)
    return run.updated(tracks={"key": "t"})


@pytest.fixture
def session(run):
    return Session(run)


@pytest.fixture
def taught(session):
    """Frames 0 to 9 are labelled, and learned."""
    for rank, name in enumerate(("dot", "bar")):
        session.create_class(name)
        session.label(session.catalogue.rows(np.arange(10) * 10**6 + rank), name)
    session.retrain()
    return session
