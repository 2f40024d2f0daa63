"""Gathers an archive's results into one HTML file."""

from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from fls_gpu import __version__
from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.pipeline.info import info
from fls_gpu.pipeline.nav import frame_poses
from fls_gpu.pipeline.outputs import safe_output
from fls_gpu.pipeline.show import class_names, pictures
from fls_gpu.pipeline.track import frame_table, is_tracked, read_tracks, stored
from fls_gpu.render.inline import data_url
from fls_gpu.replacing import replacing
from fls_gpu.reporting import charts, samples
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.runs import Run, list_runs, open_run
from fls_gpu.tracking.clock import Array
from fls_gpu.tracking.contacts import contacts
from fls_gpu.tracking.counts import count, objects

MAX_ROWS = 100  # in any table
MAX_PATTERNS = 4
EXAMPLE_FRAMES = 2
DETAIL = 300  # frames in the close-up of a long recording's echogram


def report(archive: Location | Archive, output: Location, run: str | None = None) -> Path:
    """Write a report of whatever the archive has: frames, a run, classes, tracks, a map."""
    opened = open_archive(archive)
    path = safe_output(output, [opened])
    if path.suffix.lower() not in (".html", ".htm"):
        raise SettingsError(f"Cannot write a report as {output}. Name it .html.")
    if not opened.frames:
        raise ArchiveError(f"{opened.name} has no frames to report on. Use `fls ingest`.")
    found = open_run(opened, run) if run or list_runs(opened) else None
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"uri": data_url, "spoken": charts.spoken, "n": "{:,}".format}
    page = pages.get_template("report.html").render(_content(opened, found))
    with replacing(path) as file:
        file.write_text(page, encoding="utf-8", errors="replace")
    return path


def _content(archive: Archive, run: Run | None) -> dict[str, Any]:
    about, frames = info(archive), frame_table(archive)
    shown = range(run.frames if run else archive.frames)
    classes = class_names(archive, run)
    colour = partial(samples.colour_of, classes=classes)
    tracks = read_tracks(run) if run and is_tracked(run) else None
    counted = None if tracks is None else objects(tracks)
    paths = stored(run, "paths") if run and tracks is not None else pd.DataFrame()
    per_frame = _segments_per_frame(run) if run else np.zeros(len(shown), int)
    groups = sorted(archive.groups, key=lambda group: -group.frames)
    unit = groups[0].geometry.unit

    fixed = run is not None and run.config.scene.mount == "fixed"
    spans = [shown]
    if len(shown) > 5 * DETAIL:
        busiest = int(np.convolve(per_frame, np.ones(DETAIL), "valid").argmax())
        spans.append(range(busiest, busiest + DETAIL))
    echograms = []
    for span in spans:
        image, ranges = samples.echogram(archive, span, unit, fixed)
        lines = counted if span is spans[-1] else None  # over hours, tracks would be a haze
        echograms.append((span, charts.echogram(image, span, ranges, unit, lines, paths, colour)))

    pairs = []
    for among in np.array_split(np.arange(len(shown)), min(EXAMPLE_FRAMES, len(shown))):
        # A frame that is busier than most, but no freak.
        number = int(among[np.argsort(per_frame[among], kind="stable")[len(among) * 3 // 4]])
        one, name = range(number, number + 1), run.name if run else None
        pairs.append([next(pictures(archive, one, name, False, 1100, outlined=False))])
        pairs[-1] += pictures(archive, one, name, True, 1100) if run else []

    steps = frames["time"].diff().dt.total_seconds().drop([gap["frame"] for gap in about["gaps"]])
    return {
        "name": archive.name,
        "version": __version__,
        "about": about,
        "recorded": float(steps.sum()),
        "limit": MAX_ROWS,
        "file_name": lambda path: PureWindowsPath(path).name,  # either kind of slash
        "run": run,
        "segments": int(per_frame.sum()),
        "activity": charts.activity(per_frame) if per_frame.any() else None,
        "colour": colour,
        "tracks": tracks,
        "counted": counted,
        **_counts(counted, colour),
        **_map(archive, run, counted, paths, unit, colour),
        "echograms": echograms,
        "pairs": pairs,
        "gallery": samples.gallery(run, counted, classes) if run and per_frame.any() else {},
        "patterns": [
            (group, samples.pattern(archive, group, frames)) for group in groups[:MAX_PATTERNS]
        ],
    }


def _segments_per_frame(run: Run) -> Array:
    counts = [
        np.bincount(
            run.read("segments", part, ["frame"])["frame"].to_numpy() - part,
            minlength=run.stop(part) - part,
        )
        for part in run.parts
    ]
    return np.concatenate(counts)


def _counts(tracks: pd.DataFrame | None, colour: charts.Colour) -> dict[str, Any]:
    if tracks is None or tracks.empty:
        return {"counts": None}
    table = count(tracks).pivot_table("count", "class", "direction", "sum", fill_value=0)
    table["all"] = table.sum(axis=1)
    return {
        "counts": table.sort_values("all", ascending=False, kind="stable"),
        "crossed": tracks.groupby("class")["crossed"].sum(),
        "timeline": charts.counts(tracks, colour),
        "adrift": int((tracks["relative_to"] == "sonar").sum()),
    }


def _map(
    archive: Archive,
    run: Run | None,
    tracks: pd.DataFrame | None,
    paths: pd.DataFrame,
    unit: str,
    colour: charts.Colour,
) -> dict[str, Any]:
    """The map or, for a fixed sonar without navigation, the tracks within its fan."""
    poses, found, picture = frame_poses(archive), None, None
    if tracks is None:
        tracks = pd.DataFrame({"class": [], "track_id": [], "frames": [], "moving": []}, dtype=int)
        paths = pd.DataFrame({"track_id": [], "east": [], "north": []})
    elif poses:
        found = contacts(tracks)
    moving = tracks[tracks["moving"].astype(bool)]
    if poses:
        route = np.stack([poses.east, poses.north], axis=1)
        labels = {"east": "East (m)", "north": "North (m)"}
        picture = charts.plan(
            route, tracks if found is None else found, moving, paths, labels, colour
        )
    elif run and len(tracks) and run.record["tracks"]["mount"] == "fixed":
        grids = (group.geometry for group in archive.groups if group.geometry.unit == unit)
        grid = max(grids, key=lambda own: own.max_range)
        arc = np.stack(grid.to_xy(grid.bins, np.linspace(0, grid.beams, 60)), axis=1)
        labels = {"x": f"Right of the sonar ({unit})", "y": f"Ahead ({unit})"}
        still = tracks[~tracks["moving"] & (tracks["unit"] == unit)]
        moving = moving[moving["unit"] == unit]
        picture = charts.plan(np.pad(arc, ((1, 1), (0, 0))), still, moving, paths, labels, colour)
    placed = int(np.isfinite(poses.heading).sum()) if poses else 0
    return {"map": picture, "poses": poses, "placed": placed, "contacts": found}
