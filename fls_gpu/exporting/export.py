"""Writes one of an archive's tables in the format that is asked for."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fls_gpu.errors import SettingsError
from fls_gpu.pipeline.outputs import safe_output
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.progress import progress
from fls_gpu.replacing import replacing
from fls_gpu.spreadsheets import write_csv
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.runs import Run, open_run

SUFFIXES = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "coco",
    ".txt": "mot",
    ".geojson": "geojson",
}
FORMATS = {
    "segments": ("csv", "parquet", "coco", "yolo", "mot", "geojson"),
    "labels": ("csv", "coco", "yolo"),
    "tracks": ("csv", "parquet", "mot", "geojson"),
    "counts": ("csv", "parquet"),
    "contacts": ("csv", "parquet", "geojson"),
}


def export(
    archive: Location | Archive,
    output: Location,
    format: str | None = None,
    table: str = "segments",
    run: str | None = None,
    interval: float | None = None,
    *,
    masks: bool = False,
) -> int:
    """Write a table, and return the number of rows or objects.

    Without `format`, the output's suffix names it. `interval` is the period of counts in seconds.
    `masks` adds outlines to COCO's boxes.
    """
    format = _format(output, format, table)
    if interval is not None and table != "counts":
        raise SettingsError("--interval sets the periods of counts. Add --table counts.")
    if masks and format != "coco":
        raise SettingsError("Only COCO holds masks. Leave out --masks, or name a .json file.")
    opened = open_archive(archive)
    path = safe_output(output, [opened], folder=format == "yolo")
    found = None if table == "labels" else open_run(opened, run)
    if found and (table != "segments" or format in ("mot", "geojson")):
        from fls_gpu.exporting.tracks import export_tracks

        return export_tracks(found, path, table, format, interval)
    if found and format in ("csv", "parquet"):
        return (write_csv if format == "csv" else _write_parquet)(_tables(found), path)

    from fls_gpu import annotations
    from fls_gpu.exporting import objects

    frames = objects.of_run(found) if found else objects.of_labels(opened, format != "yolo")
    classes = objects.class_names(opened, found)
    if format == "coco":
        return annotations.write_coco(frames, path, masks, classes)
    if format == "yolo":
        return annotations.write_yolo(frames, path, classes)
    return annotations.write_label_csv(frames, path)


def _format(output: Location, format: str | None, table: str) -> str:
    if table not in FORMATS:
        raise SettingsError(f"There is no table {table!r}. Use one of {', '.join(FORMATS)}.")
    format = format.lower() if format else SUFFIXES.get(Path(output).suffix.lower())
    if format not in FORMATS[table]:
        cause = f"The {table} have no format {format!r}" if format else f"{output} names no format"
        raise SettingsError(f"{cause}. Give --format {'|'.join(FORMATS[table])}.")
    return str(format)


def _tables(run: Run) -> Iterator[pd.DataFrame]:
    with progress("export", run.frames) as bar:
        for part in run.parts:
            yield labelled_part(run, part)
            bar.update(run.stop(part) - part)


def _write_parquet(tables: Iterable[pd.DataFrame], path: Path) -> int:
    """Write one or more tables with the same columns as one file; return the number of rows."""
    parts = (pa.Table.from_pandas(table, preserve_index=False) for table in tables)
    first, rows = next(parts), 0
    # A column that is empty throughout the first table has no type yet.
    fields = [f.with_type(pa.string()) if f.type == pa.null() else f for f in first.schema]
    types = pa.schema(fields, first.schema.metadata)
    texts = [field.name for field in types if "string" in str(field.type)]
    with replacing(path) as partial, pq.ParquetWriter(partial, types, use_dictionary=texts) as file:
        for part in chain([first], parts):
            file.write_table(part.cast(types))
            rows += len(part)
    return rows
