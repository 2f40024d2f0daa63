"""A run's tracks, counts and contacts as tables, MOT boxes or GeoJSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.annotations import source_box
from fls_gpu.errors import ArchiveError
from fls_gpu.pipeline.nav import navigation_key
from fls_gpu.pipeline.track import read_tracks, stored
from fls_gpu.replacing import replacing
from fls_gpu.schema import BACKGROUND
from fls_gpu.spans import SpanLists
from fls_gpu.spreadsheets import write_csv
from fls_gpu.store import index
from fls_gpu.store.archive import Location
from fls_gpu.store.runs import Run
from fls_gpu.tracking.counts import count, objects

BOX = {"bin_min": "min", "bin_max": "max", "beam_min": "min", "beam_max": "max"}


def export_tracks(
    run: Run, output: Location, table: str, format: str, interval: float | None = None
) -> int:
    """Write one file, and return its number of rows or features."""
    if (format == "geojson" or table == "contacts") and not navigation_key(run.archive):
        raise ArchiveError(
            f"{run.archive.name} has no navigation, so nothing has a place on the map. Add a log "
            "with `fls track ARCHIVE --nav FILE`."
        )
    rows, path = read_tracks(run), Path(output)
    if format == "mot":
        return _write_mot(run, rows, path)
    if format == "geojson":
        return _write_geojson(run, rows, table, path)
    if table == "counts":
        rows = count(rows, interval)
    elif table == "contacts":
        rows = _contacts(rows)
    if format == "csv":
        return write_csv([rows], path)
    with replacing(path) as partial:
        rows.to_parquet(partial, index=False)
    return len(rows)


def _contacts(tracks: pd.DataFrame) -> pd.DataFrame:
    from fls_gpu.tracking.contacts import contacts

    return contacts(tracks)


def _write_mot(run: Run, tracks: pd.DataFrame, path: Path) -> int:
    """MOTChallenge counts frames and pixels from 1."""
    votes = tracks[tracks["class"] != BACKGROUND].set_index("track_id")["votes"].fillna(1)
    written = 0
    with replacing(path) as partial, partial.open("w", newline="") as file:
        for part in run.parts:
            rows = run.segments(part, ["frame", "track_id", *BOX])
            rows = rows[rows["track_id"].isin(votes.index)]
            rows = rows.groupby(["frame", "track_id"]).agg(BOX).reset_index()
            left, top, right, bottom = _pixels(run, part, rows)
            boxes = pd.DataFrame({"frame": rows["frame"] + 1, "id": rows["track_id"]})
            boxes = boxes.assign(
                left=left + 1, top=top + 1, width=right - left, height=bottom - top
            )
            boxes = boxes.assign(conf=rows["track_id"].map(votes), x=-1, y=-1, z=-1)
            boxes.round(2).to_csv(file, header=False, index=False)
            written += len(boxes)
    return written


def _pixels(run: Run, part: int, rows: pd.DataFrame) -> Any:
    """Left, top, right and bottom in the source images, or in beams and bins without any."""
    ends = rows[["bin_min", "beam_min", "beam_max", "bin_max", "beam_min", "beam_max"]]
    spans = ends.to_numpy(np.int16).reshape(-1, 3) + np.array([0, 0, 1], np.int16)
    outlines = SpanLists.between(spans, np.arange(0, len(spans) + 1, 2))
    edges = np.empty((len(rows), 4))
    for _, alike in run.archive.index(part, run.stop(part)).groupby(index.PIXEL_COLUMNS):
        own = np.flatnonzero(rows["frame"].isin(alike["frame"]))
        edges[own] = source_box(outlines.take(own), run.archive.pixel_map(alike.iloc[0]))
    return edges.T


def _write_geojson(run: Run, tracks: pd.DataFrame, table: str, path: Path) -> int:
    """Contacts are points and moving tracks are lines; the table `tracks` has every track."""
    placed = objects(tracks).dropna(subset="latitude")
    found = [] if table == "tracks" else list(_features(_contacts(tracks), "contact", {}))
    if table != "contacts":
        points = stored(run, "paths").dropna(subset="latitude")
        points = points[points["track_id"].isin(placed["track_id"][placed["moving"]])]
        lines: dict[int, list[Any]] = {}
        places = points[["longitude", "latitude"]].round(8).to_numpy().tolist()
        for number, place in zip(points["track_id"].tolist(), places, strict=True):
            lines.setdefault(number, []).append(place)
        found += _features(
            placed if table == "tracks" else placed[placed["moving"]], "track", lines
        )
    with replacing(path) as partial:
        partial.write_text(json.dumps({"type": "FeatureCollection", "features": found}))
    return len(found)


def _features(rows: pd.DataFrame, kind: str, lines: dict[int, list[Any]]) -> Iterator[Any]:
    # In JSON, `to_json` writes what is missing as null, and times in ISO 8601.
    times = {name: rows[name].dt.tz_localize("UTC") for name in ("start", "end")}
    text = rows.assign(**times).to_json(orient="records", date_format="iso", double_precision=8)
    for row in json.loads(text):
        line = lines.get(row.get("track_id"), [])
        shape = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
        shape = {"type": "LineString", "coordinates": line} if len(line) > 1 else shape
        yield {"type": "Feature", "geometry": shape, "properties": {"kind": kind, **row}}
