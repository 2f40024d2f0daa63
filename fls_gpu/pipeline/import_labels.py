"""Brings the labels in another tool's files into an archive."""

import os
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pandas as pd

from fls_gpu.annotations import locate, read_annotations
from fls_gpu.annotations.locate import Grid
from fls_gpu.annotations.read import Names
from fls_gpu.errors import SourceError
from fls_gpu.progress import log
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.index import PIXEL_COLUMNS, pixel_map
from fls_gpu.store.label import Label
from fls_gpu.store.runs import Run, list_runs, part_of


@dataclass(frozen=True)
class Imported:
    """What a file held, and what of it matched nothing."""

    classes: dict[str, int]  # the number of labels of each
    frames: int
    unmatched: list[str]  # images that are not in the archive
    outside: int  # objects that lie outside their frame
    missed: int | None  # labels that no segment of the latest run takes; None without a run
    new: bool  # False if the archive had all of these labels already

    def to_text(self) -> str:
        counts = ", ".join(f"{name} {count:,}" for name, count in self.classes.items())
        total = f"{sum(self.classes.values()):,} labels on {self.frames:,} frames"
        lines = [f"{'Imported' if self.new else 'Already there:'} {total}", counts]
        if self.missed:
            lines.append(f"{self.missed:,} match no segment of the latest run; they are kept.")
        return "\n".join(filter(None, lines))


def import_labels(
    archive: Location | Archive,
    path: Location,
    format: str | None = None,
    classes: Names | str | Path | None = None,
) -> Imported:
    """Store the labels in a file or folder, in place of any imported from it before.

    `classes` names the class numbers of YOLO files and masks: a list, a mapping, a file, or
    names between commas.
    """
    opened, file = open_archive(archive), Path(path).expanduser().resolve()
    columns = ["path", "position", "group", "bins", *PIXEL_COLUMNS]
    index = pd.concat(opened.index_parts(columns), ignore_index=True)
    numbers = index[columns[2:]].to_numpy()

    @lru_cache(1)
    def grid(frame: int) -> Grid:
        group, bins, *image = numbers[frame]
        return int(bins), opened.groups[int(group)].geometry.beams, pixel_map(image)

    if isinstance(classes, str) and not _is_file(classes):
        classes = [name.strip() for name in classes.split(",")]
    annotations = read_annotations(file, format=format, classes=classes)
    found = locate(annotations, index["path"].tolist(), index["position"], grid)
    frames = {*found.complete_frames, *(label.frame for label in found.labels)}
    if not frames:
        raise SourceError(
            f"{path} has no label that lies on a frame of {opened.name}. Check that it lists "
            "objects, in the pixels of these images."
        )
    action = opened.labels.add_import(str(file), found.labels, found.complete_frames)
    if names := found.unmatched:
        some = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
        log.warning("Left out %d images that are not in the archive: %s", len(names), some)
    if found.outside:
        log.warning("Left out %d objects that lie outside their frames.", found.outside)
    runs = [run for run in list_runs(opened) if run.record["finished"]]
    return Imported(
        dict(sorted(Counter(label.label for label in found.labels).items())),
        len(frames),
        found.unmatched,
        found.outside,
        _missed(runs[-1], found.labels) if runs else None,
        action is not None,
    )


def _is_file(text: str) -> bool:
    """Whether some text is meant as a file's path, even if there is no such file."""
    return os.path.exists(text) or ("," not in text and bool(Path(text).suffix))  # noqa: PTH110


def _missed(run: Run, labels: list[Label]) -> int:
    from fls_gpu.store.matching import match_labels

    fields = ["frame", "spans", "label", "origin", "kind"]
    table = pd.DataFrame([[getattr(one, name) for name in fields] for one in labels], None, fields)
    table = table.assign(label_id=table.index, action=0)
    taken = 0
    for part, own in table.groupby(table["frame"].map(part_of)):
        if (first := int(str(part))) < run.frames:
            frames = run.segments(first, ["frame"])["frame"]
            taken += match_labels(frames, list(run.cells(first)), own)["label_id"].nunique()
    return len(labels) - taken
