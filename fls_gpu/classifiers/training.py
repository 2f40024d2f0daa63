"""Fits a model, choosing its members and their calibration by cross-validation."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import schema
from fls_gpu.backend import choose_device
from fls_gpu.classifiers.blas import one_blas_thread
from fls_gpu.classifiers.candidates import Candidate, candidates, checked
from fls_gpu.classifiers.examples import Examples
from fls_gpu.classifiers.folds import Folds, Rows, make_folds
from fls_gpu.classifiers.learners import learn
from fls_gpu.classifiers.members import Member
from fls_gpu.classifiers.model import Model, all_logits, softmax
from fls_gpu.classifiers.space import fit_cover, fit_scaling, nearest, scale
from fls_gpu.errors import ModelError

MOST_CLASSES = 200
HELD_OUT_ROWS = 2000  # scored in each fold
GRID_ROWS = 2500  # an SVM's grid is searched on this many
# Among a few scenes, the lowest held-out loss is often luck, and this blend does better on new
# ones. Another is chosen only if its loss is below CLEARLY_LOWER x this one's.
USUAL_BLEND = {"logistic", "svm", "forest"}
CLEARLY_LOWER = 0.9
MARGIN = 1.5  # x the distance within which 99% of held-out rows find a training row


def cut_level(sizes: Any, most: int) -> int:
    """The size to which the larger classes must be cut, to leave `most` rows in all."""
    sizes = np.sort(sizes)
    return int(((most - sizes.cumsum() + sizes) // np.arange(len(sizes), 0, -1)).max())


@dataclass(frozen=True, eq=False)
class Trainer:
    """The rows to learn from, [feature, row], and what all candidates share."""

    values: Any
    labels: Rows
    balance: bool
    library: str
    seed: int

    def sample(self, rows: Rows, most: int) -> Rows:
        """At most about `most` rows: rare classes whole, or replicated to balance them."""
        random = np.random.default_rng(self.seed)
        classes = [rows[self.labels[rows] == label] for label in np.unique(self.labels[rows])]
        sizes = [len(members) for members in classes]
        each = min(max(sizes), most // len(sizes)) if self.balance else cut_level(sizes, most)
        taken = [
            np.resize(
                random.permutation(members), each if self.balance else min(each, len(members))
            )
            for members in classes
        ]
        return np.sort(np.concatenate(taken))

    def prior(self, rows: Rows, used: Rows) -> Any:
        """The logits that undo a sampling, for the classes in it. Balancing is meant to stay."""
        present, counts = np.unique(self.labels[used], return_counts=True)
        prior = np.log(np.bincount(self.labels[rows])[present] / counts)
        return np.zeros_like(prior) if self.balance else prior

    def train(self, candidate: Candidate, rows: Rows, scaling: Any) -> tuple[Member, Any]:
        """A member for the classes in `rows`, and its prior."""
        used = self.sample(rows, candidate.most_rows)
        labels = np.unique(self.labels[used], return_inverse=True)[1]
        points = scale(self.values[:, used], scaling).T
        member = learn(candidate.kind, candidate.options, points, labels, self.library, self.seed)
        return member, self.prior(rows, used)


@dataclass(frozen=True, eq=False)
class _Trial:
    """A candidate's logits and prior for the held-out rows of all folds, each [class, row]."""

    candidate: Candidate
    logits: Any
    prior: Any  # -inf for a class that the fold did not train on


@one_blas_thread()
def fit(
    examples: Examples,
    method: str = "auto",
    *,
    features: Sequence[str] | None = None,
    device: str = "auto",
    seed: int = 0,
    balance: bool = False,
    scaling: str = "log",
    **options: Any,
) -> Model:
    """Train a model on the labelled rows.

    `balance` replicates the rows of rare classes. `options` fix what the method would otherwise
    choose: `k`; `kernel`, `gamma`, `C`, `degree`, `coef0`; `trees`, `depth`, `min_split`.
    """
    examples, seed = examples.labelled(), checked("seed", seed)
    names = examples.features(features)
    grid = candidates(method, len(names), scaling, options)
    labels, classes = pd.factorize(examples.table["label"], sort=True)
    _check_classes(list(classes), labels)
    library = "cuml" if choose_device(device).kind == "cuda" and find_spec("cuml") else "sklearn"
    trainer = Trainer(examples.matrix(names), labels, balance, library, seed)
    folds = _inner_folds(examples.table, seed)
    trials, truth, margin = _try_all(trainer, grid, folds, scaling)
    chosen, loss = _choose(trials, truth)

    scaler = fit_scaling(trainer.values, scaling)
    members, priors = [], []
    for candidate, weight in chosen:
        member, prior = trainer.train(candidate, np.arange(len(labels)), scaler)
        members.append(replace(member, weight=weight))
        priors.append(prior)
    rows = scale(trainer.values, scaler)
    # Where held-out rows repeat training rows, their distances say nothing.
    margin = max(margin, 0.25 * float(np.sqrt(rows.var(1).sum())), 0.01)
    return Model(
        features=names,
        classes=tuple(classes),
        unit=examples.unit,
        settings=json.loads(json.dumps(examples.settings)),
        training={
            "method": method,
            "rows": dict(zip(classes, np.bincount(labels).tolist(), strict=True)),
            "held_out": folds.held_out,
            "brier_score": round(loss, 6),
            "scaling": scaling,
            "balance": bool(balance),
            "library": library,
            "seed": seed,
        },
        scaling=scaler,
        cover=fit_cover(rows, margin),
        prior=np.mean(priors, 0).astype(np.float32),
        doubt=1 / (len(truth) + 2),
        members=tuple(members),
    )


