import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fls_gpu
from fls_gpu import FlsError
from fls_gpu.labelling.pages import Query
from fls_gpu.labelling.session import Session
from tests.archives import fls
from tests.cnn.conftest import SMALL

pytestmark = pytest.mark.usefixtures("torch")


@pytest.fixture
def archive(shapes, tmp_path):
    return shutil.copytree(shapes.files.url, tmp_path / "a")


def test_a_detectors_boxes_are_rows_like_any_other(archive, tmp_path):
    model, settings = tmp_path / "m", [f"--set={k}={v}" for k, v in SMALL["detector"].items()]
    done = fls("train", archive, "-o", model, "--method", "detector", *settings)
    assert "Held out: recall" in done.stdout, done.stderr
    assert sorted(path.name for path in tmp_path.glob("m*")) == ["m", "m.png"]
    (run,) = fls_gpu.run(archive, model=model, top=2)
    table = fls_gpu.read_segments(archive)
    assert (run.name[:8], len(table)) == ("detector", 80)
    assert (table["class"] == table["label"]).mean() > 0.8
    assert fls_gpu.evaluate(archive, detection=True).detection["recall"]["0.3"] > 0.85

    middle = (table["bin_min"] + table["bin_max"] + 1) / 2
    assert table["range"].tolist() == pytest.approx((10 + 0.1 * middle).tolist(), abs=0.06)
    session = Session(run)
    session.prepare()
    page = session.chooser.page(Query("review", "bar"))
    session.label(page.rows[:3], "block")
    assert (fls_gpu.read_segments(archive)["label_origin"] == "person").sum() == 3
    run.archive.labels.undo()

    fls_gpu.export(archive, tmp_path / "boxes.json")
    boxes = json.loads((tmp_path / "boxes.json").read_text())["annotations"]
    assert [box["score"] for box in boxes] == pytest.approx(table["confidence"].tolist(), abs=1e-3)
    assert set(fls_gpu.track(archive)["class"]) <= {"bar", "block"}
    fls_gpu.report(archive, tmp_path / "report.html")
    assert "block" in (tmp_path / "report.html").read_text(encoding="utf-8")

    scores = fls_gpu.evaluate(archive, model=model).to_dict()
    assert scores["seen_in_training"]
    assert scores["map50"] > 0.5
    fls_gpu.run(archive, model=model)
    fls_gpu.track(archive, min_frames=3)
    table = fls_gpu.read_segments(archive)
    assert len(weak := table[table["score"] < 0.2]) and weak["track_id"].isna().all()
    with pytest.raises(FlsError, match="finds its own boxes"):
        fls_gpu.classify(archive, model)
    with pytest.raises(FlsError, match="takes no --config"):
        fls_gpu.run(archive, "paper", model=model)
    # Training on features passes over the boxes, whose features are not those of segments.
    assert {"bar", "block"} <= set(fls_gpu.train(archive, method="knn", features="paper").classes)


def test_a_segment_network_classifies_a_run(archive, tmp_path):
    fls_gpu.train(archive, tmp_path / "m", "segment-cnn", **SMALL["segment-cnn"])
    fls_gpu.classify(archive, tmp_path / "m")
    table = fls_gpu.read_segments(archive)
    known = table.dropna(subset="label")
    accuracy = (known["class"] == known["label"]).mean()
    assert accuracy > 0.9
    assert fls_gpu.evaluate(archive, model=tmp_path / "m").to_dict()["accuracy"] == pytest.approx(
        accuracy
    )
    fls_gpu.run(archive, model=tmp_path / "m", name="again")
    pd.testing.assert_frame_equal(fls_gpu.read_segments(archive, "again"), table)
    assert fls_gpu.export_onnx(tmp_path / "m", tmp_path / "m.onnx") < 1e-3


def test_a_method_is_scored_on_held_out_frames(archive):
    scores = fls_gpu.evaluate(archive, "patch-cnn", **SMALL["patch-cnn"])
    assert scores.to_dict()["balanced_accuracy"] > 0.8
    assert "held_out" in scores.to_text()


def test_a_table_has_no_frames_to_learn_from(tmp_path):
    pd.DataFrame({"label": ["a", "b"], "area": np.ones(2)}).to_csv(tmp_path / "t.csv")
    with pytest.raises(FlsError, match="Give an archive"):
        fls_gpu.train(tmp_path / "t.csv", method="detector")
