"""The segment paper's studies of which features tell the classes apart."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from fls_gpu.classifiers.blas import one_blas_thread
from fls_gpu.classifiers.candidates import Candidate
from fls_gpu.classifiers.examples import Examples
from fls_gpu.classifiers.folds import make_folds
from fls_gpu.classifiers.learners import learn
from fls_gpu.classifiers.model import all_logits
from fls_gpu.classifiers.pictures import draw_decision_map, draw_matrix, draw_ranges
from fls_gpu.classifiers.space import fit_scaling, scale
from fls_gpu.classifiers.training import Trainer, fit
from fls_gpu.errors import SettingsError
from fls_gpu.spreadsheets import write_csv

# Fifty features make 1,225 pairs, so each trial must be small.
PAIR_JUDGE = Candidate("knn", {"k": 8}, most_rows=1500)
PAIR_TEST_ROWS = 400  # in each fold


@one_blas_thread()
def pair_accuracy(
    examples: Examples, judge: Candidate = PAIR_JUDGE, *, balance: bool = False, split: str = "auto"
) -> pd.DataFrame:
    """The cross-validated accuracy of every pair of features, as a square table."""
    examples = examples.labelled()
    names = examples.features()
    values, labels = examples.matrix(names), pd.factorize(examples.table["label"], sort=True)[0]
    right, total = np.zeros((len(names), len(names))), 0
    trainer = Trainer(values, labels, balance, "sklearn", 0)
    for train, test in make_folds(examples.table, split).pairs:
        test = np.random.default_rng(0).permutation(test)[:PAIR_TEST_ROWS]
        used, present = trainer.sample(train, judge.most_rows), np.unique(labels[train])
        scaling = fit_scaling(values[:, train], "log")
        known, held = scale(values[:, used], scaling), scale(values[:, test], scaling)
        codes = np.searchsorted(present, labels[used])
        prior = trainer.prior(train, used)[:, None]
        for pair in map(list, combinations(range(len(names)), 2)):
            member = learn(judge.kind, judge.options, known[pair].T, codes, "sklearn", 0)
            guess = present[(all_logits(member, held[pair]) + prior).argmax(0)]
            right[pair, pair[::-1]] += (guess == labels[test]).sum()
        total += len(test)
    np.fill_diagonal(right, np.nan)
    return pd.DataFrame(right / total, list(names), list(names))


def write_studies(
    examples: Examples,
    folder: str | Path,
    pair: Sequence[str] | None = None,
    *,
    split: str = "auto",
) -> list[Path]:
    """Write ranges, correlations, pairs and a decision map, and return the files' paths.

    The map is of `pair`, or else of the best pair.
    """
    examples = examples.labelled()
    table, names = examples.table, examples.features()
    if len(names if pair is None else examples.features(pair)) < 2 or len(pair or "xy") != 2:
        raise SettingsError(f"A pair is two different features. The table has {', '.join(names)}.")
    pairs = pair_accuracy(examples, split=split)
    if pair is None:
        pair = [names[n] for n in divmod(int(np.nanargmax(pairs.to_numpy())), len(names))]
    table = table.astype(dict.fromkeys(names, float))
    values = table[list(names)]
    ranges, correlations = values.agg(["min", "median", "max"]).T, values.corr()
    paths: list[Path] = []

    def path(name: str) -> Path:
        paths.append(Path(folder) / name)
        return paths[-1]

    for name, found in (("ranges", ranges), ("correlations", correlations), ("pairs", pairs)):
        write_csv([found.reset_index(names="feature")], path(f"{name}.csv"))
    draw_ranges(table, names, path("ranges.png"))
    shades, title = 100 * correlations, "Pearson correlation of the features"
    draw_matrix(shades, shades, path("correlations.png"), title, "%", limits=(-100, 100))
    shades, title = 100 * pairs, "Held-out accuracy of each pair of features (8 neighbours)"
    draw_matrix(shades, shades, path("pairs.png"), title, "%")
    model = fit(examples, features=pair, device="cpu")
    draw_decision_map(model, table, path("decision-map.png"))
    return paths
