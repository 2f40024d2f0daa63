"""Tracks, navigation and their exports, on an archive."""

import json

import numpy as np
import pandas as pd
import pytest
from fls_gpu.cli.main import app
from typer.testing import CliRunner

import fls_gpu
from fls_gpu.errors import ArchiveError, SettingsError, SourceError
from fls_gpu.pipeline.track import read_tracks
from fls_gpu.store.label import Label

DEGREE = 111_319.5  # metres along the equator


def test_tracks_span_parts_and_reach_the_segment_table(archive):
    tracks = fls_gpu.track(archive, upstream="right")
    assert tracks[["direction", "frames"]].to_numpy().tolist() == [
        ["upstream", 270],
        ["still", 270],
    ]
    assert fls_gpu.read_segments(archive).groupby("track_id").size().to_dict() == {1: 270, 2: 270}


def test_a_networks_scores_need_not_reach_the_settings_floor(archive):
    run = fls_gpu.open_run(archive)
    for part in run.parts:
        rows = run.read("segments", part).to_pandas()
        run.write("segments", part, rows.assign(score=0.7))
    run.updated(finder="a network's digest")
    tracks = fls_gpu.track(archive)
    assert tracks[["direction", "frames"]].to_numpy().tolist() == [["right", 270], ["still", 270]]
    assert tracks["length"].between(1, 3).all()


def test_repeating_links_nothing_again_and_new_settings_replace_the_old(archive):
    fls_gpu.track(archive, upstream="left")
    (made,) = archive.glob("runs/*/tracks/*/tracks.parquet")
    written = made.stat().st_mtime_ns
    assert fls_gpu.track(archive)["direction"][0] == "downstream"
    assert made.stat().st_mtime_ns == written
    assert fls_gpu.track(archive, min_frames=300).empty
    assert not made.parent.exists()


def test_a_new_label_changes_the_vote_without_tracking_again(archive):
    assert fls_gpu.track(archive)["class"].isna().all()
    run = fls_gpu.open_run(archive)
    run.archive.labels.add([Label(0, run.cells(0)[1], "post", "person")])
    assert read_tracks(run)["class"].fillna("").tolist() == ["", "post"]


def test_new_navigation_withdraws_the_tracks_and_moves_the_map(archive, write_log, tmp_path):
    post = fls_gpu.track(archive, nav=write_log()).iloc[1]
    assert (post.longitude - 10) * DEGREE == pytest.approx(15, abs=0.2)
    old = fls_gpu.open_run(archive)
    fls_gpu.nav(archive, write_log())
    assert len(read_tracks(fls_gpu.open_run(archive))) == 2  # the same log changes nothing
    fls_gpu.nav(archive, forward=2, yaw=-90)
    assert fls_gpu.read_segments(archive)["track_id"].isna().all()
    with pytest.raises(ArchiveError, match="fls track"):
        read_tracks(old)
    post = fls_gpu.track(archive).iloc[1]
    assert (post.east, post.north) == pytest.approx((2, 15), abs=0.2)


def test_a_second_log_adds_to_the_first_and_corrects_it(archive, write_log):
    assert fls_gpu.nav(archive, write_log(0, 5)).placed == 51
    assert fls_gpu.nav(archive, write_log(20, 30)).placed == 51 + 70
    assert fls_gpu.track(archive, nav=write_log(longitude=11))["longitude"].min() > 10.99
    assert fls_gpu.nav(archive, write_log(0, 5), replace=True).placed == 51


def test_a_log_of_another_time_is_refused_until_the_clock_is_set(archive, write_log):
    with pytest.raises(SourceError, match="--clock-offset"):
        fls_gpu.nav(archive, write_log(3599, 3630))
    assert fls_gpu.nav(archive, write_log(3599, 3630), clock_offset=3600).placed == 270


def test_frames_without_times_cannot_take_navigation(tmp_path, write_log):
    np.save(tmp_path / "a.npy", np.full((2, 20, 20), 9, np.uint8))
    fls_gpu.ingest(tmp_path / "a.npy", tmp_path / "a", layout="polar", fov=30)
    with pytest.raises(ArchiveError, match="no times"):
        fls_gpu.nav(tmp_path / "a", write_log())


def test_exports(archive, write_log, tmp_path):
    with pytest.raises(ArchiveError, match="fls track"):
        fls_gpu.export(archive, tmp_path / "t.csv", table="tracks")
    with pytest.raises(ArchiveError, match="no navigation"):
        fls_gpu.export(archive, tmp_path / "map.geojson")
    fls_gpu.track(archive, nav=write_log())

    fls_gpu.export(archive, tmp_path / "c.csv", table="counts", interval=10)
    counts = pd.read_csv(tmp_path / "c.csv", parse_dates=["start"])
    assert counts[["direction", "count", "crossed"]].to_numpy().tolist() == [
        ["right", 1, 1],
        ["still", 1, 0],
    ]
    assert set(counts["start"]) == {pd.Timestamp("2024-05-01 10:00:10")}
    fls_gpu.export(archive, tmp_path / "c.parquet", table="contacts")
    assert pd.read_parquet(tmp_path / "c.parquet")["track_ids"].tolist() == ["2"]

    fls_gpu.export(archive, tmp_path / "map.geojson")
    point, line = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert point["geometry"]["coordinates"] == pytest.approx([10 + 15 / DEGREE, 0], abs=2e-6)
    assert point["properties"]["start"] == "2024-05-01T10:00:00.000Z"
    assert np.diff(line["geometry"]["coordinates"], axis=0)[:, 1].max() < 0  # right is south

    fls_gpu.export(archive, tmp_path / "mot.txt", format="mot")
    boxes, first = (
        np.loadtxt(tmp_path / "mot.txt", delimiter=","),
        fls_gpu.read_segments(archive).iloc[0],
    )
    assert boxes.shape == (540, 10)
    size = first.beam_max - first.beam_min + 1, first.bin_max - first.bin_min + 1
    assert boxes[0, :6].tolist() == [1, 1, first.beam_min + 1, first.bin_min + 1, *size]


def test_the_commands_print_counts_and_coverage(archive, write_log):
    placed = CliRunner().invoke(app, ["-q", "nav", str(archive), str(write_log()), "--yaw", "3"])
    assert "270 of 270 frames" in placed.output
    counted = CliRunner().invoke(app, ["-q", "track", str(archive), "--upstream", "left"])
    assert "unclassified downstream 1 1" in " ".join(counted.output.split())


@pytest.mark.parametrize("option", [{"upstream": "up"}, {"mount": "boat"}, {"min_frames": 1}])
def test_bad_options_are_refused(archive, option):
    with pytest.raises(SettingsError):
        fls_gpu.track(archive, **option)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("aracati2017", {"fov": 130, "max_range": 50}),
        ("didson-polar/empty-water", {"layout": "polar", "sonar": "didson"}),
    ],
)
def test_real_noise_and_unrelated_frames_make_no_track(data, tmp_path, source, options):
    fls_gpu.ingest(data / source, tmp_path / "a", **options)
    fls_gpu.run(tmp_path / "a", device="cpu")
    assert fls_gpu.track(tmp_path / "a").empty
