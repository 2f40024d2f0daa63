import json

import pandas as pd
import pytest
from PIL import Image

from tests.archives import fls, ingested, recording


def test_real_frames_in_segments_out(data, tmp_path):
    fan = ["--layout", "fan", "--fov", 130, "--max-range", 50, "--bins", 896, "--beams", 900]
    for command in (
        ["ingest", data / "aracati2017", "-o", "marina", *fan],
        ["export", "marina", "-o", "segments.csv"],
        ["show", "marina", "--frame", 1, "-o", "frame.png"],
    ):
        assert fls(*command, cwd=tmp_path).returncode == 0
        if command[0] == "ingest":
            done = fls("run", "marina", cwd=tmp_path)
            assert "frames/s" in done.stderr
    table = pd.read_csv(tmp_path / "segments.csv")
    assert f"{len(table):,} segments in 15 frames" in done.stdout
    assert table["source"].unique().tolist() == [f"{n * 1000}.png" for n in range(15)]
    # The brightest thing in frame 1 is a quay that crosses the fan about 32 m ahead.
    quay = table[table["frame"] == 1].nlargest(1, "area").iloc[0]
    assert (quay["y"], quay["height"] > 30) == (pytest.approx(32, abs=2), True)
    assert Image.open(tmp_path / "frame.png").width == 1400
    assert json.loads(fls("info", "marina", "--json", cwd=tmp_path).stdout)["frames"] == 15


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ingest nowhere -o b", "nowhere"),
        ("ingest a.npy -o b", "--fov"),
        ("run nowhere", "fls ingest"),
        ("run a --set segment.gapp=1", "Did you mean segment.gap"),
        ("run a --device tpu", "auto, cpu or cuda"),
        ("run a --model a.npy", "a.npy"),
        ("export a -o a.csv", "fls run"),
        ("show a --frame 2 -o a.png", "0 to 1"),
        ("show a -o a.npy", "a.npy"),
        ("pattern a -o a/manifest.json", "belongs to an archive"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, command, message):
    ingested(tmp_path, recording(2))
    done = fls("-q", *command.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert message in done.stderr


def test_doctor_says_why():
    facts = json.loads(fls("doctor", "--json").stdout)
    assert facts["device"] == ("cuda" if facts["gpus"] else "cpu")
    assert facts["reason"] in fls("doctor").stdout
    assert facts["packages"]["pandas"] == pd.__version__


def test_bench_times_each_stage_and_leaves_no_run(tmp_path):
    archive = ingested(tmp_path, recording(30))
    done = fls("bench", archive, "--json", "--device", "cpu", "--chart", tmp_path / "bench.png")
    report = json.loads(done.stdout)
    assert (report["shape"], report["segments_per_frame"]) == ([30, 60, 40], 1)
    assert list(report["devices"]["cpu"]["stages"]) == ["enhance", "peaks", "regions", "features"]
    assert Image.open(tmp_path / "bench.png").format == "PNG"
    assert not list((archive / "runs").iterdir())


def test_the_demo_goes_from_frames_to_classes_and_a_report(tmp_path):
    assert fls("demo", cwd=tmp_path).returncode == 0
    table = pd.read_csv(tmp_path / "fls-demo/segments.csv").dropna(subset="label")
    assert {"pole", "hull", "stone", "fish"} <= set(table["class"])
    assert (table["class"] == table["label"]).mean() > 0.8
    assert table["track_id"].nunique() > 20
    assert "pole" in (tmp_path / "fls-demo/report.html").read_text(encoding="utf-8")
