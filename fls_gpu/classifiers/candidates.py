"""The settings that each method tries in cross-validation."""

from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np

from fls_gpu.classifiers.members import KERNELS, MOST_DEPTH
from fls_gpu.classifiers.space import SCALINGS
from fls_gpu.errors import SettingsError

METHODS = ("auto", "knn", "svm", "forest", "logistic")
PAPER_GRID = tuple(np.geomspace(0.1, 60, 5).round(2).tolist())
# The most rows that each kind trains on. Those of `auto` bound the cost of classifying a row.
MOST_ROWS = {"logistic": 50_000, "svm": 10_000, "forest": 100_000, "knn": 50_000}
AUTO_ROWS = {**MOST_ROWS, "logistic": 20_000, "svm": 2500, "knn": 500}
# The type and range of each numeric option.
NUMBERS: dict[str, tuple[type, float, float]] = {
    "seed": (int, 0, 2**32 - 1),
    "k": (int, 1, 1000),
    "trees": (int, 1, 2000),
    "depth": (int, 1, MOST_DEPTH),
    "min_split": (int, 2, 1_000_000),
    "degree": (int, 1, 10),
    "C": (float, 1e-6, 1e6),
    "gamma": (float, 1e-6, 1e6),
    "coef0": (float, -1e6, 1e6),
}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A kind of member with every option set."""

    kind: str
    options: dict[str, Any]
    most_rows: int


def candidates(
    method: str, features: int, scaling: str, options: dict[str, Any]
) -> list[Candidate]:
    """The method's grid. An option that is given fixes that axis of it."""
    if method not in METHODS:
        raise SettingsError(f"Unknown method {method!r}. Use one of {', '.join(METHODS)}.")
    if scaling not in SCALINGS:
        raise SettingsError(f"Unknown scaling {scaling!r}. Use {' or '.join(SCALINGS)}.")
    # Squared distances between standardised rows grow with the number of features.
    gammas = PAPER_GRID if scaling == "minmax" else [g / features for g in (0.1, 0.3, 1, 3)]
    grids: dict[str, dict[str, Any]] = {
        "logistic": {"C": [0.1, 1.0, 10.0]},
        "svm": {"kernel": KERNELS, "gamma": gammas, "C": PAPER_GRID, "degree": [3], "coef0": [1.0]},
        "forest": {"trees": [100], "depth": [16], "min_split": [2]},
        "knn": {"k": [1, 8, 28]},
    }
    if method == "auto":
        grids["svm"] |= {"kernel": ["rbf"], "gamma": gammas[:3], "C": [3.0, 30.0]}
    else:
        grids = {method: grids[method]}
    for name, value in options.items():
        if name not in grids.get(method, {}):
            known = ", ".join(["balance", "scaling", *grids.get(method, {})])
            raise SettingsError(f"The method {method} has no option {name!r}. It has: {known}.")
        grids[method][name] = [checked(name, value)]
    found = []
    for kind, grid in grids.items():
        for values in product(*grid.values()):
            chosen = dict(zip(grid, values, strict=True))
            if chosen.get("kernel") == "linear" and chosen["gamma"] != grid["gamma"][0]:
                continue
            if chosen.get("kernel") == "sigmoid" and "coef0" not in options:
                chosen["coef0"] = 0.0
            rows = AUTO_ROWS if method == "auto" else MOST_ROWS
            found.append(Candidate(kind, chosen, rows[kind]))
    return found


def check_options(method: str, options: dict[str, Any]) -> None:
    """Refuse a method or an option of `fit`, before any work is spent on the examples."""
    own = {name: value for name, value in options.items() if name not in ("balance", "scaling")}
    candidates(method, 1, options.get("scaling", "log"), own)


def checked(name: str, value: Any) -> Any:
    """An option's value as a plain JSON type, if it is allowed."""
    if name == "kernel":
        if value not in KERNELS:
            raise SettingsError(f"Unknown kernel {value!r}. Use one of {', '.join(KERNELS)}.")
        return value
    kind, low, high = NUMBERS[name]
    if not (isinstance(value, Integral if kind is int else Real) and low <= float(value) <= high):
        number = "a whole number" if kind is int else "a number"
        raise SettingsError(f"{name} must be {number} from {low:,} to {high:,}, not {value!r}.")
    return kind(value)
