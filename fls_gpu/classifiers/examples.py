"""Labelled rows of features, which models are trained and scored on."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fls_gpu import schema
from fls_gpu.errors import ModelError, SettingsError, SourceError

UNIT_WORDS = {"m": "metres", "px": "pixels", None: "unknown units"}


@dataclass(frozen=True, eq=False)
class Examples:
    """A table of features with a `label` column.

    The columns `recording`, `scene`, `source`, `image`, `frame` and `time`, where present, say
    which rows are held out together. `settings` is recorded in the model.
    """

    table: pd.DataFrame
    unit: schema.Unit | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def labelled(self) -> "Examples":
        """The rows that have a class, with labels as text. `unknown` is no class."""
        if "label" not in self.table:
            raise ModelError("The table has no `label` column. Add one with each row's class.")
        codes, values = pd.factorize(self.table["label"])
        names = np.array([*map(_class_name, values), ""], dtype=object)  # code -1 is a gap
        keep = ~np.isin(names, ["", schema.UNKNOWN])[codes]
        if not keep.any():
            raise ModelError("No row has a label. Label some segments, or import labels.")
        table = self.table[keep].assign(label=names[codes[keep]])
        return replace(self, table=table.reset_index(drop=True))

    def features(self, wanted: Sequence[str] | None = None) -> tuple[str, ...]:
        """The wanted features once checked, or else every declared one that the table has."""
        have = [n for n in schema.TRAINABLE if n in self.table and self.table[n].notna().any()]
        chosen = tuple(dict.fromkeys(have if wanted is None else wanted))
        if not chosen:
            raise ModelError(
                "The table has no feature to learn from. Name its columns as the features are "
                f"named: {', '.join(schema.names(schema.PAPER_FEATURES))}, and so on."
            )
        if bad := [name for name in chosen if name not in have]:
            raise SettingsError(
                f"Cannot learn from {', '.join(bad)}. This table's features: {', '.join(have)}."
            )
        return chosen

    def matrix(self, features: Sequence[str]) -> NDArray[np.float32]:
        """The features as [feature, row], every one finite."""
        values = feature_matrix(self.table, features)
        for name, finite in zip(features, np.isfinite(values), strict=True):
            if not finite.all():
                raise ModelError(
                    f"`{name}` is empty or infinite in {(~finite).sum()} labelled rows, first in "
                    f"number {finite.argmin() + 1}. Fill it in, or leave out those rows or it."
                )
        return values


def _class_name(label: object) -> str:
    # A column of class numbers with gaps is read as floats.
    whole = isinstance(label, float) and label.is_integer()
    return (f"{label:.0f}" if whole else str(label)).strip()


def feature_matrix(table: pd.DataFrame, features: Sequence[str]) -> NDArray[np.float32]:
    """Some columns as [feature, row], with NaN for gaps."""
    values = np.empty((len(features), len(table)), np.float32)
    for row, name in zip(values, features, strict=True):
        try:
            with np.errstate(over="ignore"):
                row[:] = table[name].to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ModelError(f"`{name}` must hold only numbers ({error}).") from None
    return values


def one_spelling(labels: "pd.Series[str]") -> "pd.Series[str]":
    """Labels that differ only as typing does, such as `Pole` and `pole.`, in the commonest form."""
    first: dict[str, str] = {}
    spelling = {}
    for label in labels.value_counts().index:
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        reserved = key in (schema.BACKGROUND, schema.UNKNOWN)
        spelling[label] = key if reserved else first.setdefault(key, label)
    return labels.map(spelling)


def read_examples(path: str | Path) -> Examples:
    """A CSV or Parquet table of features. Its unit is that of its `unit` column, if any."""
    from fls_gpu.tables import read_table

    table = read_table(path, required=["label"], text=["recording", "scene"])
    found = set(table["unit"].dropna()) if "unit" in table else set()
    units = {str(unit).strip().lower() for unit in found} - {""}
    if len(units) > 1 or not units <= set(get_args(schema.Unit)):
        raise SourceError(
            f"{path}: the `unit` column holds {', '.join(sorted(units))}. "
            "It must be `m` in every row, or `px` in every row."
        )
    for name in {"label", "scene", "recording"} & {*table.columns}:
        table[name] = one_spelling(table[name])
    return Examples(table, cast("schema.Unit | None", next(iter(units), None)))


def combine(parts: Sequence[Examples]) -> Examples:
    """Several sets as one, with the features and settings that they share.

    A set with no `recording` column counts as one recording.
    """
    if not parts:
        raise ModelError("There are no examples. Give a labelled archive or a feature table.")
    if len(parts) == 1:
        return parts[0]
    if len(units := {part.unit for part in parts}) > 1:
        raise ModelError(
            f"The examples mix {' and '.join(sorted(UNIT_WORDS[unit] for unit in units))}, so "
            "their sizes cannot be compared. Use sources that have the same unit."
        )
    shared = set.intersection(*(set(part.features()) for part in parts))
    tables = [
        part.table if "recording" in part.table else part.table.assign(recording=f"set {number}")
        for number, part in enumerate(parts, 1)
    ]
    table = pd.concat(tables, ignore_index=True)
    table = table.drop(columns=list(set(schema.TRAINABLE) - shared), errors="ignore")
    settings = {
        key: value
        for key, value in parts[0].settings.items()
        if all(part.settings.get(key) == value for part in parts)
    }
    return Examples(table, parts[0].unit, settings)
