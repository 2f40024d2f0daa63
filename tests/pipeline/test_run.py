import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fls_gpu
from fls_gpu import FlsError, Geometry, open_run, read_segments, run
from fls_gpu.pipeline import parts
from fls_gpu.store.lock import locked
from fls_gpu.store.patterns import from_bytes
from tests.archives import POLAR, ingested, recording

FIXED = {"scene.mount": "fixed"}


@pytest.fixture
def archive(tmp_path):
    return ingested(tmp_path, recording(300), fps=10)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.parquet")}


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_a_run_equals_detect_on_the_arrays(archive, preset):
    run(archive, preset)
    table, frames = read_segments(archive), recording(300)
    geometry, pattern = Geometry.uniform(60, 40, 60, 0, 10), fls_gpu.compute_pattern(frames)
    expected = fls_gpu.detect(frames, geometry, preset, pattern=pattern)
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_exact=True)
    assert table["segment_id"].tolist() == [n * 10**6 for n in range(300)]
    assert table["time"].iloc[-1] == pd.Timestamp(29_900, unit="ms")
    assert table[["class", "confidence", "label", "track_id"]].isna().all(axis=None)


@pytest.mark.parametrize("overrides", [{}, FIXED])
def test_no_result_depends_on_how_much_is_decoded_at_once(archive, monkeypatch, overrides):
    run(archive, None, overrides, name="one")
    monkeypatch.setitem(parts.DECODE_BYTES, "cpu", 7 * 2400)
    run(archive, None, overrides, name="two")
    tables = (read_segments(archive, name) for name in ("one", "two"))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_finished_run_is_not_redone_and_becomes_the_latest(archive):
    (first,) = run(archive)
    before = stamps(archive / "runs")
    (other,) = run(archive, overrides={"segment.gap": 1})
    assert open_run(archive).name == other.name != first.name
    run(archive)
    assert open_run(archive).name == first.name
    assert before.items() <= stamps(archive / "runs").items()
    assert first.record["devices"] == ["cpu"]
    assert first.record["settings"]["segment"]["peak_height"] == "auto"


def test_results_never_mix(archive, tmp_path):
    run(archive, name="mine")
    with pytest.raises(FlsError, match="different settings"):
        run(archive, "paper", name="mine")
    ingested(tmp_path, recording(5, seed=1), "b", archive)
    with pytest.raises(FlsError, match="covers 300 of its 305"):
        read_segments(archive)
    assert len(read_segments(archive, "mine")) == 300
    run(archive)
    assert len(read_segments(archive)) == 305


def test_an_unfinished_run_is_not_passed_off(archive, monkeypatch):
    segment = parts._segment
    with monkeypatch.context() as patch:
        patch.setattr(
            parts, "_segment", lambda r, part, *rest: 1 / (256 - part) and segment(r, part, *rest)
        )
        with pytest.raises(ZeroDivisionError):
            run(archive)
    with pytest.raises(FlsError, match="has not finished"):
        read_segments(archive)
    before = stamps(archive / "runs")
    run(archive)
    assert len(read_segments(archive)) == 300
    assert before.items() <= stamps(archive / "runs").items()


def test_a_second_writer_of_a_run_is_refused(archive):
    (done,) = run(archive)
    with locked(done.files), pytest.raises(FlsError, match="Another command"):
        run(archive)


@pytest.mark.parametrize("name", ["../up", "a/b", "", ".hidden"])
def test_a_run_name_stays_inside_the_archive(archive, name):
    with pytest.raises(FlsError, match="cannot name a run"):
        run(archive, name=name)


def test_a_run_with_no_segments_is_ordinary(tmp_path):
    (done,) = run(ingested(tmp_path, np.zeros((3, 30, 20), np.uint8)))
    assert (done.count(), len(done.cells(0)), len(read_segments(tmp_path / "a"))) == (0, 0, 0)
    assert fls_gpu.show(tmp_path / "a", 2).width > 200


def test_an_archive_works_after_being_moved(archive, tmp_path):
    run(archive)
    table = read_segments(archive)
    moved = shutil.move(archive, tmp_path / "é lse where")
    (tmp_path / "a.npy").unlink()
    pd.testing.assert_frame_equal(read_segments(moved), table)
    assert run(moved, "paper")[0].count() == fls_gpu.verify(moved) == 300


