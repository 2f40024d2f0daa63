"""Our calls against cuML: those that work without a driver, then those that need a device."""

import numpy as np
import pytest

from fls_gpu.backend import cuda_fault
from fls_gpu.classifiers import fit, learners, load_model, save_model, score
from fls_gpu.classifiers.members import KERNELS, forest_votes
from tests.classifiers.samples import QUICK, examples, points, table

FOREST = {"trees": 7, "depth": 5, "min_split": 4}


@pytest.fixture
def cuml():
    return pytest.importorskip("cuml", reason="cuML is not installed (4 GB)")


@pytest.fixture
def gpu():
    if fault := cuda_fault():
        pytest.skip(fault)


@pytest.mark.cuml
@pytest.mark.parametrize("kernel", KERNELS)
def test_cuml_takes_our_svm_options(cuml, kernel):
    options = {"kernel": kernel, "gamma": 0.3, "C": 2.0, "degree": 2, "coef0": 0.5}
    svm = learners.make_svm(options, "cuml")
    assert isinstance(svm, cuml.svm.SVC)
    assert svm.get_params().items() >= options.items()
    assert {"support_", "dual_coef_", "intercept_"} <= set(dir(svm))


@pytest.mark.cuml
def test_cuml_takes_our_forest_and_neighbour_options(cuml):
    forest = learners.make_forest(FOREST, 40_000, "cuml", 3)
    assert isinstance(forest, cuml.ensemble.RandomForestClassifier)
    expected = {"n_estimators": 7, "max_depth": 5, "min_samples_split": 4, "max_samples": 0.25}
    assert forest.get_params().items() >= expected.items()
    assert cuml.neighbors.NearestNeighbors(n_neighbors=8, output_type="cupy").n_neighbors == 8


@pytest.mark.cuml
@pytest.mark.parametrize("classes", [2, 4])
def test_a_forest_exported_by_cuml_is_read_rightly(cuml, classes):
    from treelite.sklearn import export_model, import_model

    values, labels = points(classes)
    forest = learners.make_forest(FOREST, len(labels), "sklearn", 0).fit(values, labels)
    # `as_sklearn` needs a driver, but the Treelite export that it returns does not.
    exported = export_model(import_model(forest))
    member = learners.Member("forest", FOREST, learners.forest_arrays(exported))
    expected = forest.predict_proba(values)
    np.testing.assert_allclose(forest_votes(member.arrays, values.T, np), expected, atol=1e-6)
    np.testing.assert_array_equal(member.logits(values.T).argmax(0), expected.argmax(1))


@pytest.mark.gpu
def test_a_cpu_model_gives_the_same_on_the_gpu(gpu, model):
    rows = table(rows=3000, seed=5, noise=0.8)
    gap = (model.probabilities(rows, "cuda") - model.probabilities(rows, "cpu")).abs().max(axis=1)
    # Rounding may carry the odd row across a tree's threshold, or swap two neighbours.
    assert (gap < 1e-3).mean() > 0.995
    assert model.predict(rows.assign(width=1e9), "cuda")["class"].eq("unknown").all()


@pytest.mark.gpu
@pytest.mark.parametrize("method", [*QUICK, "auto"])
def test_a_model_trained_on_cuml_runs_on_both_devices(gpu, cuml, method, tmp_path):
    save_model(fit(examples(), method, device="cuda", **QUICK.get(method, {})), tmp_path / "a")
    model = load_model(tmp_path / "a")
    assert model.training["library"] == "cuml"
    for device in ("cpu", "cuda"):
        assert score(model, examples(seed=1), device=device).to_dict()["accuracy"] > 0.97
