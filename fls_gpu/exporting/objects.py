"""A run's segments, or an archive's labels, as the objects on each frame's image."""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.annotations import FrameLabels
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.progress import progress
from fls_gpu.schema import BACKGROUND
from fls_gpu.store.archive import Archive
from fls_gpu.store.label import Label, as_labels
from fls_gpu.store.runs import PART_FRAMES, Run, parts_with

UNCLASSIFIED = "segment"
COLUMNS = ["frame", "score", "class", "confidence", "label", "label_origin"]


def class_names(archive: Archive, run: Run | None) -> list[str]:
    """The classes to number first, so that one model's exports all number them alike."""
    if run is None:
        return [name for name in archive.labels.classes() if name != BACKGROUND]
    names = run.record.get("classes", {}).get("names", [UNCLASSIFIED])
    return [name for name in names if name != BACKGROUND]


def of_run(run: Run) -> Iterator[FrameLabels]:
    """Every frame, with its segments that are not background."""
    describe = _describer(run.archive)
    with progress("export", run.frames) as bar:
        for part in run.parts:
            table, cells = _verdicts(labelled_part(run, part, COLUMNS)), run.cells(part)
            labels = [
                Label(frame, cells[place], name, origin)
                for place, frame, name, origin, _ in table.itertuples(name=None)
            ]
            frames, scores = table["frame"].to_numpy(), table["score"].tolist()
            for row in run.archive.index(part, run.stop(part)).itertuples():
                own = _on(frames, row.frame)
                yield describe(row, labels[own], scores[own])
            bar.update(run.stop(part) - part)


def _verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """Each object's frame, class, origin and score from 0 to 1.

    Imported labels are left out of it: they are what such an export gets scored against.
    """
    given = table["label_origin"].isin(["person", "propagated"])
    strength = table["score"].clip(lower=0)
    score = table["confidence"].fillna(strength / (1 + strength))
    objects = pd.DataFrame(
        {
            "frame": table["frame"],
            "name": table["label"].where(given, table["class"]).fillna(UNCLASSIFIED),
            "origin": table["label_origin"].where(given, "model"),
            "score": score.mask(table["label_origin"] == "person", 1.0),
        }
    )
    return objects[objects["name"] != BACKGROUND]


def of_labels(archive: Archive, background: bool = True) -> Iterator[FrameLabels]:
    """The frames that have labels or are known to have no objects."""
    store, describe = archive.labels, _describer(archive)
    listed = store.frames()
    for part in parts_with(listed):
        stop = part + PART_FRAMES
        table, rows = store.read(part, stop), archive.index(part, stop)
        table = table if background else table[table["label"] != BACKGROUND]
        labels, frames = as_labels(table), table["frame"].to_numpy()
        complete = {*store.complete_frames(part, stop).tolist()}
        for row in rows[rows["frame"].isin(listed)].itertuples():
            yield describe(row, labels[_on(frames, row.frame)], None, row.frame in complete)


def _on(frames: Any, frame: Any) -> slice:
    return slice(*np.searchsorted(frames, [frame, frame + 1]).tolist())


def _describer(archive: Archive) -> Callable[..., FrameLabels]:
    """Makes an index row a `FrameLabels`. Sources that share a name keep their folders."""
    paths = pd.concat(part.drop_duplicates() for part in archive.index_parts(["source", "path"]))
    paths = paths.drop_duplicates()
    twins = paths["path"][paths["source"].duplicated(keep=False)].tolist()
    levels = [{*own} for own in zip(*(PurePath(p).parts[:-1] for p in twins), strict=False)]
    shared = next((depth for depth, own in enumerate(levels) if len(own) > 1), len(levels) - 1)
    longer = {path: "/".join(PurePath(path).parts[max(shared, 1) :]) for path in twins}

    def describe(row: Any, *objects: Any) -> FrameLabels:
        name, beams = longer.get(row.path, row.source), archive.groups[row.group].geometry.beams
        image = archive.pixel_map(row)
        return FrameLabels(row.frame, name, row.position, row.bins, beams, image, *objects)

    return describe
