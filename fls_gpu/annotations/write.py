"""Writes labels as COCO, YOLO or CSV, a frame at a time."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fls_gpu.annotations.placing import image_of, source_box
from fls_gpu.errors import FlsError
from fls_gpu.geometry import PixelMap
from fls_gpu.replacing import replacing
from fls_gpu.spans import Spans
from fls_gpu.spreadsheets import write_csv
from fls_gpu.store.label import Label

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".tif", ".tiff")
CSV_COLUMNS = {
    "source": "string",
    "frame": "Int64",
    "position": "Int64",
    "label": "string",
    "label_origin": "string",
    "kind": "string",
    **dict.fromkeys(("xmin", "ymin", "xmax", "ymax"), "float64"),
    **dict.fromkeys(("image_width", "image_height", "bins", "beams"), "Int64"),
    "complete": "boolean",
    "spans": "string",
}


@dataclass(frozen=True)
class FrameLabels:
    """One frame and its objects. A model's guess has the origin `model`."""

    frame: int
    source: str
    position: int
    bins: int
    beams: int
    pixel_map: PixelMap | None
    labels: Sequence[Label]
    scores: Sequence[float] | None = None
    complete: bool = False  # whether everything else on the frame is known to be background

    @property
    def image(self) -> PixelMap:
        return image_of(self.bins, self.beams, self.pixel_map)

    @property
    def name(self) -> str:
        """The source image's name, or one made up for a frame of a recording."""
        source = Path(self.source)
        if source.suffix.lower() in PICTURES and self.position == 0:
            return source.as_posix()
        return (source.parent / f"{source.stem}_frame{self.position:06d}.png").as_posix()

    def boxes(self) -> list[list[float]]:
        """Each object's edges in the image."""
        around = source_box([label.spans for label in self.labels], self.pixel_map).round(2)
        return [
            list(map(float, label.box or box))
            for label, box in zip(self.labels, around.tolist(), strict=True)
        ]


def write_coco(
    frames: Iterable[FrameLabels], path: str | Path, masks: bool = False, first: Sequence[str] = ()
) -> int:
    """Write one COCO file, with run-length masks if asked.

    The classes in `first` are numbered first. Returns the number of objects.
    """
    classes = {name: number for number, name in enumerate(dict.fromkeys(first), 1)}
    count = 0
    with (
        replacing(Path(path)) as partial,
        partial.open("w", encoding="ascii") as file,
        tempfile.TemporaryFile("w+", encoding="ascii", dir=partial.parent) as images,
    ):
        file.write('{"info": {"description": "fls-gpu"}, "licenses": [], "annotations": [')
        for number, frame in enumerate(frames):
            image, image_id = frame.image, int(frame.frame) + 1
            record = {"id": image_id, "file_name": frame.name}
            record |= {"width": int(image.width), "height": int(image.height)}
            images.write(",\n"[not number :] + json.dumps(record | {"fls": _frame_fields(frame)}))
            scores = np.ones(len(frame.labels)) if frame.scores is None else frame.scores
            for label, box, score in zip(frame.labels, frame.boxes(), scores, strict=True):
                width, height = round(box[2] - box[0], 9), round(box[3] - box[1], 9)
                record = {
                    "id": count + 1,
                    "image_id": image_id,
                    "category_id": classes.setdefault(label.label, len(classes) + 1),
                    "bbox": [box[0], box[1], width, height],
                    "area": round(width * height, 2),
                    "iscrowd": 0,
                    "score": float(score) if np.isfinite(score) else 0.0,
                    "fls": _label_fields(label),
                }
                if masks and label.kind == "cells":
                    runs = _runs(label.spans, image, box)
                    size = [int(image.height), int(image.width)]
                    record["segmentation"] = {"size": size, "counts": runs}
                    record["area"] = sum(runs[1::2])
                file.write(",\n"[not count :] + json.dumps(record))
                count += 1
        file.write('\n], "images": [')
        images.seek(0)
        shutil.copyfileobj(images, file)
        categories = [{"id": number, "name": name} for name, number in classes.items()]
        file.write(f'\n], "categories": {json.dumps(categories)}}}\n')
    return count


