import json
import shutil

import numpy as np
import pytest
import xarray as xr
import zarr
from PIL import Image

import fls_gpu
from fls_gpu import FlsError, info, ingest, open_archive
from fls_gpu.pipeline import append
from fls_gpu.store import index
from fls_gpu.store.lock import locked
from tests.archives import POLAR, all_frames, ingested, recording


def tree(archive):
    return xr.open_datatree(archive / "frames.zarr", engine="zarr")


def save_images(folder, frames, first=0):
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(frames, first):
        Image.fromarray(frame).save(folder / f"{number}.png")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("count", [1, 64, 131])
def test_xarray_reads_the_frames_whole(tmp_path, dtype, count):
    frames = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (count, 30, 20), dtype)
    frames[count // 2 :] *= count == 1  # a whole shard of black frames
    archive = ingested(tmp_path, frames, fps=4)
    group = tree(archive)["group0"]
    assert np.array_equal(group["intensity"], frames)
    assert np.array_equal(all_frames(archive), frames)
    assert group["frame"].values.tolist() == list(range(count))
    assert group["time"].values[-1] == np.datetime64((count - 1) * 250, "ms")
    assert group["range"].values[[0, -1]] == pytest.approx([1 / 6, 10 - 1 / 6])
    assert group["bearing"].values[[0, -1]] == pytest.approx([-28.5, 28.5])
    assert set(group["source"].values.tolist()) == {"a.npy"}


def test_files_of_one_ingest_share_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "PART_FRAMES", 50)
    monkeypatch.setattr(append, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(append, "WAVE_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(append, "TASK_BYTES", 1)
    frames = recording(200)
    (tmp_path / "in").mkdir()
    for name, piece in zip((1, 2, 10, 11), np.split(frames, [1, 70, 135]), strict=True):
        np.save(tmp_path / "in" / f"{name}.npy", piece)
    assert ingest(tmp_path / "in", tmp_path / "a", **POLAR).added == 200
    assert np.array_equal(tree(tmp_path / "a")["group0/intensity"], frames)
    assert open_archive(tmp_path / "a").index(40, 160)["frame"].tolist() == list(range(40, 160))
    assert np.isnat(tree(tmp_path / "a")["group0/time"].values).all()


def test_ingesting_again_adds_only_what_is_new(tmp_path):
    frames, archive = recording(9), tmp_path / "a"
    folder = save_images(tmp_path / "in", frames[:5])
    ingest(folder, archive, **POLAR)
    shards = contents(archive / "frames.zarr/group0/intensity")
    assert ingest(folder, archive, **POLAR).added == 0
    assert ingest(shutil.copytree(folder, tmp_path / "copy"), archive, **POLAR).added == 0
    assert ingest(save_images(folder, frames[5:], 5), archive, **POLAR).added == 4
    assert np.array_equal(all_frames(archive), frames)
    assert all(path.read_bytes() == data for path, data in shards.items() if path.name[0] == "c")
    group = tree(archive)["group0"]
    assert np.array_equal(group["intensity"][group["frame"].values >= 0], frames)


def test_a_file_that_grew_adds_its_new_frames(tmp_path):
    frames = recording(10)
    ingested(tmp_path, frames[:4])
    assert np.array_equal(all_frames(ingested(tmp_path, frames)), frames)


def test_alike_frames_in_different_files_all_count(tmp_path):
    for name in "xy":
        save_images(tmp_path / name, np.zeros((2, 20, 10), np.uint8))
    ingest(tmp_path / "x", tmp_path / "a", **POLAR)
    assert ingest([tmp_path / "x", tmp_path / "y"], tmp_path / "a", **POLAR).frames == 4


def test_each_setting_is_a_group_and_order_is_kept(tmp_path):
    bins = [100, 100, 60, 100, 140, 60]
    frames = [recording(1, count, seed=n)[0] for n, count in enumerate(bins)]
    ingest(save_images(tmp_path / "in", frames), tmp_path / "a", **POLAR)
    archive = open_archive(tmp_path / "a")
    assert archive.index()["group"].tolist() == [0, 0, 1, 0, 2, 1]
    assert all(np.array_equal(archive.frame(n).samples, frames[n]) for n in range(6))
    assert len(fls_gpu.pattern(tmp_path / "a")) == 3
    fls_gpu.run(tmp_path / "a")
    table = fls_gpu.read_segments(tmp_path / "a")
    assert table["frame"].tolist() == list(range(6))
    assert table["range"].tolist() == pytest.approx([110 / count for count in bins], 0.03)


def test_a_wobbling_bin_count_is_one_group(tmp_path):
    bins = np.random.default_rng(0).integers(400, 421, 150)
    frames = [np.full((count, 16), 90, np.uint8) for count in bins]
    ingest(save_images(tmp_path / "in", frames), tmp_path / "a", **POLAR)
    archive = open_archive(tmp_path / "a")
    assert len(archive.groups) == 1
    assert [archive.frame(n).geometry.max_range for n in range(150)] == pytest.approx([10] * 150)
    # Were the padding counted, the far bins' pattern would be dark and they would light up.
    fls_gpu.run(tmp_path / "a", "paper", {"segment.peak_height": 0, "segment.min_size": 1})
    assert fls_gpu.read_segments(tmp_path / "a").empty


def test_bad_files_are_reported_and_the_rest_kept(tmp_path):
    folder = save_images(tmp_path / "in", recording(3))
    (folder / "1.png").write_bytes((folder / "1.png").read_bytes()[:200])
    result = ingest(folder, tmp_path / "a", **POLAR)
    assert (result.frames, [item.path for item in result.skipped]) == (2, [str(folder / "1.png")])
    assert info(tmp_path / "a")["skipped"][0]["path"] == str(folder / "1.png")
    with pytest.raises(FlsError, match=r"strict.*1\.png"):
        ingest(folder, tmp_path / "b", strict=True, **POLAR)
    save_images(folder, recording(3))
    assert ingest(folder, tmp_path / "a", **POLAR).added == 1
    assert info(tmp_path / "a")["skipped"] == []


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("nowhere", POLAR, "nowhere"),
        ("b.npy", {}, "--fov"),
        ("junk.npy", POLAR, "No frame could be read"),
        ("a.npy", POLAR | {"fov": 30}, "other options"),
    ],
)
def test_a_mistake_harms_no_archive(tmp_path, source, options, message):
    archive = ingested(tmp_path, recording(2))
    np.save(tmp_path / "b.npy", recording(3))
    (tmp_path / "junk.npy").write_text("junk")
    before = contents(archive)
    with pytest.raises(FlsError, match=message):
        ingest(tmp_path / source, archive, **options)
    assert contents(archive) == before
    if source != "a.npy":
        with pytest.raises(FlsError, match=message):
            ingest(tmp_path / source, tmp_path / "new", **options)
        assert not (tmp_path / "new").exists()


