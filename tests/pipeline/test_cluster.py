import os
import signal
import socket
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import fls_gpu
from fls_gpu import FlsError, read_segments, run
from fls_gpu.pipeline.cluster import Cluster
from fls_gpu.pipeline.scheduler import connect
from fls_gpu.store.runs import Run
from tests.archives import POLAR, all_frames, ingested, recording


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        yield own


def test_a_cluster_gives_the_same_table_without_frames_passing_the_scheduler(tmp_path, client):
    def received(dask_scheduler):
        return sum(key for key in dask_scheduler.extensions["sizes"])

    def watch(dask_scheduler):
        from distributed.comm import tcp

        sizes = dask_scheduler.extensions["sizes"] = []
        original = tcp.read_bytes_rw

        async def counted(stream, n):
            sizes.append(n)
            return await original(stream, n)

        tcp.read_bytes_rw = counted
        return lambda: setattr(tcp, "read_bytes_rw", original)

    frames = recording(1200, 300, 200)
    run(ingested(tmp_path, frames, "alone"))
    address = client.scheduler.address
    restore = watch(client.cluster.scheduler)  # the scheduler and the client are in this process
    try:
        fls_gpu.ingest(tmp_path / "alone.npy", tmp_path / "shared", scheduler=address, **POLAR)
        run(tmp_path / "shared", scheduler=client)
    finally:
        restore()
    assert 0 < received(client.cluster.scheduler) < frames.nbytes / 10
    assert np.array_equal(all_frames(tmp_path / "shared"), frames)
    tables = (read_segments(tmp_path / name) for name in ("alone", "shared"))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_cluster_classifies_like_one_machine(tmp_path, client):
    for name in "ab":
        fls_gpu.simulate(tmp_path / name, 20, bins=128, beams=96, fps=0.2)
    model = fls_gpu.train(tmp_path / "a", method="knn", features="paper")
    fls_gpu.classify(tmp_path / "a", model)
    run(tmp_path / "b", scheduler=client)
    fls_gpu.classify(tmp_path / "b", model, scheduler=client)
    ours, theirs = (read_segments(tmp_path / name) for name in "ab")
    assert ours["class"].nunique() > 2
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_a_killed_worker_loses_nothing(tmp_path, client):
    def die_once_between_a_parts_two_files(marker):
        write = Run.write

        def fatal(run, folder, part, table):
            if (folder, part) == ("segments", 512) and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            write(run, folder, part, table)

        Run.write = fatal

    archive = ingested(tmp_path, recording(1500))
    run(archive, name="alone")
    client.run(die_once_between_a_parts_two_files, tmp_path / "died")
    run(archive, name="shared", scheduler=client)
    assert (tmp_path / "died").exists()
    tables = (read_segments(archive, name) for name in ("alone", "shared"))
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    client.wait_for_workers(2)


def test_a_worker_of_another_version_is_named(tmp_path, client):
    def set_version(version):
        sys.modules["fls_gpu"].__version__ = version

    archive, worker = ingested(tmp_path, recording(2)), min(client.nthreads())
    client.run(lambda: __import__("fls_gpu") and None)
    client.run(set_version, "0.0.1", workers=[worker])
    try:
        with pytest.raises(FlsError, match=f"Worker {worker}: has fls-gpu 0.0.1"):
            run(archive, scheduler=client)
    finally:
        client.run(set_version, fls_gpu.__version__)
    assert not (archive / "runs").exists()


def test_a_worker_that_cannot_see_the_archive_is_named(tmp_path, client):
    def hide(folder):
        from fls_gpu.store.files import Files

        path = Files.path
        Files.path = lambda files, name: path(files, name).replace(folder, folder + "-unmounted")

    archive, worker = ingested(tmp_path, recording(2)), max(client.nthreads())
    client.run(hide, str(tmp_path), workers=[worker])
    with pytest.raises(FlsError, match=f"^Worker {worker}: cannot read and write"):
        run(archive, scheduler=client)


def test_a_worker_without_a_gpu_is_named_only_if_one_is_demanded(tmp_path, client):
    if fls_gpu.backend.cuda_fault() is None:
        pytest.skip("this machine has a GPU")
    with pytest.raises(FlsError, match=r"Worker tcp:.*CuPy"):
        run(ingested(tmp_path, recording(2)), scheduler=client, device="cuda")


def test_a_cluster_that_we_start_listens_on_loopback_only():
    with connect(workers=1) as cluster:
        assert isinstance(cluster, Cluster)
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [one for process in processes for one in process.net_connections()]
        assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_an_address_with_no_scheduler_gets_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr("fls_gpu.pipeline.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(FlsError, match="No Dask scheduler answers"):
            run(ingested(tmp_path, recording(2)), scheduler=f"127.0.0.1:{ours.getsockname()[1]}")
