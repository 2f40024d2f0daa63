"""One object as a label file describes it, before it is put on a frame."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.geometry import MAX_BINS, Floats
from fls_gpu.store.label import ORIGINS, Box, class_name
from fls_gpu.tables import reading

Classes = Mapping[int, str]

MAX_PIXELS = 1 << 27
WHOLE = (1.0, 1.0)  # the size of an image whose coordinates are fractions


@dataclass(frozen=True, eq=False)
class Annotation:
    """An object on an image or, with no `label`, an image that is listed without any.

    Coordinates are pixel edges in an image of `size`, which by default is the source's. The
    outline is `cells`, else `pixels`, else `polygons`, else `box`.
    """

    image: str | None
    label: str | None = None
    size: tuple[float, float] | None = None  # width, height
    box: Box | None = None
    polygons: tuple[Floats, ...] = ()  # each [corner, (column, row)]
    pixels: NDArray[np.bool_] | None = None  # a mask [row, column] that fills `box`
    cells: NDArray[Any] | None = None  # spans on the frame's own grid
    grid: tuple[int, int] | None = None  # the bins and beams that `cells` are meant for
    frame: int | None = None  # in the archive
    position: int | None = None  # in the source
    kind: str = "box"
    origin: str = "imported"
    complete: bool = True  # whether the file lists every object on this image

    def __post_init__(self) -> None:
        if self.label is not None:
            object.__setattr__(self, "label", class_name(self.label))
            if self.box is None and self.cells is None:
                raise ValueError("an object has no box or outline")
        if self.box is not None:
            left, top, right, bottom = self.box
            if not (math.isfinite(sum(self.box)) and left <= right and top <= bottom):
                raise ValueError(f"the box from {left, top} to {right, bottom} is not valid")
        if self.size is not None and not 0 < min(self.size) <= max(self.size) < math.inf:
            raise ValueError(f"the image's size, {self.size}, is not valid")
        if self.kind not in ("box", "cells"):
            raise ValueError(f"the kind {self.kind!r} is neither box nor cells")


def from_polygons(polygons: list[list[float]]) -> dict[str, Any]:
    """An annotation's fields for polygons that are each x, y, x, y, ..."""
    corners = tuple(np.array(polygon, np.float64).reshape(-1, 2) for polygon in polygons)
    every = np.concatenate(corners)
    box = (*every.min(0).tolist(), *every.max(0).tolist())
    return {"polygons": corners, "box": box, "kind": "cells"}


def from_pixels(pixels: NDArray[np.bool_], left: int, top: int) -> dict[str, Any]:
    """An annotation's fields for a mask whose corner is at the given pixel."""
    box = (left, top, left + pixels.shape[1], top + pixels.shape[0])
    return {"pixels": pixels, "box": box, "kind": "cells"}


def own_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """An annotation's fields from those that `write` adds to CSV rows and COCO records."""
    fields: dict[str, Any] = {}
    for name in ("frame", "position"):
        if name in record:
            fields[name] = whole(record[name])
    if "label_origin" in record:  # anything else is a model's guess, and must not pass for more
        origin = str(record["label_origin"]).lower()
        fields["origin"] = origin if origin in ORIGINS else "propagated"
    if "complete" in record:
        fields["complete"] = str(record["complete"]).lower() in ("true", "yes", "1", "1.0")
    if "spans" in record:
        cells = np.array(record["spans"].split(), np.int64).reshape(-1, 3)
        if cells.min() < 0 or cells.max() > MAX_BINS or (cells[:, 1] >= cells[:, 2]).any():
            raise ValueError("the spans are not valid")
        fields |= {"cells": cells, "kind": record.get("kind", "cells")}
        if "bins" in record and "beams" in record:
            fields["grid"] = (whole(record["bins"]), whole(record["beams"]))
    return fields


def whole(value: Any) -> int:
    """A count or an index, however it was spelled."""
    number = float(value)
    if not (number.is_integer() and number >= 0):
        raise ValueError(f"{value} is not a whole number of 0 or more")
    return int(number)


def named(number: int, classes: Classes | None) -> str:
    """A class's name, or its number where no names are known."""
    if classes is not None and number not in classes:
        raise ValueError(f"class {number} is not among the {len(classes)} class names")
    return str(number) if classes is None else classes[number]


@contextmanager
def parsing(where: str | Path) -> Iterator[None]:
    """Turn a fault in a label file's structure into a message that says where it is."""
    try:
        with reading(where):
            yield
    except KeyError as error:
        raise SourceError(f"{where}: {error} is missing. Add it, or export again.") from None
    except SettingsError as error:
        raise SourceError(f"{where}: {error}") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise SourceError(f"{where}: {str(error)[:300]}. Correct it, or export again.") from None
