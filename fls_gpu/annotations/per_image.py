"""Reads the formats that have one file for each image: YOLO, box XML and class masks."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fls_gpu.annotations.annotation import (
    WHOLE,
    Annotation,
    Classes,
    from_pixels,
    from_polygons,
    named,
    parsing,
    whole,
)
from fls_gpu.errors import SourceError
from fls_gpu.schema import BACKGROUND

MAX_PIECES = 10_000


def read_yolo(path: Path, classes: Classes | None) -> Iterator[Annotation]:
    """Lines of a class number, then a box's centre and size or a polygon, as fractions."""
    with parsing(path):
        lines = [line.partition("#")[0].split() for line in path.read_text("utf-8-sig").split("\n")]
    if not any(lines):
        yield Annotation(str(path))
    for number, words in enumerate(lines, 1):
        if not words:
            continue
        with parsing(f"{path}, line {number}"):
            label = named(whole(words[0]), classes)
            values = [float(word.replace(",", ".")) for word in words[1:]]
            values = values[:-1] if len(values) % 2 else values  # a detector's confidence
            if len(values) < 4 or not all(-0.5 <= value <= 1.5 for value in values):
                raise ValueError("YOLO needs a class, then x, y, width and height from 0 to 1")
            if len(values) > 4:
                yield Annotation(str(path), label, WHOLE, **from_polygons([values]))
            else:
                x, y, width, height = values
                box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
                yield Annotation(str(path), label, WHOLE, box)


def read_xml(path: Path, classes: Classes | None) -> Iterator[Annotation]:
    """Pascal VOC, with boxes as corners or as x, y, w, h.

    The file's own name gives the image, since `filename` goes stale when both are renamed.
    """
    with parsing(path):
        root = ElementTree.parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError(f"box XML starts with <annotation>, not <{root.tag}>")
        width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        size = (width, height) if width and height else None
        if root.find("object") is None:
            yield Annotation(str(path), None, size)
    for number, element in enumerate(root.findall("object"), 1):
        with parsing(f"{path}, object {number}"):
            at = {
                side.tag.lower(): float((side.text or "").replace(",", "."))
                for side in element.findall("bndbox/*")
            }
            if "x" in at:
                width, height = (at[w if w in at else w[0]] for w in ("width", "height"))
                box = (at["x"], at["y"], at["x"] + width, at["y"] + height)
            else:  # VOC counts pixels from 1 and includes the last
                box = (at["xmin"] - 1, at["ymin"] - 1, at["xmax"], at["ymax"])
            yield Annotation(str(path), element.findtext("name", ""), size, box)


def read_mask(path: Path, classes: Classes | None) -> Iterator[Annotation]:
    """An image whose values are class numbers. Each connected piece of a class is an object."""
    from PIL import Image
    from scipy import ndimage

    try:
        with parsing(path), Image.open(path) as image:
            values, mode = np.atleast_3d(np.asarray(image)), image.mode
    except Image.DecompressionBombError as error:
        raise SourceError(f"{path} is too large for a mask: {error}") from None
    if mode in ("LA", "RGBA", "PA"):
        values = values[..., :-1] * (values[..., -1:] > 0)
    if (values != values[..., :1]).any() or mode == "F":
        raise SourceError(f"{path} is no class mask. Save it as a grey or palette PNG.")
    values = values[..., 0].astype(np.int32)
    size = (values.shape[1], values.shape[0])
    present = [int(value) for value in np.unique(values) if value]
    # 255 is the object of a black and white mask, and among small class numbers marks outlines.
    if 255 not in (classes or {}):
        if present == [255] and max(classes or [1]) == 1:
            values, present = values // 255, [1]
        elif len(present) > 1 and present[-1] == 255 and present[-2] < 32:
            present.pop()
    if classes is None and len(present) > 32:
        raise SourceError(
            f"{path} has {len(present)} grey levels, so it looks like a picture and not a class "
            "mask. Give the folder of masks, and the names of their classes."
        )
    if not present:
        yield Annotation(str(path), None, size)
    for value in present:
        pieces, count = ndimage.label(values == value, np.ones((3, 3)))
        with parsing(path):
            label = named(value, classes)
            if count > MAX_PIECES:
                raise ValueError(f"class {value} has {count:,} pieces, and {MAX_PIECES:,} at most")
            for piece, (rows, columns) in enumerate(ndimage.find_objects(pieces), 1):
                fields = from_pixels(pieces[rows, columns] == piece, columns.start, rows.start)
                yield Annotation(str(path), label, size, **fields)


def mask_classes(names: list[str]) -> Classes:
    """Names by mask value: the first is value 1, unless it is the background."""
    background = names[0].strip("_").lower() in (BACKGROUND, "bg", "unlabeled", "unlabelled")
    return dict(enumerate(names, 0 if background else 1))
