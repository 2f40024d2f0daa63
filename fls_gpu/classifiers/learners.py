"""Trains one member on scikit-learn or cuML, keeping only its arrays."""

import warnings
from importlib import import_module
from itertools import combinations
from typing import Any

import numpy as np

from fls_gpu.classifiers.members import Member
from fls_gpu.classifiers.space import Arrays

ROWS_PER_TREE = 10_000
SVM_ITERATIONS = 50_000  # the far corners of the grid would not converge for minutes
NO_DUEL = 1e30  # a class's margin against itself, so that it is never the worst


def learn(
    kind: str, options: dict[str, Any], points: Any, labels: Any, library: str, seed: int
) -> Member:
    """Train on scaled points, [point, feature], whose labels run from 0 with none missing.

    `library` is `sklearn` or `cuml`.
    """
    points = np.ascontiguousarray(points)
    with warnings.catch_warnings():
        # A setting that fails to converge loses the cross-validation, which is warning enough.
        warnings.filterwarnings("ignore", ".*(terminated early|failed to converge|unique classes)")
        if kind == "svm":
            return _svm(options, points, labels, library)
        if kind == "forest":
            forest = make_forest(options, len(labels), library, seed).fit(points, labels)
            arrays = forest_arrays(forest.as_sklearn() if library == "cuml" else forest)
        elif kind == "logistic":
            arrays = _logistic(options, points, labels)
        else:
            arrays = {"points": points, "votes": np.eye(labels.max() + 1, dtype=np.float32)[labels]}
    return Member(kind, options, arrays)


def _logistic(options: dict[str, Any], points: Any, labels: Any) -> Arrays:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=options["C"], max_iter=200).fit(points, labels)
    weights, bias = fitted.coef_, fitted.intercept_
    if len(bias) == 1:
        weights, bias = np.vstack([-weights, weights]) / 2, np.hstack([-bias, bias]) / 2
    return {"weights": weights.astype(np.float32), "bias": bias.astype(np.float32)}


def make_svm(options: dict[str, Any], library: str) -> Any:
    """An untrained SVM of either library."""
    own = {"output_type": "numpy"} if library == "cuml" else {}
    return import_module(f"{library}.svm").SVC(**options, max_iter=SVM_ITERATIONS, **own)


def _svm(options: dict[str, Any], points: Any, labels: Any, library: str) -> Member:
    count = labels.max() + 1
    # duals[p, j] weighs point p in its own class's duel with class j.
    duals = np.zeros((len(labels), count), np.float32)
    bias = np.zeros((count, count), np.float32)
    if library == "cuml" or count == 2:
        # cuML gives coefficients only for two classes.
        for i, j in combinations(range(count), 2):
            pair = np.flatnonzero((labels == i) | (labels == j))
            svm = make_svm(options, library).fit(points[pair], (labels[pair] == j).astype(np.int32))
            support = pair[svm.support_]
            duals[support, i + j - labels[support]] = np.abs(svm.dual_coef_).ravel()
            bias[i, j] = -np.ravel(svm.intercept_)[0]
    else:
        svm = make_svm(options, library).fit(points, labels)
        for slot, coefficients in enumerate(np.abs(svm.dual_coef_)):
            duals[svm.support_, slot + (slot >= labels[svm.support_])] = coefficients
        bias[np.triu_indices(count, 1)] = svm.intercept_
    bias = bias - bias.T
    np.fill_diagonal(bias, NO_DUEL)
    support = np.flatnonzero(duals.any(1))
    support = support[np.argsort(labels[support], kind="stable")]
    ends = np.bincount(labels[support], minlength=count).cumsum().tolist()
    arrays = {"points": points[support], "duals": duals[support], "bias": bias}
    return Member("svm", {**options, "ends": ends}, arrays)


def make_forest(options: dict[str, Any], rows: int, library: str, seed: int) -> Any:
    """An untrained random forest of either library."""
    share = min(ROWS_PER_TREE / rows, 1.0)
    own = {} if library == "cuml" else {"n_jobs": -1 if rows > 1000 else 1}
    return import_module(f"{library}.ensemble").RandomForestClassifier(
        n_estimators=options["trees"],
        max_depth=options["depth"],
        min_samples_split=options["min_split"],
        random_state=seed,
        **({"max_samples": share} if share < 1 else {}),
        **own,
    )


def forest_arrays(forest: Any) -> Arrays:
    """The nodes of a scikit-learn forest's trees, end to end."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def joined(name: str) -> Any:
        return np.concatenate([getattr(tree, name) for tree in trees])

    children = np.stack([joined("children_left"), joined("children_right")], 1)
    leaf = children[:, 0] < 0
    children += np.repeat(roots, sizes)[:, None]
    children[leaf] = np.flatnonzero(leaf)[:, None]
    exact = np.where(leaf, 0, joined("threshold"))
    threshold = exact.astype(np.float32)
    # Rounding down keeps every comparison with a float32 as it was.
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
    votes = np.where(leaf[:, None], joined("value")[:, 0], 0)
    return {
        "roots": roots.astype(np.uint32),
        "depths": np.array([tree.max_depth for tree in trees], np.uint32),
        "children": children.astype(np.uint32),
        "feature": np.where(leaf, 0, joined("feature")).astype(np.uint32),
        "threshold": threshold,
        "votes": (votes / votes.sum(1, keepdims=True).clip(1e-30)).astype(np.float32),
    }
