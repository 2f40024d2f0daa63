import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fls_gpu.classifiers import load_model, save_model
from fls_gpu.errors import FlsError, ModelError
from tests.classifiers.samples import FEATURES, table

NEW = table(rows=2500, seed=5, noise=0.8)


def test_a_row_gets_the_same_result_in_any_company(model, monkeypatch):
    whole = model.predict(NEW)
    monkeypatch.setattr("fls_gpu.classifiers.model.CHUNK", 700)
    parts = [NEW[7:8], NEW[::-3], NEW.sample(frac=1, random_state=0)]
    with ThreadPoolExecutor(3) as pool:
        for part, found in zip(parts, pool.map(model.predict, parts), strict=True):
            pd.testing.assert_frame_equal(found, whole.loc[part.index], check_exact=True)


def test_the_callers_blas_threads_change_no_result_and_are_restored(models):
    expected = models["svm"].predict(NEW)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        assert all(found.equals(expected) for found in pool.map(models["svm"].predict, [NEW] * 3))
        assert threadpool_info() == before


def test_confidence_is_the_highest_probability(model):
    rows = table(noise=0.8)  # those trained on, so none is unknown
    chances, found = model.probabilities(rows), model.predict(rows)
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    assert found["class"].tolist() == chances.idxmax(axis=1).tolist()
    assert found["confidence"].tolist() == chances.max(axis=1).tolist()


def test_what_resembles_no_training_row_is_unknown(model):
    # Too large; too bright; a width and an area that are each usual; unusable values; a fish.
    odd = [[1e6, 1e12, 0], [1, 1, 1e6], [0.02, 3000, 0], [np.nan, 1, 0], [1e300, 1, 0], [1, 1, 0]]
    found = model.predict(pd.DataFrame(odd, columns=FEATURES))
    assert found["class"].tolist() == ["unknown"] * 5 + ["fish"]
    assert found["confidence"][:5].tolist() == [0] * 5
    assert (model.predict(NEW)["class"] == "unknown").mean() < 0.01


def test_an_empty_table_gives_an_empty_result(model):
    assert model.predict(NEW[:0]).dtypes.equals(model.predict(NEW[:1]).dtypes)
    assert model.probabilities(NEW[:0]).shape == (0, 3)


def test_other_units_and_missing_features_are_refused(models):
    model = models["knn"]
    model.check("m", FEATURES)
    with pytest.raises(ModelError, match=r"in metres, but .* in pixels"):
        model.check("px", FEATURES)
    with pytest.raises(ModelError, match=r"unknown units, .* `unit` column"):
        replace(model, unit=None).check("m", FEATURES)
    with pytest.raises(ModelError, match="lack: area"):
        model.predict(NEW.drop(columns="area"))


def test_saving_or_sending_a_model_changes_nothing(model, tmp_path):
    save_model(model, tmp_path / "a.model")
    assert [path.name for path in tmp_path.iterdir()] == ["a.model"]
    for copy in (load_model(tmp_path / "a.model"), pickle.loads(pickle.dumps(model))):
        assert (copy.digest, copy.unit, copy.settings) == (model.digest, "m", model.settings)
        pd.testing.assert_frame_equal(copy.predict(NEW), model.predict(NEW), check_exact=True)


def test_a_failed_save_keeps_the_old_file(models, tmp_path, monkeypatch):
    def full(file, **_):
        file.write(b"half")
        raise OSError("No space left")

    save_model(models["knn"], tmp_path / "a")
    monkeypatch.setattr(np, "savez_compressed", full)
    with pytest.raises(FlsError, match="No space left"):
        save_model(models["svm"], tmp_path / "a")
    assert load_model(tmp_path / "a").method == "knn"


def test_classifying_imports_neither_scikit_learn_nor_matplotlib(models, tmp_path):
    blend = replace(models["svm"], members=tuple(m.members[0] for m in models.values()))
    save_model(blend, tmp_path / "a")
    code = (
        "import sys, pandas; from fls_gpu.classifiers import load_model;"
        "m = load_model(sys.argv[1]);"
        "print(m.predict(pandas.DataFrame([[1, 1, 0]], columns=m.features), 'cpu')['class'][0],"
        "*{'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "a"]).split() == [
        b"fish"
    ]


def rewritten(model, path, header=(), **arrays):
    save_model(model, path)
    with np.load(path) as stored:
        parts = dict(stored)
    text = json.dumps(json.loads(parts["header"].tobytes()) | dict(header))
    np.savez(path, **parts | {"header": np.frombuffer(text.encode(), np.uint8)} | arrays)
    return path


@pytest.mark.parametrize(
    "header", [{"version": 2}, {"family": "network"}, {"members": [{"kind": "boosting"}]}]
)
def test_a_newer_file_is_refused_plainly(models, tmp_path, header):
    with pytest.raises(ModelError, match="newer fls-gpu"):
        load_model(rewritten(models["knn"], tmp_path / "a.npz", header))


def test_pickled_arrays_and_changed_contents_are_refused(models, tmp_path):
    pickled = {"member0.points": np.array([{}], dtype=object)}
    with pytest.raises(ModelError, match="allow_pickle"):
        load_model(rewritten(models["knn"], tmp_path / "a.npz", **pickled))
    with pytest.raises(ModelError, match="checksum"):
        load_model(rewritten(models["knn"], tmp_path / "a.npz", {"unit": "px"}))


def test_arrays_that_would_be_misread_are_refused_despite_a_right_checksum(model, tmp_path):
    (member,) = model.members
    for name, array in member.arrays.items():
        worst = np.full_like(array, 2**31 if array.dtype == np.uint32 else np.nan)
        for bad in (worst, array[1:], array[None], array.astype(np.float64)):
            broken = replace(member, arrays=member.arrays | {name: bad})
            save_model(replace(model, members=(broken,)), tmp_path / "a")
            with pytest.raises(ModelError, match="damaged"):
                load_model(tmp_path / "a")


def test_a_damaged_file_is_refused_or_unharmed(models, tmp_path):
    path = tmp_path / "a"
    save_model(models["forest"], path)
    whole = path.read_bytes()
    for place in range(0, len(whole), 41):
        path.write_bytes(whole[:place])
        with pytest.raises(ModelError, match="damaged"):
            load_model(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert load_model(path).digest == models["forest"].digest
        except ModelError as error:
            assert str(path) in str(error)
    with pytest.raises(ModelError, match="No such file"):
        load_model(tmp_path / "absent")
