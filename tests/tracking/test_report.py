"""The report and the clip."""

import re
import shutil

import av
import numpy as np
import pytest

import fls_gpu
from fls_gpu.errors import SettingsError
from fls_gpu.reporting.charts import spoken
from fls_gpu.store.label import Label


def words(page):
    return " ".join(re.sub("<[^>]*>", " ", page).split())


def test_a_full_report_is_offline_and_keeps_names_as_text(archive, write_log, tmp_path):
    fls_gpu.track(archive, nav=write_log(), upstream="right")
    run = fls_gpu.open_run(archive)
    run.archive.labels.add([Label(0, run.cells(0)[1], "<script>$x^$", "person")])
    page = fls_gpu.report(archive, tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(#|\w*)', page)) == {"#", "data"}
    assert str(tmp_path.parent) not in page
    assert "270 frames 26.9 s recorded 0 gaps 540 segments 2 tracks 1 contact" in words(page)
    assert "Still Upstream All Crossed the axis &lt;script&gt;$x^$ 1 0 1 0" in words(page)


def test_a_report_says_what_is_missing(archive, tmp_path):
    page = fls_gpu.report(archive, tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Objects are counted from tracks" in page
    assert "There is no navigation" in page
    shutil.rmtree(archive / "runs")
    assert "No segments have been" in fls_gpu.report(archive, tmp_path / "r.html").read_text(
        "utf-8"
    )


def test_a_report_of_one_blank_frame(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((1, 40, 40), np.uint8))
    fls_gpu.ingest(tmp_path / "a.npy", tmp_path / "a", layout="polar", fov=30)
    fls_gpu.run(tmp_path / "a", device="cpu")
    fls_gpu.track(tmp_path / "a")
    page = words(fls_gpu.report(tmp_path / "a", tmp_path / "r.html").read_text(encoding="utf-8"))
    assert all(part in page for part in ("no times", "in pixels", "found no segments"))


def test_times_are_spoken():
    assert [*map(spoken, (0.25, 59.8, 150, 7260))] == ["0.25 s", "1 min", "2 min 30 s", "2 h 1 min"]


def test_a_clip_holds_the_frames_at_the_sonars_rate(archive, tmp_path):
    first = fls_gpu.show(archive, output=tmp_path / "c.mp4", frames="252:260", size=320)
    with av.open(tmp_path / "c.mp4") as video:
        assert video.streams.video[0].average_rate == 10
        images = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(images) == 8
    assert np.abs(images[0] - np.asarray(first, int)).mean() < 5


@pytest.mark.parametrize(("frames", "name"), [("5:5", "c.mp4"), ("1-5", "c.mp4"), (":5", "c.png")])
def test_a_bad_clip_is_refused(archive, tmp_path, frames, name):
    with pytest.raises(SettingsError):
        fls_gpu.show(archive, output=tmp_path / name, frames=frames, size=320)
    assert not (tmp_path / name).exists()
