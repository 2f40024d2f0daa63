"""A run: the segments that one set of settings finds in an archive's frames."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fls_gpu import schema
from fls_gpu.config import Config
from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.spans import SpanLists
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.files import Files

PART_FRAMES = 256
RECORD = "run.json"
PATTERN = "pattern.npz"
# The side tables and their columns. Each has a row for every segment, part by part.
SIDES = {"classes": ("class", "confidence"), "tracks": ("track_id",)}


@dataclass(frozen=True, eq=False)
class Run:
    """`record` is the content of `run.json`. A part is named by its first frame."""

    archive: Archive
    name: str
    record: dict[str, Any]

    @property
    def files(self) -> Files:
        return run_files(self.archive, self.name)

    @property
    def config(self) -> Config:
        return Config.model_validate(self.record["settings"])

    @property
    def frames(self) -> int:
        return int(self.record["frames"])

    @property
    def parts(self) -> range:
        return range(0, self.frames, PART_FRAMES)

    def stop(self, part: int) -> int:
        """One past a part's last frame."""
        return min(part + PART_FRAMES, self.frames)

    def updated(self, **changes: Any) -> "Run":
        """Write the record with some changes. The caller holds the run's lock."""
        run = Run(self.archive, self.name, self.record | changes)
        self.files.write_json(RECORD, run.record)
        return run

    def written(self, folder: str) -> set[int]:
        """The parts that a folder holds."""
        names = self.files.names(folder)
        return {int(name[:-8]) for name in names if re.fullmatch(r"\d+\.parquet", name)}

    def write(self, folder: str, part: int, table: pd.DataFrame | pa.Table) -> None:
        if isinstance(table, pd.DataFrame):
            table = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
        self.files.write_table(f"{folder}/{part:09d}.parquet", table)

    def read(self, folder: str, part: int, columns: Sequence[str] | None = None) -> pa.Table:
        holds = f"results for frames {part}-{self.stop(part) - 1}"
        wanted = None if columns is None else list(columns)
        return self.files.read_table(f"{folder}/{part:09d}.parquet", holds, wanted)

    def write_segments(self, part: int, table: pd.DataFrame, cells: SpanLists) -> None:
        """The segments go last, so a part that has them is whole."""
        data = cells.spans.astype("<i2", copy=False)
        buffers = [None, pa.py_buffer(cells.bounds * 3 * data.itemsize), pa.py_buffer(data)]
        spans = pa.Array.from_buffers(pa.large_binary(), len(cells), buffers)
        self.write("cells", part, pa.table({"segment_id": table["segment_id"], "spans": spans}))
        self.write("segments", part, table)

    def segments(self, part: int, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """A part's rows with their classes and tracks, which are empty until they are known."""
        sides = {name: kind for kind, names in SIDES.items() for name in names}
        own = None if columns is None else [name for name in columns if name not in sides]
        table = self.read("segments", part, own)
        for kind, names in SIDES.items():
            wanted = [name for name in names if columns is None or name in columns]
            side = self.record.get(kind)
            found = self.read(f"{kind}/{side['key']}", part, wanted) if side and wanted else None
            for name in wanted:
                empty = pa.nulls(len(table), _ARROW[schema.COLUMNS[name].dtype])
                table = table.append_column(name, empty if found is None else found[name])
        rows: pd.DataFrame = table.to_pandas(use_threads=False)
        return rows.astype({"track_id": "Int64"}) if "track_id" in rows else rows

    def count(self) -> int:
        """The number of segments."""
        return sum(len(self.read("segments", part, ["frame"])) for part in self.parts)

    def cells(self, part: int) -> SpanLists:
        """The cells of a part's segments, in the order of its rows."""
        column = self.read("cells", part, ["spans"])["spans"].combine_chunks()
        if not len(column):
            return SpanLists.join([])
        bounds = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1) // 6
        spans = np.frombuffer(column.buffers()[2], "<i2", 3 * bounds[-1]).reshape(-1, 3)
        return SpanLists.between(spans, bounds)


_ARROW = {"str": pa.large_string(), "float64": pa.float64(), "Int64": pa.int64()}


def part_of(frame: Any) -> Any:
    return frame - frame % PART_FRAMES


def parts_with(frames: Any) -> list[int]:
    """The parts that hold some of these frames, in order."""
    return sorted({*part_of(np.asarray(frames)).tolist()})


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name):
        raise SettingsError(f"{name!r} cannot name a run. Use letters, digits, '-', '_' and '.'.")
    return name


def run_files(archive: Archive, name: str) -> Files:
    return archive.files / "runs" / check_name(name)


def find_run(archive: Archive, name: str) -> Run | None:
    """The run of that name, finished or not."""
    try:
        return Run(archive, name, run_files(archive, name).read_json(RECORD))
    except (FileNotFoundError, NotADirectoryError):
        return None


def list_runs(archive: Archive) -> list[Run]:
    """The runs: unfinished ones, then finished ones, each with the last asked for last."""
    names = [name for name in archive.files.names("runs") if not name.startswith(".")]
    runs = [run for name in names if (run := find_run(archive, name))]
    return sorted(runs, key=lambda run: (bool(run.record["finished"]), run.record["asked"]))


def open_run(location: Location | Archive, name: str | None = None) -> Run:
    """A finished run: by default the latest, which must cover all of the archive's frames."""
    archive = open_archive(location)
    runs = list_runs(archive)
    run = next((run for run in reversed(runs) if name in (None, run.name)), None)
    if run is None:
        others = f" It has {', '.join(run.name for run in runs)}." if runs else " Use `fls run`."
        raise ArchiveError(f"{archive.name} has no run{f' {name!r}' if name else ''}.{others}")
    if not run.record["finished"]:
        raise ArchiveError(
            f"The run {run.name} of {archive.name} has not finished. If it was interrupted, "
            "repeat the `fls run` command to resume it."
        )
    if name is None and run.frames < archive.frames:
        raise ArchiveError(
            f"The latest run of {archive.name} covers {run.frames:,} of its {archive.frames:,} "
            f"frames. Use `fls run` again, or ask for the old results with --run {run.name}."
        )
    return run


def now() -> str:
    """The time in UTC, as text that sorts."""
    return f"{np.datetime64(time.time_ns() // 1000, 'us')}Z"
