"""A run's tracks: made once and stored, then read with the classes of the day."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa

from fls_gpu import __version__
from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.pipeline import nav as navigation
from fls_gpu.pipeline.results import LABEL_COLUMNS, labelled_part
from fls_gpu.progress import log, progress
from fls_gpu.store.archive import Archive, Location
from fls_gpu.store.lock import locked
from fls_gpu.store.runs import Run, open_run, parts_with
from fls_gpu.store.shards import digest
from fls_gpu.tracking.counts import check_side, with_directions
from fls_gpu.tracking.votes import ballots, elect

LEAST_BELIEF = 0.2  # a detector fills a frame's rows with weaker boxes, which would form tracks too


def track(
    archive: Location | Archive,
    run: str | None = None,
    *,
    upstream: str | None = None,
    nav: Location | None = None,
    mount: str | None = None,
    min_frames: int = 5,
) -> pd.DataFrame:
    """Link a finished run's segments, and return a row for each track.

    `upstream` is left, right, away or toward, and is remembered. `nav` adds a navigation log.
    `mount` is "fixed" or "moving", by default the run's `scene.mount`.
    """
    check_side(upstream)
    if mount not in (None, "fixed", "moving"):
        raise SettingsError(f"The mount cannot be {mount!r}. Use fixed or moving.")
    if min_frames < 3:
        raise SettingsError(f"A track cannot be {min_frames} frames long. Use 3 or more.")
    found = open_run(archive, run)
    if nav is not None:
        navigation.nav(found.archive, nav)
    with locked(found.files):
        found = open_run(found.archive, found.name)
        settings = {
            "mount": mount or found.record["settings"]["scene"]["mount"],
            "min_frames": min_frames,
            "navigation": navigation.navigation_key(found.archive),
            "version": __version__,
        }
        key = f"{digest(json.dumps(settings).encode()):016x}"
        if found.record.get("tracks", {}).get("key") == key:
            log.info("The run %s is already tracked.", found.name)
        else:
            _link(found, f"tracks/{key}", settings["mount"] == "fixed", min_frames)
        upstream = upstream or found.record.get("upstream")
        found = found.updated(tracks={"key": key, **settings}, upstream=upstream)
        for old in set(found.files.names("tracks")) - {key}:
            found.files.remove(f"tracks/{old}")
    return read_tracks(found)


def _link(run: Run, folder: str, fixed: bool, min_frames: int) -> None:
    from fls_gpu.tracking.summary import summarise
    from fls_gpu.tracking.tracker import COLUMNS, link

    frames, poses = frame_table(run.archive).iloc[: run.frames], navigation.frame_poses(run.archive)
    for name in ("east", "north", "heading"):
        frames[name] = getattr(poses, name)[: run.frames] if poses else np.nan
    parts = []
    with progress("track", run.frames) as bar:
        for part in run.parts:
            table = run.read("segments", part, list(COLUMNS))
            parts.append([table[name].to_numpy().astype(kind) for name, kind in COLUMNS.items()])
            bar.update(run.stop(part) - part)
        bounds = np.cumsum([len(columns[0]) for columns in parts])[:-1]
        columns = zip(COLUMNS, map(np.concatenate, zip(*parts, strict=True)), strict=True)
        segments = pd.DataFrame(dict(columns), copy=False)
        del parts, columns
        settings, numbers = run.config.segment, np.full(len(segments), -1, np.int32)
        # A network's scores are on another scale, to which the settings' floors do not apply.
        floor = 0 if run.record["finder"] else settings.min_score
        if run.record["finder"]:
            segments = segments[segments["score"] >= LEAST_BELIEF]
            segments["height"] *= 0.75**0.5  # that of the ellipse in the box
        level = settings.grow_sigma if floor and settings.peak_height == "auto" else 0
        linked, frames = link(
            segments,
            frames,
            fixed=fixed,
            min_frames=min_frames,
            min_score=floor,
            min_level=level,
        )
        numbers[segments.index] = linked
        tracks, paths = summarise(segments, linked, frames, poses.projection if poses else None)
    for part, own in zip(run.parts, np.split(numbers, bounds), strict=True):
        ids = pd.arrays.IntegerArray(own.astype(np.int64) + 1, own < 0)
        run.write(folder, part, pd.DataFrame({"track_id": ids}))
    for name, rows in (("tracks", tracks), ("paths", paths)):
        run.files.write_table(f"{folder}/{name}.parquet", pa.Table.from_pandas(rows))


def frame_table(archive: Archive) -> pd.DataFrame:
    """The time and grid of every frame."""
    columns = ["time", "group", "row", "bins", "range_start", "range_step"]
    rows = pd.concat(archive.index_parts(columns), ignore_index=True)
    grids = [group.geometry for group in archive.groups]
    return rows.assign(
        reach=rows["range_start"] + rows["bins"] * rows["range_step"],
        fov=np.array([grid.fov for grid in grids])[rows["group"]],
        beam_step=np.array([grid.fov / grid.beams for grid in grids])[rows["group"]],
        unit=np.array([grid.unit for grid in grids])[rows["group"]],
    )


def is_tracked(run: Run) -> bool:
    """Whether the run has tracks that were made with the archive's present navigation."""
    made = run.record.get("tracks")
    return made is not None and made["navigation"] == navigation.navigation_key(run.archive)


def stored(run: Run, name: str) -> pd.DataFrame:
    """The table `tracks`, which has no classes, or the points of their `paths`."""
    if not is_tracked(run):
        raise ArchiveError(
            f"The run {run.name} of {run.archive.name} has no tracks, or none since its "
            "navigation changed. Use `fls track`."
        )
    path = f"tracks/{run.record['tracks']['key']}/{name}.parquet"
    rows: pd.DataFrame = run.files.read_table(path, f"the {name}").to_pandas()
    return rows


def read_tracks(run: Run) -> pd.DataFrame:
    """A row for each track, with its class voted from the present classes and labels."""
    tracks = with_directions(stored(run, "tracks"), run.record.get("upstream"))
    labels, classified = run.archive.labels, "classes" in run.record
    # Beside a model's classes only a person's labels count, so the others need no matching.
    needed = not classified or labels.counts()["person"].any()
    labelled = set(parts_with(labels.frames())) if needed else set()
    columns = ["track_id", "class", "confidence"]
    cast = (
        ballots(labelled_part(run, part, columns + LABEL_COLUMNS * (part in labelled)))
        for part in run.parts
        if classified or part in labelled or part == 0
    )
    votes = elect(cast, tracks["track_id"][tracks["moving"]])
    tracks = tracks.join(votes, on="track_id")
    leading = ["track_id", *votes, "direction", "crossed"]
    return tracks[[*leading, *(name for name in tracks if name not in leading)]]
