"""Says which labelled rows show one scene, so that they are held out together."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fls_gpu.annotations import match_names
from fls_gpu.annotations.write import PICTURES
from fls_gpu.classifiers import Examples
from fls_gpu.classifiers.examples import one_spelling
from fls_gpu.errors import SourceError, example
from fls_gpu.pipeline.scheduler import Scheduler
from fls_gpu.pipeline.twins import (
    group_twins,
    thumbnail,
)
from fls_gpu.progress import log
from fls_gpu.store.archive import Archive, Location
from fls_gpu.tables import read_table

TASK_FRAMES = 16


def with_scenes(
    sources: Sequence[Archive | Path], sets: list[Examples], file: Location | None, dask: Scheduler
) -> list[Examples]:
    """The sets with a `scene` from the file, or else from the look of archives of images.

    If any has scenes, then each of the others is one scene.
    """
    tables = [examples.table for examples in sets]
    if file is None:
        found = _by_look(sources, tables, dask)
    else:
        listed = _read(Path(file))
        found = {n: _look_up(_images(s, tables[n]), listed, file) for n, s in enumerate(sources)}
    for number, (source, table) in enumerate(zip(sources, tables, strict=True)):
        if "scene" in table and table["scene"].notna().all():
            found.setdefault(number, table["scene"])
        timed = "time" in table and table["time"].notna().any()
        if isinstance(source, Path) and not (number in found or timed) and _are_pictures(table):
            log.warning(
                "%s names images but no scenes, so their order is taken for time order. If it is "
                "not, scores are too high: give --scenes, or the archive itself.",
                source.name,
            )
    if not found:
        return sets
    return [
        replace(examples, table=examples.table.assign(scene=found.get(n, f"source {n}")))
        for n, examples in enumerate(sets)
    ]


def _are_pictures(table: pd.DataFrame) -> bool:
    """Whether each frame has a picture file of its own."""
    if "source" not in table:
        return False
    return bool(table["source"].astype(str).str.lower().str.endswith(PICTURES).all())


def _read(file: Path) -> dict[str, str]:
    columns = ["image", "scene"]
    table = read_table(file, columns, columns, lines=True)[columns].dropna()
    table = table.assign(scene=one_spelling(table["scene"])).drop_duplicates()
    if len(twice := table["image"][table["image"].duplicated()]):
        raise SourceError(f"{file}, {example(twice)} is in two scenes. Keep one of its rows.")
    return dict(zip(table["image"], table["scene"], strict=True))


def _images(source: Archive | Path, table: pd.DataFrame) -> "pd.Series[Any]":
    if isinstance(source, Archive):
        paths = pd.concat(source.index_parts(["path"]), ignore_index=True)["path"]
        return table["frame"].map(paths)
    for column in ("source", "image"):
        if column in table:
            return table[column].map(str)
    raise SourceError(f"{source} has no column `source` or `image` to look scenes up by. Add one.")


def _look_up(images: "pd.Series[Any]", listed: dict[str, str], file: Location) -> "pd.Series[Any]":
    scenes = images.map(match_names(images.unique(), listed)).map(listed)
    if len(missing := images[scenes.isna()].unique()):
        raise SourceError(
            f"{file} gives no scene for {len(missing):,} labelled images, such as "
            f"{Path(missing[0]).name}. Add a row for each."
        )
    return scenes


def _by_look(
    sources: Sequence[Archive | Path], tables: list[pd.DataFrame], dask: Scheduler
) -> dict[int, Any]:
    """The scene of each row of the archives of images, by their places among the sources."""
    frames, calls = {}, []
    for number, (source, table) in enumerate(zip(sources, tables, strict=True)):
        if isinstance(source, Archive) and _are_pictures(table):
            own = frames[number] = np.unique(table["frame"])
            tasks = np.split(own, range(TASK_FRAMES, len(own), TASK_FRAMES))
            calls += [(_thumbnails, source, task) for task in tasks]
    scenes = group_twins(np.concatenate(dask.gather(calls))) if calls else None
    if scenes is None:
        return {}
    log.info("By their look, the images show %d scenes.", len({*scenes}))
    each = np.split(scenes, np.cumsum([len(own) for own in frames.values()])[:-1])
    return {
        number: np.char.add(
            "look ", own[np.searchsorted(listed, tables[number]["frame"])].astype(str)
        )
        for (number, listed), own in zip(frames.items(), each, strict=True)
    }


def _thumbnails(archive: Archive, frames: NDArray[Any]) -> NDArray[np.float32]:
    return np.array([thumbnail(archive.frame(number).samples) for number in frames.tolist()])
