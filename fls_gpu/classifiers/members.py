"""The trained classifiers that a model blends, as plain arrays that run on NumPy or CuPy."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from fls_gpu.classifiers.space import Arrays, squared_distances

KERNELS = ("linear", "poly", "rbf", "sigmoid")
MOST_DEPTH = 64
VOTE_FLOOR = 0.02  # added to a share of votes, so that its logarithm is finite


@dataclass(frozen=True, eq=False)
class Member:
    """One classifier. The model's logits are the sum of `weight` x its members' logits."""

    kind: str
    options: dict[str, Any]
    arrays: Arrays
    weight: float = 1.0

    def logits(self, rows: Any, xp: Any = np) -> Any:
        """Evidence for each class, [class, row], from scaled rows, [feature, row]."""
        return KINDS[self.kind].logits(self.arrays, self.options, rows, xp)


def _logistic(arrays: Arrays, options: dict[str, Any], rows: Any, xp: Any) -> Any:
    return arrays["weights"] @ rows + arrays["bias"][:, None]


def _knn(arrays: Arrays, options: dict[str, Any], rows: Any, xp: Any) -> Any:
    points = arrays["points"]
    k = min(options["k"], len(points))
    if xp is not np and find_spec("cuml"):
        from cuml.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=k, output_type="cupy").fit(points)
        near = search.kneighbors(rows.T, return_distance=False)
    else:
        distances = xp.ascontiguousarray(squared_distances(points, rows, xp).T)
        near = distances.argmin(1)[:, None] if k == 1 else distances.argpartition(k - 1, 1)[:, :k]
    return xp.log(arrays["votes"][near.T].mean(0).T + VOTE_FLOOR)


def _svm(arrays: Arrays, options: dict[str, Any], rows: Any, xp: Any) -> Any:
    """Each class's worst margin against another: positive only if it wins every duel."""
    points, duals, kernel = arrays["points"], arrays["duals"], options["kernel"]
    if kernel == "rbf":
        gram = squared_distances(points, rows, xp)
        gram *= -options["gamma"]
        # The floor keeps out subnormal numbers, which are slow.
        xp.exp(xp.maximum(gram, -40, out=gram), out=gram)
    else:
        gram = points.astype(float) @ rows  # these kernels' sums cancel too far for float32
        if kernel != "linear":
            gram = options["gamma"] * gram + options["coef0"]
            gram = xp.tanh(gram) if kernel == "sigmoid" else gram ** options["degree"]
    # Points are sorted by class; pull[i, j] is what class i's points add to its duel with j.
    ends = options["ends"]
    pull = xp.stack([duals[a:b].T @ gram[a:b] for a, b in zip([0, *ends], ends, strict=False)])
    return (pull - pull.transpose(1, 0, 2) + arrays["bias"][:, :, None]).min(1)


def forest_votes(arrays: Arrays, rows: Any, xp: Any) -> Any:
    """The trees' mean vote, [row, class]. A leaf is its own child, so all rows step together."""
    columns = xp.arange(rows.shape[1])
    node = xp.repeat(arrays["roots"][:, None], len(columns), 1)
    for _ in range(int(arrays["depths"].max())):
        right = rows[arrays["feature"][node], columns] > arrays["threshold"][node]
        node = arrays["children"][node, right.astype(xp.uint8)]
    return arrays["votes"][node].mean(0)


def _forest(arrays: Arrays, options: dict[str, Any], rows: Any, xp: Any) -> Any:
    if xp is np:
        from fls_gpu.classifiers.trees import walk

        votes = walk(np.ascontiguousarray(rows), **arrays)
    else:
        votes = forest_votes(arrays, rows, xp)
    return xp.log(votes.T + VOTE_FLOOR)


def _whole(value: Any, low: int, high: float) -> bool:
    return type(value) is int and low <= value <= high


def _svm_sound(arrays: Arrays, options: dict[str, Any], features: int) -> bool:
    ends, points = options["ends"], len(arrays["points"])
    return (
        options["kernel"] in KERNELS
        and 0 < options["gamma"] < 1e30
        and abs(options["coef0"]) < 1e30
        and _whole(options["degree"], 1, 10)
        and len(ends) == len(arrays["bias"])
        and all(_whole(end, 0, points) for end in ends)
    )


def _forest_sound(arrays: Arrays, options: dict[str, Any], features: int) -> bool:
    return bool(
        max(arrays["roots"].max(), arrays["children"].max()) < len(arrays["votes"])
        and arrays["feature"].max() < features
        and arrays["depths"].max() <= MOST_DEPTH
        and arrays["votes"].min() >= 0
    )


@dataclass(frozen=True)
class Kind:
    """How a kind of member runs, and what its arrays must be for that to be safe.

    `layout` gives each array's type and axes; axes of the same name have the same length.
    """

    logits: Callable[[Arrays, dict[str, Any], Any, Any], Any]
    layout: dict[str, str]
    sound: Callable[[Arrays, dict[str, Any], int], bool] = lambda *_: True


KINDS = {
    "logistic": Kind(_logistic, {"weights": "float32 class feature", "bias": "float32 class"}),
    "knn": Kind(
        _knn,
        {"points": "float32 point feature", "votes": "float32 point class"},
        lambda arrays, options, _: _whole(options["k"], 1, np.inf) and arrays["votes"].min() >= 0,
    ),
    "svm": Kind(
        _svm,
        {
            "points": "float32 point feature",
            "duals": "float32 point class",
            "bias": "float32 class class",
        },
        _svm_sound,
    ),
    "forest": Kind(
        _forest,
        {
            "roots": "uint32 tree",
            "depths": "uint32 tree",
            "children": "uint32 node two",
            "feature": "uint32 node",
            "threshold": "float32 node",
            "votes": "float32 node class",
        },
        _forest_sound,
    ),
}