def _check_classes(classes: list[str], labels: Rows) -> None:
    if len(classes) < 2:
        raise ModelError(
            f"Every label is {classes[0]!r}, so there is nothing to tell apart. Label a second "
            f"class, such as {schema.BACKGROUND!r} for what is no object."
        )
    if len(classes) > MOST_CLASSES:
        raise ModelError(
            f"There are {len(classes)} different labels, and the limit is {MOST_CLASSES}. "
            "Check that `label` holds classes, not names of single objects."
        )
    if (np.bincount(labels) > 1).sum() < 2:
        raise ModelError("Too few labels to train on. Label at least two segments of each class.")


def _inner_folds(table: pd.DataFrame, seed: int) -> Folds:
    count = 5 if len(table) <= 1000 else 3
    try:
        return make_folds(table, "auto", count)
    except ModelError:  # a few labels from one moment still make a first model
        return make_folds(table, "random", count, seed)


def _try_all(
    trainer: Trainer, grid: list[Candidate], folds: Folds, scaling: str
) -> tuple[list[_Trial], Rows, float]:
    """Each candidate's trial, the held-out rows' labels, and the margin for `unknown`."""
    labels, random = trainer.labels, np.random.default_rng(trainer.seed)
    results: list[list[Any]] = [[] for _ in grid]
    truth, distances = [], []
    for train, test in folds.pairs:
        present = np.unique(labels[train])
        test = random.permutation(test[np.isin(labels[test], present)])[:HELD_OUT_ROWS]
        if not len(test):
            continue
        scaler = fit_scaling(trainer.values[:, train], scaling)
        rows = scale(trainer.values[:, test], scaler)
        for candidate, result in zip(grid, results, strict=True):
            if candidate.kind == "svm" and len(grid) > 1:
                candidate = replace(candidate, most_rows=GRID_ROWS)
            member, prior = trainer.train(candidate, train, scaler)
            both = np.zeros((2, labels.max() + 1, len(test)), np.float32)
            both[0, present] = all_logits(member, rows)
            both[1], both[1, present] = -np.inf, prior[:, None]
            result.append(both)
        truth.append(labels[test])
        points = scale(trainer.values[:, trainer.sample(train, 5000)], scaler).T
        distances.append(nearest(points, rows)[1])
    trials = [_Trial(c, *np.concatenate(r, 2)) for c, r in zip(grid, results, strict=True)]
    margin = MARGIN * float(np.quantile(np.concatenate(distances), 0.99))
    return trials, np.concatenate(truth), margin


def _calibrate(logits: Any, prior: Any, truth: Rows) -> tuple[float, float]:
    """The lowest Brier score that a factor on the logits gives, and that factor."""
    from scipy.optimize import minimize_scalar

    # Platt's targets: n right answers out of n show a chance of (n + 1) / (n + 2), not of 1.
    doubt = 1 / (len(truth) + 2)
    target = np.full(logits.shape, doubt / (len(logits) - 1), np.float32)
    target[truth, np.arange(len(truth))] = 1 - doubt

    def loss(power: float) -> float:
        return float(((softmax(logits * 2 ** float(power) + prior) - target) ** 2).sum(0).mean())

    # The score is flat at both ends, so a coarse scan comes first.
    start = min(range(-6, 7, 2), key=loss)
    best = minimize_scalar(loss, bounds=(start - 2, start + 2), options={"xatol": 0.02})
    return float(best.fun), 2 ** float(best.x)


def _choose(trials: list[_Trial], truth: Rows) -> tuple[list[tuple[Candidate, float]], float]:
    """The best of each kind, then the best equal blend of those, with weights and its loss."""
    best: dict[str, tuple[float, float, _Trial]] = {}
    for trial in trials:
        loss, factor = _calibrate(trial.logits, trial.prior, truth)
        if loss < best.get(trial.candidate.kind, (np.inf,))[0]:
            best[trial.candidate.kind] = loss, factor, trial
    blends = []
    for size in range(1, len(best) + 1):
        for blend in combinations(best.values(), size):
            logits = np.mean([factor * trial.logits for _, factor, trial in blend], 0)
            loss, again = _calibrate(logits, np.mean([t.prior for *_, t in blend], 0), truth)
            blends.append(([(t.candidate, again * factor / size) for _, factor, t in blend], loss))

    def handicapped(blend: tuple[list[tuple[Candidate, float]], float]) -> float:
        usual = {candidate.kind for candidate, _ in blend[0]} == USUAL_BLEND
        return blend[1] * (CLEARLY_LOWER if usual else 1)

    return min(blends, key=handicapped)
