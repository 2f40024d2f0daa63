"""An archive's navigation: one log, with the sonar's mounting."""

import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fls_gpu.errors import ArchiveError, SourceError
from fls_gpu.navigation import Mounting, Poses, poses, read_navigation
from fls_gpu.progress import log
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.lock import locked
from fls_gpu.store.runs import Run, list_runs
from fls_gpu.store.shards import digest

FILE = "navigation.parquet"  # the mounting is in constant columns, so that one write changes both
OFFSETS = [field.name for field in fields(Mounting)]


@dataclass(frozen=True)
class Navigated:
    """How many of the archive's `frames` are `placed` on the map."""

    frames: int
    placed: int
    mounting: Mounting


def nav(
    archive: Location | Archive,
    path: Location | None = None,
    *,
    forward: float | None = None,
    starboard: float | None = None,
    yaw: float | None = None,
    clock_offset: float | None = None,
    replace: bool = False,
    topic: str | None = None,
    heading_topic: str | None = None,
    day: date | None = None,
    day_first: bool | None = None,
    declination: float | None = None,
) -> Navigated:
    """Add a log to the archive's navigation, or `replace` it. Offsets not given stay as they are.

    The offsets are those of `navigation.Mounting`; the other options are `read_navigation`'s.
    """
    opened, table = open_archive(archive), None
    if path is not None:
        table = read_navigation(
            os.fspath(path),
            topic=topic,
            heading_topic=heading_topic,
            day=day,
            day_first=day_first,
            declination=declination,
        )
    given = zip(OFFSETS, (forward, starboard, yaw, clock_offset), strict=True)
    offsets = {name: float(value) for name, value in given if value is not None}
    with locked(opened.files):
        return store_navigation(opened, table, offsets, afresh=replace)


def store_navigation(
    archive: Archive,
    table: pd.DataFrame | None,
    offsets: dict[str, float] | None = None,
    afresh: bool = False,
) -> Navigated:
    """Add a table from `read_navigation`. Where it overlaps the stored log, it stands.

    Tracks made with the old navigation are removed. The caller holds the archive's lock.
    """
    old, mounting = read_stored(archive)
    mounting = replace(mounting, **offsets or {})
    new = old if table is None else table[["time", "latitude", "longitude", "heading"]]
    if new is None:
        raise ArchiveError(f"{archive.name} has no navigation yet. Name a log to read.")
    times = frame_times(archive)
    _check_overlap(archive, times, new, mounting)
    if table is not None and old is not None and not afresh:
        outside = np.isnan(poses(new, old["time"]).heading) & ~old["time"].isin(new["time"])
        new = pd.concat([old[outside], new]).sort_values("time", kind="stable")
    stored = pa.Table.from_pandas(new.assign(**asdict(mounting)), preserve_index=False)
    if (
        old is None
        or read_stored(archive)[1] != mounting
        or not old.equals(new.reset_index(drop=True))
    ):
        with ExitStack() as stack:
            for run in list_runs(archive):
                if run.record["finished"]:
                    stack.enter_context(locked(run.files))
            for run in list_runs(archive):
                _drop_tracks(run)
            archive.files.write_table(FILE, stored)
    if any(group.geometry.unit == "px" for group in archive.groups):
        log.warning("Frames of unknown range get no position. Ingest them with --max-range.")
    placed = int(np.isfinite(poses(new, times, mounting).heading).sum())
    return Navigated(archive.frames, placed, mounting)


def _check_overlap(archive: Archive, times: Any, table: pd.DataFrame, mounting: Mounting) -> None:
    if np.isnat(times).all():
        raise ArchiveError(
            f"The frames of {archive.name} have no times, so navigation cannot be joined to them. "
            "Ingest them into a new archive with their times: in the files' names, or from --fps "
            "and --clock-offset."
        )
    if np.isnan(poses(table, times, mounting).heading).all():
        ours, theirs = (
            f"{own.min():%Y-%m-%d %H:%M:%S} to {own.max():%Y-%m-%d %H:%M:%S}"
            for own in (pd.Series(times), table["time"])
        )
        raise SourceError(
            f"The navigation ({theirs} UTC) covers no frame of {archive.name} ({ours} UTC), and "
            "was not stored. Check that it is this recording's log. If the clocks differ, give "
            "`fls nav` a --clock-offset: the seconds to add to a frame's time."
        )


def _drop_tracks(run: Run) -> None:
    if "tracks" in run.record:
        replace(run, record={k: v for k, v in run.record.items() if k != "tracks"}).updated()
        run.files.remove("tracks")
        log.info("The tracks of the run %s are out of date. Use `fls track` again.", run.name)


def read_stored(archive: Archive) -> tuple[pd.DataFrame | None, Mounting]:
    """The archive's log, if it has one, and the mounting."""
    if not archive.files.exists(FILE):
        return None, Mounting()
    table = archive.files.read_table(FILE, "the navigation").to_pandas()
    return table.drop(columns=OFFSETS), Mounting(*table[OFFSETS].iloc[0].tolist())


def navigation_key(archive: Archive) -> str | None:
    """A digest that changes with the log or the mounting."""
    return f"{digest(archive.files.read(FILE)):016x}" if archive.files.exists(FILE) else None


def frame_times(archive: Archive) -> Any:
    parts = (rows["time"].to_numpy() for rows in archive.index_parts(["time"]))
    return np.concatenate([np.empty(0, "datetime64[ns]"), *parts])


def frame_poses(archive: Archive) -> Poses | None:
    """The sonar's place at every frame, if the archive has navigation."""
    table, mounting = read_stored(archive)
    return None if table is None else poses(table, frame_times(archive), mounting)