def test_a_folder_of_other_things_is_not_written_to(tmp_path):
    folder = save_images(tmp_path / "in", recording(1))
    with pytest.raises(FlsError, match="no archive"):
        ingest(folder, folder, **POLAR)
    assert [path.name for path in folder.iterdir()] == ["0.png"]


def test_a_second_writer_is_refused(tmp_path):
    archive = ingested(tmp_path, recording(2))
    with locked(open_archive(archive).files), pytest.raises(FlsError, match="Another command"):
        ingested(tmp_path, recording(3), "b", archive)
    assert info(archive)["frames"] == 2


@pytest.mark.parametrize("version", [2, 3])
def test_a_users_zarr_is_used_in_place(tmp_path, version):
    frames, store = recording(70), tmp_path / "own.zarr"
    array = zarr.create_array(
        store, data=frames[:, :, ::-1], chunks=(8, 60, 40), zarr_format=version
    )
    before = contents(store)
    ingest(store, tmp_path / "a", flip_beams=True, **POLAR)
    assert not (tmp_path / "a/frames.zarr/group0/intensity").exists()
    fls_gpu.run(tmp_path / "a")
    assert fls_gpu.read_segments(tmp_path / "a")["beam_min"].tolist() == [10] * 70
    assert contents(store) == before
    array[8:16] = 0
    with pytest.raises(FlsError, match=r"Frames 8-15 in .*own\.zarr"):
        all_frames(tmp_path / "a")


def test_info_lists_the_time_span_and_gaps(tmp_path):
    (tmp_path / "in").mkdir()
    for name, seconds in enumerate([0, 1, 2, 2, 3, 100, 99]):
        path = tmp_path / "in" / f"{name}_{(1_700_000_000 + seconds) * 10**6}.png"
        Image.fromarray(recording(1)[0]).save(path)
    ingest(tmp_path / "in", tmp_path / "a", **POLAR)
    facts = json.loads(json.dumps(info(tmp_path / "a")))
    assert (facts["start"], facts["end"]) == ("2023-11-14T22:13:20Z", "2023-11-14T22:15:00Z")
    assert facts["gaps"] == [{"frame": 5, "seconds": 97}, {"frame": 6, "seconds": -1}]


@pytest.mark.parametrize(
    ("source", "options", "frames", "groups"),
    [
        ("aris", {}, 6, 1),
        ("oculus-packets", {}, 3, 1),
        ("oculus-images/images", {"fov": 130}, 45, 3),
        ("didson-polar/targets", {"sonar": "didson"}, 5, 1),
        ("didson-video", {}, None, 2),
        ("marine-debris/test/images", {}, 302, 2),
    ],
)
def test_real_recordings_ingest_and_run(data, tmp_path, source, options, frames, groups):
    result = ingest(data / source, tmp_path / "a", **options)
    assert (result.skipped, len(info(tmp_path / "a")["groups"])) == ([], groups)
    assert result.frames == frames or frames is None
    fls_gpu.run(tmp_path / "a")
    features = fls_gpu.read_segments(tmp_path / "a").loc[:, "bin_min":"score"]
    assert len(features)
    assert np.isfinite(features).all(axis=None)