def write_yolo(frames: Iterable[FrameLabels], path: str | Path, classes: Sequence[str] = ()) -> int:
    """Write a new folder with `labels/`, `classes.txt` and `data.yaml`.

    `classes` are numbered first. Returns the number of objects.
    """
    path, count = Path(path), 0
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise FlsError(f"{path} exists, and old labels would mix with new. Give a new folder.")
    numbers = {name: number for number, name in enumerate(dict.fromkeys(classes))}
    with replacing(path) as partial:
        (partial / "labels").mkdir(parents=True)
        for frame in frames:
            file = partial / "labels" / Path(frame.name).with_suffix(".txt")
            file.parent.mkdir(parents=True, exist_ok=True)
            if file.exists():
                raise FlsError(f"Two frames would share {file.name}. Export them as COCO or CSV.")
            size = np.array([frame.image.width, frame.image.height] * 2)
            boxes = np.clip(np.reshape(frame.boxes(), (-1, 4)) / size, 0, 1)
            lines = (
                f"{numbers.setdefault(label.label, len(numbers))} {(left + right) / 2:.6f} "
                f"{(top + bottom) / 2:.6f} {right - left:.6f} {bottom - top:.6f}\n"
                for label, (left, top, right, bottom) in zip(frame.labels, boxes, strict=True)
            )
            file.write_text("".join(lines))
            count += len(boxes)
        (partial / "classes.txt").write_text("".join(f"{name}\n" for name in numbers), "utf-8")
        names = json.dumps(list(numbers), ensure_ascii=False)  # JSON is YAML too
        (partial / "data.yaml").write_text(f"train: images\nval: images\nnames: {names}\n", "utf-8")
        if path.exists():
            path.rmdir()
    return count


def write_label_csv(frames: Iterable[FrameLabels], path: str | Path) -> int:
    """Write a row for each object, and for each complete frame with none. Returns the rows."""

    def rows() -> Iterator[dict[str, Any]]:
        for frame in frames:
            fields = _frame_fields(frame)
            fields |= {"image_width": frame.image.width, "image_height": frame.image.height}
            if frame.complete and not frame.labels:
                yield fields
            for label, box in zip(frame.labels, frame.boxes(), strict=True):
                sides = dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
                yield fields | sides | _label_fields(label) | {"label": label.label}

    def tables(remaining: Iterator[dict[str, Any]]) -> Iterator[pd.DataFrame]:
        while True:  # the last table is empty, so there is always a header
            chunk = list(islice(remaining, 10_000))
            yield pd.DataFrame(chunk, columns=list(CSV_COLUMNS)).astype(CSV_COLUMNS)
            if not chunk:
                return

    return write_csv(tables(rows()), path)


def _frame_fields(frame: FrameLabels) -> dict[str, Any]:
    numbers = {name: int(getattr(frame, name)) for name in ("frame", "position", "bins", "beams")}
    return {"source": frame.source, **numbers, "complete": bool(frame.complete)}


@cache
def _numerals() -> NDArray[Any]:
    """Looking a number's text up is several times as fast as making it."""
    return np.array([str(number) for number in range(1 << 15)], object)


def _label_fields(label: Label) -> dict[str, Any]:
    # Spaces alone, since a spreadsheet would take 12:3:40 for a time.
    spans = " ".join(_numerals().take(label.spans.ravel()).tolist())
    return {"label_origin": label.origin, "kind": label.kind, "spans": spans}


def _runs(spans: Spans, image: PixelMap, box: list[float]) -> list[int]:
    """COCO's run lengths, column by column, of the pixels whose centres lie in the cells."""
    columns = np.arange(int(box[0]), min(int(box[2]) + 1, image.width))[:, None]
    rows = np.arange(int(box[1]), min(int(box[3]) + 1, image.height))
    bin_, beam = image.from_pixels(columns + 0.5, rows + 0.5)
    keys = np.floor(bin_) * 65536 + np.clip(beam, -1, 32767)
    edges = np.sort((spans[:, :1] * 65536.0 + spans[:, 1:]).ravel())
    pixels = (columns * image.height + rows)[np.searchsorted(edges, keys, "right") % 2 == 1]
    changes = np.setxor1d(pixels, pixels + 1)
    runs: list[int] = np.diff(changes, prepend=0, append=image.width * image.height).tolist()
    return runs
