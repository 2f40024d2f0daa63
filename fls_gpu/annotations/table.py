"""Reads tables of labels, one object to a row."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.annotations.annotation import Annotation, Classes, own_fields, parsing, whole
from fls_gpu.errors import SourceError
from fls_gpu.geometry import MAX_BINS
from fls_gpu.tables import read_table

IMAGE = ("source", "filename", "file_name", "file", "image", "image_name", "image_path", "path")
LABEL = ("label", "class", "class_name", "category")
CELLS = ("bin_min", "bin_max", "beam_min", "beam_max")
CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
SIZED = (("x", "y", "w", "h"), ("x", "y", "width", "height"), ("left", "top", "width", "height"))


def read(path: Path, classes: Classes | None) -> Iterator[Annotation]:
    """Rows with a source or a frame, a label, and a box or spans."""
    numeric = {"position", *(name for names in (*CORNERS, *SIZED) for name in names)}
    table = read_table(path, text=(*IMAGE, *LABEL, "spans", "kind"), numeric=numeric, lines=True)
    columns = {*table.columns}
    # In a table of segments, `class` is a guess and x, y, width and height are not a box.
    segments = bool({"segment_id", "bearing", "confidence"} & columns)
    image = next((name for name in IMAGE if name in columns), "")
    label = next((name for name in LABEL[: 1 if segments else None] if name in columns), None)
    shapes = (*CORNERS, CELLS) if segments else (*CORNERS, CELLS, *SIZED)
    shape = next((names for names in shapes if columns >= {*names}), ())
    if not (label and (image or "frame" in columns) and (shape or "spans" in columns)):
        raise SourceError(
            f"{path} needs the columns label; source or frame; and {', '.join(CORNERS[0])}, or "
            f"{', '.join(SIZED[0])}, or {', '.join(CELLS)}. "
            f"It has {', '.join(table.columns)[:300]}."
        )
    sides = ["image_width", "image_height"]
    if shape in CORNERS and not segments and not columns >= {*sides}:
        sides = ["width", "height"]
    if shape and shape != CELLS and 0 < table[list(shape)].max().max() <= 1 < len(table):
        raise SourceError(f"{path} gives boxes as fractions. Give them in pixels, or use YOLO.")
    unlabelled = table[label].isna() & table[[*shape]].notna().any(axis=1)
    complete = not (segments or unlabelled.any())
    names = list(table.columns)
    for line, *cells in table.itertuples(name=None):
        row = {name: cell for name, cell in zip(names, cells, strict=True) if not pd.isna(cell)}
        with parsing(f"{path}, line {line}"):
            if image not in row and "frame" not in row:
                raise KeyError(image or "frame")
            fields: dict[str, Any] = {"complete": complete} | own_fields(row)
            if label not in row:
                if not any(name in row for name in (*shape, "spans")):
                    yield Annotation(row.get(image), **fields)
                continue
            if "cells" not in fields or any(name in row for name in shape):
                fields = _outline(shape, [row[name] for name in shape]) | fields
            if all(side in row for side in sides):
                fields["size"] = tuple(float(row[side]) for side in sides)
            name = row[label]
            if classes and re.fullmatch("[0-9]+", name):
                name = classes.get(int(name), name)
            yield Annotation(row.get(image), name, **fields)


def _outline(shape: tuple[str, ...], values: list[float]) -> dict[str, Any]:
    if shape == CELLS:
        near, far, left, right = map(whole, values)
        if not (near <= far <= MAX_BINS and left <= right <= MAX_BINS):
            raise ValueError("bin_min..bin_max and beam_min..beam_max are not a box on a frame")
        return {"cells": np.array([(bin_, left, right + 1) for bin_ in range(near, far + 1)])}
    x, y, a, b = map(float, values)
    return {"box": (x, y, x + a, y + b) if shape in SIZED else (x, y, a, b)}
