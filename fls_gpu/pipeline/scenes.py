"""Says which labelled rows show one scene, so that they are held out together."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from fls_gpu.annotations import match_names
from fls_gpu.annotations.write import PICTURES
from fls_gpu.classifiers import Examples
from fls_gpu.classifiers.examples import one_spelling
from fls_gpu.errors import SourceError
from fls_gpu.pipeline.scheduler import Scheduler
from fls_gpu.progress import log
from fls_gpu.store.archive import Archive, Location
from fls_gpu.tables import example, read_table

SIDE = 32  # of a thumbnail
BLUR = 3  # what is smoother than this, in thumbnail pixels, is lighting and not scene
TWINS = 0.65  # thumbnails that correlate more show one scene
ASTRAY = 0.05  # files are in time order unless a larger share have their closest twin far away
MOST_OF_ALL = 0.8  # a scene with a larger share of the frames leaves too little to train on
NEIGHBOURS = 20  # the most frames that are joined for being next to each other
BLOCK = 256  # frames compared with all others at once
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


def thumbnail(samples: NDArray[Any]) -> NDArray[np.float32]:
    """A frame's detail as a unit vector, so that a dot product is a correlation."""
    from scipy.ndimage import gaussian_filter

    picture = Image.fromarray(samples.astype(np.float32))
    small = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX))
    detail = (small - gaussian_filter(small, BLUR)).ravel()
    detail -= detail.mean()
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1e-3), np.float32)


def group_twins(thumbnails: NDArray[np.float32]) -> NDArray[np.intp] | None:
    """Each frame's scene, which chains of twins join; None if blocks of time serve better."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(thumbnails)
    sample = np.arange(0, count, -(-count // BLOCK))
    likeness = thumbnails[sample] @ thumbnails.T
    likeness[np.arange(len(sample)), sample] = -1
    reach = int(np.clip(count // 10, 1, 5))
    far = abs(likeness.argmax(1) - sample) > reach
    # Neighbours in time can show one object without being twins, so scenes need evidence.
    if (far & (likeness.max(1) > TWINS)).mean() <= ASTRAY:
        return None
    # A recording that returns to its places has both far twins and an order that means something.
    by_chance = 2 * reach / count
    ordered = (~far).mean() > 2 * by_chance + ASTRAY
    scenes = np.arange(count) // (min(NEIGHBOURS, -(-count // 10)) if ordered else 1)
    for first in range(0, count, BLOCK):
        ours, theirs = np.nonzero(thumbnails[first : first + BLOCK] @ thumbnails[first:].T > TWINS)
        ends = scenes[first + ours], scenes[first + theirs]
        links = coo_array((np.ones(len(ours), bool), ends), shape=(count, count))
        scenes = connected_components(links, directed=False)[1][scenes]
    if np.bincount(scenes).max() > MOST_OF_ALL * count:
        log.warning(
            "Nearly all of the images show one scene, so their order is taken for time order. "
            "Scores say little about other scenes."
        )
        return None
    return scenes
