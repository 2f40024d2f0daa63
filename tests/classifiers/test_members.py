"""The stored arrays compute what scikit-learn's estimators do."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from fls_gpu.classifiers import learners
from fls_gpu.classifiers.members import KERNELS, VOTE_FLOOR, forest_votes
from tests.classifiers.samples import points

NEW = np.random.default_rng(9).normal(size=(4, 60)).astype(np.float32)


def logits(kind, options, classes, library="sklearn"):
    return learners.learn(kind, options, *points(classes), library, 0).logits(NEW).T


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_svm_gives_each_class_its_worst_libsvm_margin(kernel, classes):
    options = {"kernel": kernel, "gamma": 0.3, "C": 2.0, "degree": 3, "coef0": 0.5}
    duels = SVC(**options, decision_function_shape="ovo").fit(*points(classes))
    duels = (
        duels.decision_function(NEW.T) if classes > 2 else -duels.decision_function(NEW.T)[:, None]
    )
    margins = np.full((len(duels), classes, classes), np.inf)
    i, j = np.triu_indices(classes, 1)
    margins[:, i, j], margins[:, j, i] = duels, -duels
    np.testing.assert_allclose(logits("svm", options, classes), margins.min(2), atol=2e-4)


def test_svm_built_pair_by_pair_as_for_cuml_equals_the_multiclass_one(monkeypatch):
    options = {"kernel": "rbf", "gamma": 0.3, "C": 2.0, "degree": 3, "coef0": 0.0}
    monkeypatch.setattr(learners, "make_svm", lambda options, _: SVC(**options, tol=1e-6))
    np.testing.assert_allclose(
        logits("svm", options, 4, "cuml"), logits("svm", options, 4), atol=1e-4
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_both_forest_walks_equal_scikit_learn(classes):
    options = {"trees": 7, "depth": 5, "min_split": 4}
    forest = learners.make_forest(options, 120, "sklearn", 0).fit(*points(classes))
    expected = forest.predict_proba(NEW.T)
    found = np.exp(logits("forest", options, classes)) - VOTE_FLOOR
    np.testing.assert_allclose(found, expected, atol=1e-6)
    arrays = learners.forest_arrays(forest)
    np.testing.assert_allclose(forest_votes(arrays, NEW, np), expected, atol=1e-6)


def test_forest_separates_adjacent_floats():
    low = np.nextafter(np.float32(1000), np.float32(2000))  # the midpoint above it rounds up
    values = np.array([[low], [np.nextafter(low, np.float32(2000))]] * 20)
    options = {"trees": 3, "depth": 2, "min_split": 2}
    member = learners.learn("forest", options, values, np.arange(40) % 2, "sklearn", 0)
    assert member.logits(values[:2].T).argmax(0).tolist() == [0, 1]


@pytest.mark.parametrize("k", [1, 8])
def test_knn_votes_as_scikit_learn(k):
    expected = KNeighborsClassifier(k).fit(*points(4)).predict_proba(NEW.T)
    np.testing.assert_allclose(np.exp(logits("knn", {"k": k}, 4)) - VOTE_FLOOR, expected, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_logistic_equals_scikit_learn(classes):
    odds = np.exp(logits("logistic", {"C": 1.0}, classes))
    expected = LogisticRegression().fit(*points(classes)).predict_proba(NEW.T)
    np.testing.assert_allclose(odds / odds.sum(1, keepdims=True), expected, atol=1e-5)
