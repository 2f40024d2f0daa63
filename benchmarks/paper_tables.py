"""Redoes the segment paper's Tables 6 to 12 without leakage, and scores `auto` on blocks of time.

FLS_TEST_DATA=... python -m benchmarks.paper_tables [--only tables|pairs|blocks]
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import harness
from fls_gpu.classifiers import Examples, cross_validate, fit, read_examples
from fls_gpu.classifiers.candidates import Candidate
from fls_gpu.classifiers.folds import make_folds
from fls_gpu.classifiers.studies import pair_accuracy

CLASSES = ["Pole", "Boat Hull", "Stone", "Fish", "Swimmer"]
FOREST = {"trees": 100, "depth": 5, "min_split": 10}
KERNEL = {"gamma": 41.55, "C": 28.45}
# The paper's polynomial has degree 0.49, which libsvm lacks: the cubic's grid is searched instead.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "linear SVM": ("svm", {"kernel": "linear"}),
    "polynomial SVM": ("svm", {"kernel": "poly"}),
    "RBF SVM": ("svm", {"kernel": "rbf", **KERNEL}),
    "forest": ("forest", FOREST),
    "1-NN": ("knn", {"k": 1}),
    "8-NN": ("knn", {"k": 8}),
    "28-NN": ("knn", {"k": 28}),
}
# As printed in dos Santos et al., Sensors 2017: accuracy, then the recall of each of CLASSES.
PRINTED = {
    (7, "linear SVM"): (84.40, 81.63, 84.61, 100, 88.88, 50),
    (7, "polynomial SVM"): (77.98, 79.59, 53.84, 100, 88.89, 25),
    (7, "RBF SVM"): (77.98, 79.59, 30.76, 100, 100, 37.5),
    (8, "forest"): (83.48, 83.67, 69.23, 100, 100, 25),
    (9, "1-NN"): (81.65, 85.71, 30.76, 100, 94.44, 62.5),
    (9, "8-NN"): (53.21, 48.97, 46.15, 100, 38.88, 0),
    (9, "28-NN"): (51.37, 53.06, 46.15, 100, 16.67, 0),
    (10, "linear SVM"): (75.22, 67.34, 38.46, 100, 94.44, 75),
    (10, "polynomial SVM"): (66.97, 51.02, 84.61, 100, 88.89, 0),
    (10, "RBF SVM"): (89.90, 83.67, 84.61, 100, 100, 87.5),
    (11, "forest"): (78.89, 67.34, 61.53, 90.47, 100, 100),
    (12, "1-NN"): (93.57, 85.71, 100, 100, 100, 100),
    (12, "8-NN"): (61.46, 44.89, 61.53, 95.23, 66.67, 62.5),
    (12, "28-NN"): (57.25, 49.37, 23.80, 91.08, 83.14, 10.81),
}
# Table 6 above its diagonal, row by row.
PRINTED_PAIRS = (
    (87.57, 80.22, 83.23, 83.23, 86.81, 87.94, 80.22, 86.44, 86.81),
    (80.60, 87.38, 87.57, 85.12, 86.81, 79.28, 81.73, 85.12),
    (67.60, 66.10, 84.74, 88.79, 51.60, 81.35, 84.74),
    (61.01, 87.57, 89.07, 82.29, 87.38, 87.57),
    (87.38, 89.83, 78.90, 88.70, 87.38),
    (85.31, 83.99, 84.93, 83.05),
    (84.55, 84.18, 84.93),
    (81.73, 83.99),
    (84.93,),
)


def pairs(examples: Examples) -> None:
    judge = Candidate("forest", FOREST, most_rows=10_000)
    ours = 100 * pair_accuracy(examples, judge, balance=True, split="time")
    print("Table 6: the balanced forest on each pair of features; blocks of time (printed)")
    cells = {
        f"{row + 1} {ours.index[row]}": {
            column + 1: f"{ours.to_numpy()[row, column]:.1f} ({figure:.1f})"
            for column, figure in enumerate(printed, row + 1)
        }
        for row, printed in enumerate(PRINTED_PAIRS)
    }
    print(pd.DataFrame(cells).T.to_string(na_rep=""))


def tables(examples: Examples) -> None:
    """The paper's classifiers, each deciding by its own vote, so that none answers `unknown`."""
    table, rows = examples.table, []
    splits = {split: make_folds(table, split).pairs for split in ("random", "time")}
    for (number, name), printed in PRINTED.items():
        method, options = MODELS[name]
        row = {"table": number, "model": name, "balanced": number >= 10, "printed": printed[0]}
        for split, folds in splits.items():
            right = np.zeros(len(table), bool)
            for train, test in folds:
                known = replace(examples, table=table.iloc[train])
                model = fit(known, method, scaling="minmax", balance=number >= 10, **options)
                guess = model.probabilities(table.iloc[test]).idxmax(axis=1)
                right[test] = (guess == table["label"].iloc[test]).to_numpy()
            row[split] = 100 * right.mean()
        recall = 100 * pd.Series(right).groupby(table["label"]).mean()
        for label, figure in zip(CLASSES, printed[1:], strict=True):
            row[label] = f"{recall[label]:.0f} ({figure:.0f})"
        rows.append(row)
    print("Tables 7 to 12: accuracy as printed, on random rows and on blocks of time,")
    print("then each class's recall on blocks of time (printed)")
    print(pd.DataFrame(rows).to_string(index=False, float_format="%.1f"))


def blocks(examples: Examples) -> None:
    """Our methods as they come, and `auto` again with the blocks' edges moved."""
    table, rows = examples.table, []
    runs = [(method, False, 0) for method in ("knn", "svm", "forest", "logistic", "auto")]
    runs += [("auto", True, 0), *(("auto", False, shift) for shift in (4, 8, 12, 16))]
    for method, balance, shift in runs:
        shifted = replace(examples, table=table.assign(image=table["image"] + shift))
        scores = cross_validate(shifted, method, split="time", balance=balance)
        found = scores.to_dict()
        if (method, balance, shift) == ("auto", False, 0):
            print(scores.to_text(), end="\n\n")
        percent = {key: 100 * found[key] for key in ("accuracy", "macro_f1", "calibration_error")}
        percent["mean of folds' macro_f1"] = 100 * np.mean([f["macro_f1"] for f in found["folds"]])
        rows.append({"method": method, "balanced": balance, "edges moved": shift, **percent})
    print(pd.DataFrame(rows).to_string(index=False, float_format="%.1f"))


def main() -> None:
    parts = {"pairs": pairs, "tables": tables, "blocks": blocks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    examples = read_examples(harness.data("aracati2014/segments.csv"))
    for name in [only] if only else parts:
        parts[name](examples)
        print(flush=True)


if __name__ == "__main__":
    main()
