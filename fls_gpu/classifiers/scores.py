"""How well a model or a method classifies rows that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import schema
from fls_gpu.classifiers.candidates import checked
from fls_gpu.classifiers.examples import Examples
from fls_gpu.classifiers.folds import make_folds
from fls_gpu.classifiers.model import Model
from fls_gpu.classifiers.training import fit
from fls_gpu.errors import ModelError


@dataclass(frozen=True, eq=False)
class Scores:
    """`rows` has the `label`, `class`, `confidence` and `fold` of each scored row.

    Figures pool all rows, and `unknown` counts as wrong. Spreads are deviations between folds.
    """

    rows: pd.DataFrame
    method: str
    held_out: str

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts, with a row for each label and a column for each class given, labels first."""
        return _confusion(self.rows)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as JSON values. Scores are fractions."""
        confusion = self.confusion
        folds = [_figures(_confusion(rows)) for _, rows in self.rows.groupby("fold")]
        return {
            "method": self.method,
            "held_out": self.held_out,
            **_figures(confusion),
            "spread": {
                "accuracy": _spread(folds, "accuracy"),
                "macro_f1": _spread(folds, "macro_f1"),
                "recall": {c: _spread([f["recall"] for f in folds], c) for c in confusion.index},
            },
            "unknown": float((self.rows["class"] == schema.UNKNOWN).mean()),
            "calibration_error": _calibration_error(self.rows),
            "confusion": {
                "labels": confusion.index.tolist(),
                "classes": confusion.columns.tolist(),
                "counts": confusion.to_numpy().tolist(),
            },
            "folds": folds,
        }

    def to_text(self) -> str:
        """The figures for reading, in percent."""
        found, confusion = self.to_dict(), self.confusion
        spread = found["spread"]

        def percent(value: float, deviation: float | None) -> str:
            return f"{value:6.1%}" + ("" if deviation is None else f" +/- {100 * deviation:4.1f}")

        width = max(len(str(name)) for name in ["Class", *confusion.index])
        return "\n".join(
            [
                f"Method:   {self.method}",
                f"Held out: {self.held_out}",
                f"Rows:     {found['rows']}, of which {found['unknown']:.1%} unknown",
                f"Accuracy: {percent(found['accuracy'], spread['accuracy'])}",
                f"Macro-F1: {percent(found['macro_f1'], spread['macro_f1'])}",
                f"Confidence is off by {found['calibration_error']:.1%} on average.",
                "",
                f"{'Class':{width}}     Rows  Precision  Recall",
                *(
                    f"{name:{width}}  {confusion.loc[name].sum():7}  "
                    f"{found['precision'][name]:9.1%}  {percent(recall, spread['recall'][name])}"
                    for name, recall in found["recall"].items()
                ),
                "",
                "Labels down, the model's classes across:",
                confusion.to_string(),
            ]
        )


def _confusion(rows: pd.DataFrame) -> pd.DataFrame:
    counts = rows.groupby(["label", "class"]).size().unstack(fill_value=0)
    order = [*counts.index, *counts.columns.difference(counts.index)]
    return counts.reindex(columns=order, fill_value=0).rename_axis(index=None, columns=None)


def _figures(confusion: pd.DataFrame) -> dict[str, Any]:
    counts = confusion.to_numpy()
    right, labelled = counts.diagonal(), counts.sum(1)
    given = counts.sum(0)[: len(right)]
    return {
        "rows": int(counts.sum()),
        "accuracy": float(right.sum() / counts.sum()),
        "macro_f1": float(np.mean(2 * right / (labelled + given))),
        "recall": dict(zip(confusion.index, (right / labelled).tolist(), strict=True)),
        "precision": dict(zip(confusion.index, (right / given.clip(1)).tolist(), strict=True)),
    }


def _spread(folds: list[dict[str, Any]], key: str) -> float | None:
    values = [fold[key] for fold in folds if key in fold]
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def _calibration_error(rows: pd.DataFrame) -> float:
    """The mean gap between confidence and accuracy, over ten bands of confidence."""
    excess = rows["confidence"] - (rows["class"] == rows["label"])
    band = (rows["confidence"] * 10).astype(int).clip(upper=9)
    return float(excess.groupby(band).sum().abs().sum() / len(rows))


def score(model: Model, examples: Examples, *, device: str = "auto") -> Scores:
    """A trained model's scores on labelled rows, which should be new to it."""
    examples = examples.labelled()
    table = examples.table
    model.check(examples.unit, table.columns)
    try:
        parts = [test for _, test in make_folds(table).pairs]
    except ModelError:  # too few rows to give a spread
        parts = []
    fold = np.zeros(len(table), int)
    for number, part in enumerate(parts):
        fold[part] = number
    rows = model.predict(table, device).assign(label=table["label"], fold=fold)
    return Scores(rows, model.method, "nothing; valid only if the model never saw these scenes")


def cross_validate(
    examples: Examples,
    method: str = "auto",
    *,
    split: str = "auto",
    folds: int = 5,
    features: Sequence[str] | None = None,
    device: str = "auto",
    seed: int = 0,
    **options: Any,
) -> Scores:
    """A method's scores, with all of `fit` done anew on each fold's training rows.

    `split` is `auto`, `scene`, `recording`, `source`, `time` or `random`.
    """
    examples = examples.labelled()
    table, features = examples.table, examples.features(features)
    examples.matrix(features)  # a bad value is reported by its place in the whole table
    made = make_folds(table, split, folds, checked("seed", seed))
    parts = []
    for number, (train, test) in enumerate(made.pairs):
        known, held = replace(examples, table=table.iloc[train]), table.iloc[test]
        try:
            model = fit(known, method, features=features, device=device, seed=seed, **options)
        except ModelError as error:
            raise ModelError(f"With {len(test)} of {len(table)} rows held out: {error}") from None
        parts.append(model.predict(held, device).assign(label=held["label"], fold=number))
    return Scores(pd.concat(parts).sort_index(), method, f"{len(parts)} folds of {made.held_out}")
