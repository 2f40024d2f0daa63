"""What a released version stored must open, whole, in every later one."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fls_gpu
from fls_gpu.classifiers import load_model
from tests.archives import all_frames, ingested, recording


@pytest.fixture
def stored(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "fixtures/format-1.zip") as bundle:
        bundle.extractall(tmp_path)
    return tmp_path


def test_a_version_1_archive_opens_whole(stored):
    frames, archive = np.load(stored / "frames.npy"), stored / "archive"
    assert fls_gpu.verify(archive) == 12
    assert np.array_equal(all_frames(archive), frames)
    tree = xr.open_datatree(archive / "frames.zarr", engine="zarr")
    assert np.array_equal(tree["group0/intensity"], frames)
    expected = pd.read_parquet(stored / "segments.parquet")
    assert expected[["class", "label", "track_id"]].notna().any().all()
    pd.testing.assert_frame_equal(fls_gpu.read_segments(archive)[expected.columns], expected)
    assert fls_gpu.info(archive)["labels"] == json.loads((stored / "labels.json").read_text())


def test_a_version_1_archive_takes_new_frames_and_runs(stored):
    ingested(stored, recording(2), "more", stored / "archive")
    (run,) = fls_gpu.run(stored / "archive")
    assert run.frames == 14


def test_a_version_1_model_gives_the_same_classes(stored):
    expected = pd.read_parquet(stored / "segments.parquet")
    table = load_model(stored / "model").predict(expected, "cpu")
    assert table["class"].tolist() == expected["class"].tolist()
    assert table["confidence"].tolist() == pytest.approx(expected["confidence"].tolist(), abs=1e-3)
