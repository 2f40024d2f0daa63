import json
import time

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fls_gpu
from fls_gpu import FlsError
from fls_gpu.store.files import Files
from fls_gpu.store.lock import locked
from tests.archives import POLAR, ingested, recording

s3fs = pytest.importorskip("s3fs")


@pytest.fixture(scope="module")
def bucket():
    """A bucket on an S3 server on loopback. Given keys, the client looks nowhere else."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        fsspec.filesystem("s3").mkdir("sonar")
        yield "s3://sonar"
    server.stop()


def test_an_archive_on_s3_gives_the_same_results(bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    frames, remote = recording(300), f"{bucket}/missions/a"
    fls_gpu.run(ingested(tmp_path, frames))
    fls_gpu.ingest(tmp_path / "a.npy", remote, **POLAR)
    fls_gpu.run(remote, workers=2)
    tables = (fls_gpu.read_segments(archive) for archive in (remote, tmp_path / "a"))
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    assert fls_gpu.ingest(tmp_path / "a.npy", remote, **POLAR).added == 0
    assert fls_gpu.verify(remote) == 300
    tree = xr.open_datatree(f"{remote}/frames.zarr", engine="zarr")
    assert np.array_equal(tree["group0/intensity"][299], frames[299])
    # Its Zarr array can in turn be another archive's, in place.
    fls_gpu.ingest(f"{remote}/frames.zarr/group0/intensity", tmp_path / "linked", **POLAR)
    assert np.array_equal(fls_gpu.open_archive(tmp_path / "linked").frame(70).samples, frames[70])
    Files.at(remote).remove("frames.zarr/group0/intensity/c.4.0.0")
    with pytest.raises(FlsError, match="Frames 256-299"):
        fls_gpu.run(remote, "paper")


def test_a_lease_refuses_a_second_writer_until_it_expires(bucket):
    files = Files.at(f"{bucket}/leased")
    with locked(files), pytest.raises(FlsError, match="Another command"), locked(files):
        pass
    lease = {"host": "elsewhere", "pid": 1, "until": time.time() + 100}
    files.write(".lock/2", json.dumps(lease).encode())
    with pytest.raises(FlsError, match="from elsewhere"), locked(files):
        pass
    files.write(".lock/2", json.dumps(lease | {"until": time.time()}).encode())
    with locked(files):
        assert files.names(".lock") == ["1", "2", "3"]


def test_of_two_writers_that_start_together_one_is_refused(bucket, monkeypatch):
    files = Files.at(f"{bucket}/raced")
    with locked(files):
        monkeypatch.setattr(Files, "names", lambda *_: [])  # it looked before the first one wrote
        with pytest.raises(FlsError, match="Another command"), locked(files):
            pass
