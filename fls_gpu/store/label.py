"""One label, as the store takes and gives it."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from fls_gpu.errors import SettingsError
from fls_gpu.spans import Spans

Box = tuple[float, float, float, float]  # left, top, right and bottom edges in source pixels
ORIGINS = ("person", "imported", "propagated")  # the most trusted first
KINDS = ("cells", "box")
MAX_NAME = 200


@dataclass(frozen=True, eq=False, slots=True)
class Label:
    """A class for some cells of a frame. With the kind `box`, the object lies within them."""

    frame: int
    spans: Spans
    label: str
    origin: str = "person"
    kind: str = "cells"
    box: Box | None = None


def as_labels(table: pd.DataFrame) -> list[Label]:
    """The rows of `Labels.read` as labels."""
    return list(map(Label, *(table[field].tolist() for field in Label.__dataclass_fields__)))


def class_name(name: str) -> str:
    """A class's name without the differences that nobody can see."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    unprintable = not name.isprintable() and {"Cc", "Cs"} & {*map(unicodedata.category, name)}
    if not 0 < len(name) <= MAX_NAME or unprintable:
        raise SettingsError(
            f"{name[:40]!r} cannot name a class. Use 1 to {MAX_NAME} printable characters."
        )
    return name


def to_row(label: Label) -> tuple[Any, ...]:
    spans = np.asarray(label.spans)
    rows = sorted(spans.tolist()) if spans.shape[1:] == (3,) else []
    if label.frame < 0 or not rows or not all(0 <= r < 32767 > b > a >= 0 for r, a, b in rows):
        raise SettingsError(f"A label on frame {label.frame} has no cells. Put it on the frame.")
    if label.origin not in ORIGINS or label.kind not in KINDS:
        raise SettingsError(
            f"A label's origin is one of {ORIGINS} and its kind one of {KINDS}, not "
            f"{label.origin!r} and {label.kind!r}."
        )
    blob = np.array(rows, "<i2").tobytes()
    outline = xxhash.xxh3_64_intdigest(blob, KINDS.index(label.kind)) >> 1
    box = None if label.box is None else np.array(label.box, "<f8").tobytes()
    origin = ORIGINS.index(label.origin)
    return int(label.frame), outline, blob, label.kind, box, origin, class_name(label.label)
