import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fls_gpu.classifiers import (
    Examples,
    Scores,
    cross_validate,
    draw_confusion,
    score,
    write_studies,
)
from fls_gpu.classifiers.folds import make_folds
from fls_gpu.errors import ModelError, SettingsError
from tests.classifiers.samples import examples, table

ROWS = table(rows=300)
RUN = ROWS.index // 50


@pytest.mark.parametrize(
    ("columns", "held_out"),
    [
        ({"scene": RUN, "recording": ROWS.index // 150}, "whole scenes (6)"),
        ({"recording": RUN}, "whole recordings (6)"),
        ({"source": RUN}, "whole sources (6)"),
        ({"recording": "only"}, "blocks of 20 frames"),
        ({"source": ROWS.index // 2}, "blocks of 20 frames"),  # a folder of images
        ({"recording": ROWS["label"]}, "blocks of 20 frames"),  # one class in each
        ({"image": ROWS.index * 100}, "blocks of 598 images"),
        ({"frame": None, "time": pd.to_datetime(ROWS.index // 2, unit="s")}, "blocks of 20 frames"),
        ({"frame": None}, "blocks of 20 rows"),
    ],
)
def test_the_default_split_suits_the_table_and_holds_out_each_row_once(columns, held_out):
    folds = make_folds(ROWS.assign(**columns))
    assert folds.held_out.startswith(held_out)
    assert sorted(np.concatenate([test for _, test in folds.pairs])) == list(range(300))
    if held_out.startswith("whole"):
        assert not any(set(RUN[train]) & set(RUN[test]) for train, test in folds.pairs)


def test_scenes_stay_whole_even_if_that_hides_a_class_from_training():
    scenes = np.where(ROWS["label"] == "fish", 99, RUN)
    assert make_folds(ROWS.assign(scene=scenes)).held_out == "whole scenes (7)"


def test_exactly_the_five_frames_beside_a_block_are_purged():
    rows = ROWS.sample(frac=1, random_state=0)
    frames = rows["frame"].to_numpy()
    for train, test in make_folds(rows).pairs:
        far = np.abs(frames[:, None] - frames[test]).min(1) > 5
        assert train.tolist() == np.flatnonzero(far).tolist()


def test_remembering_neighbours_earns_nothing_by_default():
    random = np.random.default_rng(0)
    objects = pd.DataFrame(random.random((200, 2)), columns=["width", "area"])
    objects["label"] = random.choice(["a", "b"], 200)
    seen = Examples(objects.loc[objects.index.repeat(3)].assign(frame=range(600)))
    assert cross_validate(seen, "knn", k=1, split="random").to_dict()["accuracy"] > 0.9
    assert cross_validate(seen, "knn", k=1).to_dict()["accuracy"] < 0.62


def test_a_split_that_cannot_be_made_is_refused():
    with pytest.raises(ModelError, match="Too few labels to hold any out"):
        cross_validate(Examples(ROWS.assign(frame=0)))
    with pytest.raises(SettingsError, match="needs a `scene`"):
        cross_validate(Examples(ROWS), split="scene")


def worked(a="a"):
    rows = {
        "label": [a, a, "b", a, "b", "b"],
        "class": [a, "b", "b", a, "unknown", "b"],
        "confidence": [1, 0.5, 0.5, 1, 0, 0.7],
        "fold": [0, 0, 0, 1, 1, 1],
    }
    return Scores(pd.DataFrame(rows), "knn", "two halves")


def test_figures_of_a_worked_case():
    found = json.loads(json.dumps(worked().to_dict(), allow_nan=False))
    assert found["confusion"]["counts"] == [[2, 1, 0], [0, 2, 1]]
    assert found["confusion"]["classes"] == ["a", "b", "unknown"]
    assert found["accuracy"] == pytest.approx(4 / 6)
    assert found["macro_f1"] == pytest.approx((4 / 5 + 4 / 6) / 2)
    assert found["recall"] == pytest.approx({"a": 2 / 3, "b": 2 / 3})
    assert found["spread"]["recall"]["a"] == pytest.approx(np.std([0.5, 1], ddof=1))
    assert found["calibration_error"] == pytest.approx(0.3 / 6)
    assert "Accuracy:  66.7% +/-  0.0" in worked().to_text()


def test_scoring_counts_a_new_class_as_missed_and_checks_the_unit(models):
    rows = table(seed=3).replace({"label": {"post": "wall"}})
    assert score(models["svm"], Examples(rows, "m")).to_dict()["recall"]["wall"] == 0
    with pytest.raises(ModelError, match="pixels"):
        score(models["svm"], Examples(rows, "px"))


def test_class_names_are_drawn_as_plain_text(tmp_path):
    draw_confusion(worked(r"$\oops$"), tmp_path / "a.svg")
    assert "oops" in (tmp_path / "a.svg").read_text()


def test_studies_find_the_features_that_matter(tmp_path):
    rows = examples().table.assign(bearing=0).replace({"label": {"fish": r"_$\oops$"}})
    paths = write_studies(Examples(rows), tmp_path)
    read = {p.stem: pd.read_csv(p, index_col=0) for p in paths if p.suffix == ".csv"}
    assert read["pairs"].loc["width", "area"] == 1
    assert read["pairs"].loc["contrast", "bearing"] < 0.5
    assert read["ranges"].loc["width", "max"] == pytest.approx(rows["width"].max())
    expected = np.corrcoef(rows["width"], rows["area"])[0, 1]
    assert read["correlations"].loc["area", "width"] == pytest.approx(expected)
    for name in ("ranges", "correlations", "pairs", "decision-map"):
        assert np.asarray(Image.open(tmp_path / f"{name}.png")).std() > 10
    with pytest.raises(SettingsError, match="two different features"):
        write_studies(Examples(rows), tmp_path, ["area", "area"])
