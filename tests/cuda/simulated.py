"""Run by test_without_a_device.py, in a process that has the CUDA simulator switched on."""

import numpy as np
import pytest

import fls_gpu
from fls_gpu.detection import arrays, workspace
from fls_gpu.errors import DeviceError
from tests.cuda import cases, fake_cupy

cupy = fake_cupy.install()
SHAPE = (3, 24, 14)


@pytest.mark.parametrize("seed", range(24))
def test_paper_equals_the_reference(seed):
    cases.paper_equals_the_reference(seed, *((5, 140) if seed < 4 else (20, 12)))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("variant", cases.VARIANTS)
def test_devices_agree(variant, dtype):
    cases.devices_agree(variant, dtype, SHAPE)


def test_archive_runs_agree(tmp_path):
    cases.archive_runs_agree(tmp_path, SHAPE)


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, run = [], workspace.Workspace.run
    monkeypatch.setattr(
        workspace.Workspace,
        "run",
        lambda work, *rest: (work.xp is cupy and sizes.append(work.frames), run(work, *rest)),
    )
    return sizes


def test_batches_are_sized_from_free_memory(monkeypatch, batch_sizes):
    monkeypatch.setattr(cupy, "free", 6 * 2.5 * 24 * 14 * workspace.BYTES_PER_CELL)
    cases.devices_agree("paper", np.uint8, (5, 24, 14))
    assert set(batch_sizes) == {2, 1}


def test_uploads_on_several_streams_keep_frame_order(monkeypatch, batch_sizes):
    monkeypatch.setattr(arrays, "UPLOAD_BYTES", 1)
    monkeypatch.setattr(arrays, "UPLOAD_STREAMS", 1)  # the simulator runs one kernel at a time
    cases.devices_agree("paper", np.uint8, SHAPE)
    assert set(batch_sizes) == {1}


def limit_memory(monkeypatch, frames):
    def empty(shape, dtype=float, allocate=cupy.empty):
        if len(shape) == 4 and shape[0] > frames:
            raise MemoryError
        return allocate(shape, dtype)

    monkeypatch.setattr(cupy, "empty", empty)


def test_running_out_of_memory_shrinks_the_batch(monkeypatch, batch_sizes):
    limit_memory(monkeypatch, 2)
    cases.devices_agree("paper", np.uint8, (5, 24, 14))
    assert sorted(set(batch_sizes)) == [1, 2, 5]


def test_no_memory_for_one_frame_is_an_error(monkeypatch):
    limit_memory(monkeypatch, 0)
    with pytest.raises(DeviceError, match="not enough memory"):
        cases.devices_agree("paper", np.uint8, SHAPE)


def test_the_fullest_frame_is_not_cut_short():
    image = np.zeros((12, 11), np.uint8)
    image[1::2, ::2] = 200
    config = fls_gpu.load_config("paper", {"segment.gap": 0, "segment.min_size": 1})
    assert (
        len(fls_gpu.detect(image, fls_gpu.Geometry.uniform(12, 11, 30), config, device="cuda"))
        == 36
    )


def test_bench_compares_the_devices(tmp_path, monkeypatch):
    from fls_gpu.benchmarking.present import to_text
    from tests.archives import ingested, recording

    monkeypatch.setattr(cupy, "asarray", lambda array: np.asarray(array).view(fake_cupy.Resident))
    archive = ingested(tmp_path, recording(12, 40, 16)[::6])
    config = fls_gpu.load_config("paper", {"segment.peak_height": 60})
    report = fls_gpu.bench(archive, config=config, chart=tmp_path / "bench.png")
    assert (report["agree"], report["segments_per_frame"]) == (True, 1)
    assert all(words in to_text(report) for words in ("cuda (simulator)", "upload", "agree"))
