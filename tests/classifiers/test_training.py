import numpy as np
import pandas as pd
import pytest

from fls_gpu.classifiers import Examples, candidates, combine, fit, read_examples, score
from fls_gpu.errors import ModelError, SettingsError, SourceError
from tests.classifiers.samples import FEATURES, QUICK, examples, table


def test_auto_learns_the_classes_from_declared_features_only():
    rows = table().assign(x=1.0, score=2.0, track_id=lambda t: t.index % 3, length=np.nan)
    model = fit(Examples(rows, "m", {"dtype": "uint8"}))
    assert (model.features, model.classes) == (FEATURES, ("background", "fish", "post"))
    assert (model.unit, model.settings) == ("m", {"dtype": "uint8"})
    assert score(model, examples(seed=1)).to_dict()["accuracy"] > 0.98


def test_the_svm_grid_finds_a_kernel_for_rings():
    points = np.random.default_rng(0).normal(size=(200, 2))
    rows = pd.DataFrame(points, columns=["contrast", "bearing"])
    rows["label"] = np.where(np.hypot(*points.T) < 1.2, "in", "out")
    model = fit(Examples(rows[:120]), "svm", C=10)
    assert model.members[0].options["kernel"] in ("rbf", "poly")
    assert score(model, Examples(rows[120:])).to_dict()["accuracy"] > 0.9


@pytest.mark.parametrize("method", QUICK)
def test_confidence_is_the_chance_of_being_right(method):
    model = fit(examples(rows=900, noise=1.5), method, **QUICK[method])
    found = score(model, examples(rows=3000, noise=1.5, seed=1)).to_dict()
    assert 0.55 < found["accuracy"] < 0.8
    assert found["calibration_error"] < 0.06


def rare_fish():
    """Features that say nothing, and one fish in ten rows."""
    return table(rows=1000)[["frame", "contrast"]].assign(label=["fish", *["post"] * 9] * 100)


def test_training_on_a_sample_keeps_the_true_shares(monkeypatch):
    monkeypatch.setitem(candidates.MOST_ROWS, "logistic", 200)
    chances = fit(Examples(rare_fish()), "logistic").probabilities(rare_fish())
    assert chances["fish"].mean() == pytest.approx(0.1, abs=0.03)


def test_balancing_gives_a_rare_class_an_equal_say():
    def fish(balance):
        model = fit(Examples(rare_fish()), "logistic", balance=balance)
        return (model.predict(rare_fish())["class"] == "fish").mean()

    assert fish(False) == 0
    assert 0.3 < fish(True) < 0.7


def test_the_same_seed_gives_the_same_model():
    a, b, c = (fit(examples(), "forest", trees=3, seed=seed).digest for seed in (1, 1, 2))
    assert a == b != c


@pytest.mark.parametrize("method", QUICK)
def test_two_rows_a_class_in_one_frame_make_a_modest_model(method):
    rows = table(rows=6).assign(frame=0, contrast=0)
    options = {} if method == "knn" else QUICK[method]
    found = fit(Examples(rows), method, **options).predict(rows)
    assert found["class"].tolist() == rows["label"].tolist()
    assert found["confidence"].mean() < 0.97


def test_a_class_with_one_row_is_kept():
    rows = table()
    rows.loc[7, ["width", "area", "label"]] = 1000, 1e6, "ship"
    assert fit(Examples(rows), "knn", k=1).predict(rows)["class"][7] == "ship"


def test_labels_become_text_and_rows_without_one_are_left_out():
    labels = pd.Series([1.0, np.nan, 2, " fish ", "", "unknown", None], dtype=object)
    found = Examples(table(rows=7).assign(label=labels)).labelled().table
    assert found["label"].tolist() == ["1", "2", "fish"]
    assert found["frame"].tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table().assign(label="fish"), "Every label is 'fish'"),
        (table().assign(label=None), "No row has a label"),
        (table().drop(columns="label"), "no `label` column"),
        (table(rows=3), "at least two segments"),
        (table(rows=300).assign(label=range(300)), "300 different labels"),
        (table()[["frame", "label"]], "no feature"),
        (table().assign(area=lambda t: t["area"].mask(t.index == 4)), "`area` .* number 5"),
        (table().assign(area="big"), "`area` must hold only numbers"),
    ],
)
def test_a_table_that_cannot_be_learned_is_refused(rows, message):
    with pytest.raises(ModelError, match=message):
        fit(Examples(rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "oracle"}, "Unknown method"),
        ({"features": ["frame"]}, "Cannot learn from frame"),
        ({"method": "forest", "k": 3}, "no option 'k'"),
        ({"method": "knn", "k": 0}, "k must be a whole number from 1"),
        ({"method": "svm", "kernel": "round"}, "Unknown kernel"),
        ({"scaling": "none"}, "Unknown scaling"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(SettingsError, match=message):
        fit(examples(), **options)


def test_tables_are_read_with_their_unit(tmp_path):
    table().to_parquet(tmp_path / "a.parquet")
    table().assign(unit="px").to_csv(tmp_path / "b.csv", index=False)
    table().assign(unit=["m", "px"] * 75).to_csv(tmp_path / "c.csv", index=False)
    a, b = read_examples(tmp_path / "a.parquet"), read_examples(tmp_path / "b.csv")
    assert (a.unit, b.unit) == (None, "px")
    np.testing.assert_array_equal(a.matrix(FEATURES), b.matrix(FEATURES))
    with pytest.raises(SourceError, match="holds m, px"):
        read_examples(tmp_path / "c.csv")


def test_a_label_typed_in_several_ways_is_one_class(tmp_path):
    typed = ["boat hull", "Boat Hull", "Boat Hull", "Boat\xa0 Hull.", "Background", "UNKNOWN", ""]
    table(rows=7).assign(label=typed).to_csv(tmp_path / "a.csv", index=False)
    labels = read_examples(tmp_path / "a.csv").labelled().table["label"]
    assert labels.tolist() == ["Boat Hull"] * 4 + ["background"]


def test_combining_keeps_what_the_sets_share():
    a = Examples(table().assign(length=1.0), "m", {"gap": 4, "window": 50})
    both = combine([a, Examples(table(), "m", {"gap": 4, "window": 99})])
    assert (both.features(), both.settings) == (FEATURES, {"gap": 4})
    assert both.table["recording"].value_counts().tolist() == [150, 150]
    with pytest.raises(ModelError, match="mix metres and unknown units"):
        combine([a, Examples(table())])