def test_one_pattern_serves_many_archives_and_another_mission(tmp_path):
    stacks = [recording(count, seed=count) for count in (70, 30, 9)]
    a, b, c = (ingested(tmp_path, frames, name) for frames, name in zip(stacks, "abc", strict=True))
    (picture,) = fls_gpu.pattern([a, b], tmp_path / "p.npz")
    assert Image.open(picture).format == "PNG"
    (pattern,) = from_bytes((tmp_path / "p.npz").read_bytes(), "")
    assert np.array_equal(pattern.mean(60), np.concatenate(stacks[:2]).mean(axis=0))
    with pytest.raises(FlsError, match="1 of 3 archives failed"):
        run([a, tmp_path / "missing", b], "paper")
    run(c, "paper", pattern=tmp_path / "p.npz")
    assert len({open_run(archive).record["pattern"] for archive in (a, b, c)}) == 1
    with pytest.raises(FlsError, match="no sonar setting like"):
        run(ingested(tmp_path, stacks[2], "d", fov=20), pattern=tmp_path / "p.npz")


def damage(path, how):
    data = path.read_bytes()
    middle = len(data) // 2
    if how == "delete":
        path.unlink()
    else:
        flipped = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
        path.write_bytes(flipped if how == "flip" else data[:middle])


@pytest.mark.parametrize(
    ("how", "frames"), [("delete", "64-127"), ("flip", r"9\d"), ("cut", r"9\d-127")]
)
def test_a_damaged_shard_is_an_error_that_names_its_frames(archive, how, frames):
    damage(archive / "frames.zarr/group0/intensity/c.1.0.0", how)
    with pytest.raises(FlsError, match=f"Frames {frames} of"):
        run(archive)
    with pytest.raises(FlsError, match=f"Frames {'64-127' if how == 'cut' else frames} are"):
        fls_gpu.verify(archive)


@pytest.mark.parametrize("how", ["delete", "cut"])
@pytest.mark.parametrize(
    "name", ["index/*", "sums/*/2", "runs/*/segments/*256*", "runs/*/pattern.npz"]
)
def test_verify_names_any_damaged_file(archive, name, how):
    run(archive)
    (path,) = archive.glob(name)
    damage(path, how)
    with pytest.raises(FlsError, match=path.name):
        fls_gpu.verify(archive)


def test_a_newer_format_is_refused(archive):
    manifest = json.loads((archive / "manifest.json").read_text())
    (archive / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(FlsError, match=r"format version 2.*Upgrade"):
        fls_gpu.info(archive)


def test_a_fixed_mount_removes_what_stays_still_and_follows_slow_change(tmp_path):
    frames = recording(900)
    frames[:, 30:40, 25:32] += np.linspace(60, 200, 900).astype(np.uint8)[:, None, None]
    archive = ingested(tmp_path, frames)
    run(archive)
    assert (read_segments(archive)["beam_min"] > 20).sum() == 900
    run(archive, "paper", FIXED | {"segment.peak_height": 40})
    assert read_segments(archive)["beam_min"].tolist() == [10] * 900


def test_a_fixed_mount_starts_afresh_after_a_gap(tmp_path):
    frames = recording(83)
    frames[40:, 30:40, 25:32] = 200
    (tmp_path / "in").mkdir()
    for number, frame in enumerate(frames):
        seconds = 1_700_000_000 + number + 3600 * (number // 40)
        Image.fromarray(frame).save(tmp_path / "in" / f"{seconds * 10**6}.png")
    fls_gpu.ingest(tmp_path / "in", tmp_path / "a", **POLAR)
    run(tmp_path / "a", "paper", FIXED | {"segment.peak_height": 40})
    table = read_segments(tmp_path / "a")
    assert table["frame"][table["beam_min"] == 10].tolist() == list(range(83))
    # Three frames are too few to tell what stays still, so nothing is removed from them.
    assert table["frame"][table["beam_min"] > 20].tolist() == [80, 81, 82]


def test_a_simulated_mission_is_seeded_and_labelled(tmp_path):
    small = {"bins": 128, "beams": 96, "seed": 3}
    a, b = (fls_gpu.simulate(tmp_path / name, 20, **small) for name in "ab")
    assert a.index()["digest"].tolist() == b.index()["digest"].tolist()
    assert a.labels.complete_frames().tolist() == list(range(20))
    assert fls_gpu.simulate(tmp_path / "a", 20, **small).frames == 20
    with pytest.raises(FlsError, match="holds other frames"):
        fls_gpu.simulate(tmp_path / "a", 21, **small)
    run(tmp_path / "a")
    assert "hull" in set(read_segments(tmp_path / "a")["label"])
