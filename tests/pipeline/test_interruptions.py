"""FLS_KILLS sets how many seeded kills each command gets."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fls_gpu
from fls_gpu import FlsError
from tests.archives import FLS, POLAR, all_frames, fls, ingested, recording

KILLS = int(os.environ.get("FLS_KILLS", "2"))
OPTIONS = ["--layout", "polar", "--fov", "60", "--max-range", "10"]
# The command line, committing as often as it can so that a kill finds something to resume.
EAGER = [
    FLS[0],
    "-c",
    "from fls_gpu.pipeline import append; append.COMMIT_SECONDS = 0; append.TASK_BYTES = 1\n"
    "append.WAVE_BYTES_PER_THREAD = 1 << 20; from fls_gpu.readers import part\n"
    "part.MAX_FRAMES = 50; from fls_gpu.cli.main import main; main()",
]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("whole"), recording(2000, 120, 100)
    fls_gpu.run(ingested(folder, frames))
    return folder / "a.npy", frames, fls_gpu.read_segments(folder / "a")


def interrupt(arguments, folder, pattern, count, delay, signal_number):
    """Signal the command `delay` seconds after it has made `count` files."""
    process = subprocess.Popen([*EAGER, *map(str, arguments)], stderr=subprocess.PIPE, text=True)
    while process.poll() is None and len(list(folder.glob(pattern))) < count:
        time.sleep(0.002)
    time.sleep(delay)
    process.send_signal(signal_number)
    return process.communicate()[1], process.returncode


def assert_resumes(whole, archive):
    source, frames, table = whole
    fls_gpu.ingest(source, archive, **POLAR)
    fls_gpu.run(archive)
    assert np.array_equal(all_frames(archive), frames)
    tree = xr.open_datatree(archive / "frames.zarr", engine="zarr")
    assert np.array_equal(tree["group0/intensity"][::97], frames[::97])
    pd.testing.assert_frame_equal(fls_gpu.read_segments(archive), table, check_exact=True)
    assert fls_gpu.verify(archive) == len(frames)
    assert not list(archive.rglob("*.partial"))


@pytest.mark.parametrize("seed", [*range(KILLS), "ctrl-c"])
@pytest.mark.parametrize("command", ["ingest", "run"])
def test_nothing_is_lost_or_doubled(whole, tmp_path, command, seed):
    rng, archive = np.random.default_rng(0 if seed == "ctrl-c" else seed + 1), tmp_path / "a"
    sent = signal.SIGINT if seed == "ctrl-c" else signal.SIGKILL
    if command == "ingest":
        plan = (
            ["ingest", whole[0], "-o", archive, *OPTIONS],
            archive,
            "sums/*/*",
            rng.integers(1, 33),
        )
    else:
        fls_gpu.ingest(whole[0], archive, **POLAR)
        plan = ["run", archive], archive, "runs/*/**/*.*", rng.integers(1, 14)
    if seed == "ctrl-c":  # early, since one that lands in Python's own exit proves nothing
        plan = *plan[:3], 3
    errors, status = interrupt(*plan, rng.uniform(0, 0.01), sent)
    assert status != 0
    assert "Traceback" not in errors
    try:
        table = fls_gpu.read_segments(archive)
    except FlsError as error:
        assert "has not finished" in str(error) or "has no run" in str(error)
    else:  # the signal came just after the last write
        assert len(table) == len(whole[2])
    assert_resumes(whole, archive)


def test_a_full_disk_gets_a_message_and_loses_nothing(whole, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    for arguments in (
        ["ingest", whole[0], "-o", tmp_path / "a", *OPTIONS],
        ["run", tmp_path / "a"],
    ):
        done = fls(*arguments, preexec_fn=limit)
        assert done.returncode == 1
        assert "Free some space" in done.stderr
        assert "Traceback" not in done.stderr
        fls_gpu.ingest(whole[0], tmp_path / "a", **POLAR)
    assert_resumes(whole, tmp_path / "a")
