"""Reads COCO files: boxes, polygons and run-length masks."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fls_gpu.annotations.annotation import (
    MAX_PIXELS,
    Annotation,
    Classes,
    from_pixels,
    from_polygons,
    own_fields,
    parsing,
)


def read(path: Path, classes: Classes | None) -> Iterator[Annotation]:
    """The file's objects, image by image. COCO names its own classes."""
    with parsing(path):
        document = json.loads(path.read_text("utf-8-sig"))
        if not (isinstance(document, dict) and "images" in document):
            raise ValueError("a COCO file holds `images`, `annotations` and `categories`")
        categories = map(_given, document["categories"])
        names = {str(entry["id"]): str(entry["name"]) for entry in categories}
        images = {str(image["id"]): _given(image) for image in document["images"]}
        if len(images) < len(document["images"]):
            raise ValueError("two images have the same id")
        objects = defaultdict(list)
        for number, record in enumerate(document["annotations"], 1):
            if str(record["image_id"]) not in images or str(record["category_id"]) not in names:
                raise ValueError(f"annotation {number} has an unlisted image_id or category_id")
            objects[str(record["image_id"])].append((number, record))
    for key, image in images.items():
        with parsing(f"{path}, image {key}"):
            name, size = str(image["file_name"]), None
            if image.get("width") and image.get("height"):
                size = float(image["width"]), float(image["height"])
            # Other tools give `frame` and `source` other meanings, so ours have their own key.
            extra = _given(image.get("fls", {}))
            name = extra.get("source", name)
            if not objects[key]:
                yield Annotation(name, None, size, **own_fields(extra))
        for number, record in objects[key]:
            with parsing(f"{path}, annotation {number}"):
                own = own_fields(extra | _given(record.get("fls", {})))
                fields = _outline(record, boxed=own.get("kind") == "box") | own
                fields.setdefault("size", size)
                yield Annotation(name, names[str(record["category_id"])], **fields)


def _given(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value is not None}


def _outline(record: dict[str, Any], boxed: bool) -> dict[str, Any]:
    segmentation = None if boxed else record.get("segmentation")
    if isinstance(segmentation, dict):
        height, width = map(int, segmentation["size"])
        counts = segmentation["counts"]
        runs = np.array(_expand(counts) if isinstance(counts, str) else counts, np.int64)
        if height * width > MAX_PIXELS:
            raise ValueError(f"a mask may have at most {MAX_PIXELS:,} pixels")
        if runs.min() < 0 or sum(runs.tolist()) != height * width:
            raise ValueError("the mask's run lengths do not add up to its size")
        mask = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
        rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
        if len(rows):
            pixels = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
            return from_pixels(pixels, int(columns[0]), int(rows[0])) | {"size": (width, height)}
    elif segmentation:
        polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
        if polygons := [polygon for polygon in polygons if len(polygon) >= 6]:
            fields = from_polygons(polygons)
            corners = np.concatenate(fields["polygons"])
            # Box tools fill in the box's own corners, which say nothing of the object's shape.
            if len(corners) > 5 or not all(len(np.unique(axis)) <= 2 for axis in corners.T):
                return fields
            return {"box": fields["box"]}
    x, y, w, h = map(float, record["bbox"])
    # Rounding removes the error of the sum, so that a written box comes back the same.
    return {"box": (x, y, round(x + w, 9), round(y + h, 9))}


def _expand(text: str) -> list[int]:
    """COCO's packed run lengths: signed, five bits a character, with a bit for "more follows".

    From the fourth on, each is stored as its difference from the last run of the same value.
    """
    runs: list[int] = []
    value = bits = 0
    for character in text:
        more, digit = divmod(ord(character) - ord("0"), 32)
        value, bits = value + (digit << bits), bits + 5
        if bits > 64:
            raise ValueError("the mask's run lengths are damaged")
        if not more:
            value -= (digit >= 16) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs
