import logging

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fls_gpu
from fls_gpu import schema
from fls_gpu.classifiers import load_model
from fls_gpu.errors import FlsError, ModelError, SourceError
from fls_gpu.pipeline.recall import detection_scores
from fls_gpu.pipeline.twins import group_twins, thumbnail
from fls_gpu.store.label import Label
from tests.pipeline import blobs

QUICK = {"method": "logistic", "features": "paper", "C": 1}


@pytest.fixture
def site(tmp_path):
    return blobs.archive(tmp_path)


@pytest.fixture
def notes(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fls_gpu"), "propagate", True)
    return caplog


def test_an_import_reports_what_matched_nothing(tmp_path):
    path, boxes = blobs.archive(tmp_path, labels=False)
    boxes.loc[100] = "absent.png", "post", 1, 1, 9, 9
    boxes.loc[101] = "0.png", "post", 500, 500, 509, 509
    boxes.loc[102] = "1.png", "net", 80, 70, 90, 80
    found = blobs.import_boxes(path, boxes)
    assert found.classes == {"hull": 12, "net": 1, "post": 12}
    assert (found.unmatched, found.outside, found.missed, found.new) == (["absent.png"], 1, 1, True)
    assert not blobs.import_boxes(path, boxes).new


def test_class_numbers_take_names_between_commas(site, tmp_path):
    (tmp_path / "0.txt").write_text("1 0.9 0.5 0.1 0.1\n")
    assert fls_gpu.import_labels(site[0], tmp_path / "0.txt", classes="a, b").classes == {"b": 1}
    with pytest.raises(SourceError, match=r"absent\.txt"):
        fls_gpu.import_labels(site[0], tmp_path / "0.txt", classes="absent.txt")


def test_training_needs_no_other_step_and_the_model_serves_new_frames(tmp_path):
    path, _ = blobs.archive(tmp_path / "a", run=False)
    model = fls_gpu.train(path, tmp_path / "m", "logistic", C=1)
    assert model.features == schema.TRAINABLE
    assert model.settings["config"] == fls_gpu.load_config().model_dump(mode="json")
    assert load_model(tmp_path / "m").digest == model.digest
    other, _ = blobs.archive(tmp_path / "b", seed=1)
    scores = fls_gpu.evaluate(other, model=tmp_path / "m").to_dict()
    assert scores["accuracy"] > 0.8
    assert not scores["seen_in_training"]
    assert fls_gpu.open_run(other).config == fls_gpu.load_config()


def test_a_stale_run_is_repeated_with_its_own_settings(site, tmp_path):
    more = blobs.draw(tmp_path / "more", 3, seed=1)
    blobs.ingest(tmp_path / "more", site[0])
    blobs.import_boxes(site[0], more.assign(source="more/" + more["source"]), "more.csv")
    model = fls_gpu.train(site[0], **QUICK)
    assert model.training["rows"] == {"hull": 15, "post": 15}
    assert model.settings["config"]["segment"]["peak_height"] == 60


def test_sources_that_cannot_be_compared_are_refused(site, tmp_path):
    other, _ = blobs.archive(tmp_path / "b", seed=1, run=False)
    assert fls_gpu.train([site[0], other], **QUICK).training["rows"] == {"hull": 24, "post": 24}
    fls_gpu.run(other, "paper", blobs.EXACT | {"segment.gap": 2})
    with pytest.raises(ModelError, match=r"different settings \(segment.gap\)"):
        fls_gpu.train([site[0], other], **QUICK)
    deep, _ = blobs.archive(tmp_path / "c", dtype=np.uint16)
    with pytest.raises(ModelError, match="uint16 and uint8"):
        fls_gpu.train([site[0], deep], **QUICK)


def test_guesses_and_propagated_labels_count_in_neither_archives_nor_their_exports(tmp_path):
    path, boxes = blobs.archive(tmp_path, labels=False)
    other, _ = blobs.archive(tmp_path / "b", seed=1)
    (run,) = fls_gpu.classify(path, fls_gpu.train(other, **QUICK))
    fls_gpu.export(path, tmp_path / "guesses.csv")
    fls_gpu.export(path, tmp_path / "guesses.json")
    fls_gpu.import_labels(path, tmp_path / "guesses.json")
    for source in (path, tmp_path / "guesses.csv"):
        with pytest.raises(ModelError, match=r"No (row|segment)"):
            fls_gpu.train(source, **QUICK)
    blobs.import_boxes(path, boxes[:20])
    run.archive.labels.add([Label(11, run.cells(0)[23], "net", "propagated")])
    fls_gpu.export(path, tmp_path / "mixed.csv")
    for source in (path, tmp_path / "mixed.csv"):
        assert fls_gpu.train(source, **QUICK).training["rows"] == {"hull": 10, "post": 10}
        assert fls_gpu.evaluate(source, **QUICK).to_dict()["rows"] == 20
        assert "net" in fls_gpu.train(source, propagated=True, **QUICK).classes


def test_a_model_knows_its_training_data_in_any_form(site, tmp_path, notes):
    model = fls_gpu.train(site[0], **QUICK)
    fls_gpu.export(site[0], tmp_path / "rows.csv")
    assert fls_gpu.evaluate(tmp_path / "rows.csv", model=model).seen
    assert "trained on some" in notes.text
    again = blobs.ingest(tmp_path / "images", tmp_path / "again")
    blobs.import_boxes(again, site[1])
    fls_gpu.run(again, "paper", {"segment.peak_height": 20}, name="other")
    fls_gpu.run(again, "paper", blobs.EXACT | {"enhance.method": "profile"}, name="profile")
    assert fls_gpu.evaluate(again, model=model, run="profile").seen
    assert "other enhance.method" in notes.text


def test_a_model_never_replaces_its_source(site, tmp_path):
    fls_gpu.export(site[0], tmp_path / "rows.csv")
    for source in (site[0], tmp_path / "rows.csv"):
        with pytest.raises(FlsError, match="Choose another output"):
            fls_gpu.train(source, source, **QUICK)


def test_listed_scenes_are_held_out_whole(site, tmp_path):
    scenes = pd.DataFrame({"image": [f"{n}.png" for n in range(12)], "scene": [*"abcABC"] * 2})
    scenes.to_csv(tmp_path / "scenes.csv", index=False)
    result = fls_gpu.evaluate(site[0], scenes=tmp_path / "scenes.csv", **QUICK)
    assert result.classes.rows["fold"].tolist() == [0, 0, 1, 1, 2, 2] * 4
    scenes[1:].to_csv(tmp_path / "scenes.csv", index=False)
    with pytest.raises(SourceError, match=r"no scene for 1 labelled images, such as 0\.png"):
        fls_gpu.evaluate(site[0], scenes=tmp_path / "scenes.csv", **QUICK)


def test_shuffled_twins_are_held_out_together(tmp_path):
    boxes = blobs.draw(tmp_path / "images", 4)
    for number in range(4, 24):
        pixels = np.array(Image.open(tmp_path / f"images/{number % 4}.png"))
        noise = np.random.default_rng(number).integers(0, 5, pixels.shape, np.uint8)
        Image.fromarray(pixels + noise).save(tmp_path / f"images/{number}.png")
    twins = [boxes[2 * (n % 4) :][:2].assign(source=f"{n}.png") for n in range(24)]
    path = blobs.ingest(tmp_path / "images", tmp_path / "site")
    blobs.import_boxes(path, pd.concat(twins))
    fls_gpu.run(path, "paper", blobs.EXACT)
    folds = fls_gpu.evaluate(path, **QUICK).classes.rows["fold"].tolist()
    assert len({*folds}) > 1
    assert folds == folds[:8] * 6


def test_only_frames_out_of_time_order_are_grouped_by_look():
    random = np.random.default_rng(0)
    seabed = random.random((3, 200, 32)).repeat(8, 1)
    passes = [thumbnail(bed[n : n + 256]) for bed in seabed for n in range(0, 200, 2)]
    assert group_twins(np.array(passes)) is None
    assert group_twins(np.array(passes[::30])) is None  # too far apart to be twins
    order = random.permutation(300)
    scenes = group_twins(np.array(passes)[order])
    assert pd.factorize(scenes)[0].tolist() == pd.factorize(order // 100)[0].tolist()


def test_a_recording_that_returns_keeps_both_neighbours_and_twins_together():
    seabed = np.random.default_rng(0).random((3000, 32))
    views = [thumbnail(seabed[n : n + 32]) for n in range(0, 2880, 32)]
    blended = [0.86 * views[n] + 0.5 * views[n - 1] for n in range(90)]  # alike, but no twins
    scenes = group_twins(np.array(blended + blended[:10]))
    assert pd.factorize(scenes)[0].tolist() == [n % 90 // 10 for n in range(100)]


def test_detection_is_scored_one_to_one_at_both_overlaps(tmp_path):
    path, boxes = blobs.archive(tmp_path, labels=False)
    boxes = boxes[:8].copy()  # the other frames are not listed, so they do not count
    boxes.loc[0, "ymax"] += (boxes["ymax"] - boxes["ymin"])[0] * 3 // 2  # overlap 0.4
    boxes.loc[100] = boxes.loc[2] + ["", "", 1, 0, 1, 0]  # two objects for one candidate
    blobs.import_boxes(path, boxes.drop(7))  # a false alarm
    run = fls_gpu.open_run(path)
    scores = detection_scores(run)
    assert (scores["frames"], scores["objects"], scores["candidates_per_frame"]) == (4, 8, 2)
    assert scores["recall"] == scores["precision"] == {"0.3": 7 / 8, "0.5": 6 / 8}
    scores = detection_scores(run, ignore=["HULL"])
    assert scores["recall"] == scores["precision"] == {"0.3": 4 / 5, "0.5": 3 / 5}
    with pytest.raises(FlsError, match="Ignore any of hull, post"):
        detection_scores(run, ignore=["wall"])


def test_top_keeps_the_highest_scores_and_one_class_is_enough(tmp_path):
    path, boxes = blobs.archive(tmp_path)
    table = fls_gpu.read_segments(path)
    best = table["label"][table.groupby("frame")["score"].idxmax()].tolist()
    blobs.import_boxes(path, boxes[boxes["label"] == "post"])
    scores = fls_gpu.evaluate(path, detection=True, top=1).to_dict()
    assert list(scores) == ["detection"]
    assert scores["detection"]["candidates_per_frame"] == 1
    assert scores["detection"]["recall"]["0.5"] == best.count("post") / 12


def test_classifying_again_replaces_classes_that_were_lost(site):
    model = fls_gpu.train(site[0], **QUICK)
    (run,) = fls_gpu.classify(site[0], model)
    before = fls_gpu.read_segments(site[0])
    run.files.remove("classes")
    fls_gpu.classify(site[0], model)
    assert fls_gpu.read_segments(site[0]).equals(before)
