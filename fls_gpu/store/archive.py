"""An archive's committed frames, as they stood when it was opened."""

import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fls_gpu.errors import ArchiveError
from fls_gpu.frame import Frame
from fls_gpu.geometry import Geometry, PixelMap
from fls_gpu.store import index
from fls_gpu.store.files import Files
from fls_gpu.store.groups import Group
from fls_gpu.store.labels import Labels
from fls_gpu.store.shards import read_frames

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
Location = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Archive:
    """The manifest. Frames never change, so `id` and `frames` name the archive's content."""

    files: Files
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    frames: int = 0
    groups: tuple[Group, ...] = ()
    unfinished: list[str] | None = None  # the sources of an ingest that has not ended
    partial: tuple[int, ...] = ()  # fingerprints of files of which more frames may be left
    skipped: dict[str, list[str]] = field(default_factory=dict)  # the reasons, by path
    simulation: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        return self.files.url.replace("\\", "/").rsplit("/", 1)[-1]

    @property
    def labels(self) -> Labels:
        """SQLite needs a local file, so a remote archive's labels are in the user's home."""
        if self.files.local:
            return Labels(Path(self.files.path("labels.sqlite")))
        folder = Path.home() / ".fls-gpu" / "labels"
        folder.mkdir(parents=True, exist_ok=True)
        return Labels(folder / f"{uuid.UUID(self.id).hex}.sqlite")

    def commit(self) -> None:
        """Write the manifest, which makes everything that it counts part of the archive."""
        own = {name: value for name, value in vars(self).items() if name != "files"}
        groups = [group.to_json() for group in self.groups]
        self.files.write_json(MANIFEST, {"format_version": FORMAT_VERSION, **own, "groups": groups})

    def index(self, start: int = 0, stop: int | None = None) -> pd.DataFrame:
        """The index rows of frames `start` to `stop`, as far as they exist."""
        start, stop = max(start, 0), self.frames if stop is None else min(stop, self.frames)
        size, tables = index.PART_FRAMES, [index.SCHEMA.empty_table()]
        for part in range(start // size, -(-stop // size)):
            first = max(start - part * size, 0)
            table = _cached_part(self.files, self.id, self.frames, part)
            tables.append(table.slice(first, max(stop - part * size - first, 0)))
        rows: pd.DataFrame = pa.concat_tables(tables).to_pandas(use_threads=False)
        return rows

    def index_parts(self, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """The whole index, a bounded piece at a time."""
        for part in range(-(-self.frames // index.PART_FRAMES)):
            yield index.read_part(self.files, part, self.frames, columns).to_pandas()

    def read(self, rows: pd.DataFrame, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The samples `[frame, bin, beam]` of some index rows of one group, with its padding."""
        group = self.groups[int(rows["group"].iloc[0])]
        if out is None:
            out = np.empty((len(rows), *group.shape), group.dtype)
        read_frames(self.files, group, rows, out)
        return out

    def geometry(self, row: Any) -> Geometry:
        """The grid of the frame in one index row, without padding."""
        return replace(
            self.groups[int(row.group)].setting.geometry,
            bins=int(row.bins),
            range_start=float(row.range_start),
            range_step=float(row.range_step),
        )

    @staticmethod
    def pixel_map(row: Any) -> PixelMap | None:
        """The mapping to its source image of the frame in one index row."""
        return index.pixel_map([getattr(row, name) for name in index.PIXEL_COLUMNS])

    def frame(self, number: int) -> Frame:
        """One frame, without padding."""
        if not 0 <= number < self.frames:
            raise ArchiveError(
                f"{self.name} has no frame {number}: its frames are 0 to {self.frames - 1}."
            )
        # Without pandas, which would take longer than decoding.
        part, place = divmod(number, index.PART_FRAMES)
        (fields,) = _cached_part(self.files, self.id, self.frames, part).slice(place, 1).to_pylist()
        row, group = SimpleNamespace(**fields), self.groups[fields["group"]]
        setting, samples = group.setting, np.empty((1, *group.shape), group.dtype)
        read_frames(self.files, group, {name: [value] for name, value in fields.items()}, samples)
        return Frame(
            samples[0, : row.bins],
            self.geometry(row),
            int(row.position),
            setting.scale,
            None if row.time is None else row.time.value,
            setting.sonar,
            setting.gain,
            self.pixel_map(row),
        )


@lru_cache(maxsize=8)
def _cached_part(files: Files, archive_id: str, frames: int, part: int) -> pa.Table:
    return index.read_part(files, part, frames)


def open_archive(location: "Location | Archive", *, unfinished: bool = False) -> Archive:
    """Open an archive; one whose ingest has not ended is refused unless `unfinished`."""
    if isinstance(location, Archive):
        return location
    files = Files.at(location)
    try:
        fields = files.read_json(MANIFEST)
    except (FileNotFoundError, NotADirectoryError):
        raise ArchiveError(
            f"There is no archive at {files.url}. Make one with `fls ingest SOURCE -o ARCHIVE`."
        ) from None
    try:
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise ArchiveError(
                f"{files.url} has format version {version}, and this fls-gpu reads up to "
                f"{FORMAT_VERSION}. Upgrade fls-gpu."
            )
        groups = tuple(map(Group.from_json, fields["groups"]))
        archive = Archive(files, **fields | {"groups": groups, "partial": tuple(fields["partial"])})
    except (KeyError, TypeError, AttributeError) as error:
        raise ArchiveError(
            f"{files.path(MANIFEST)} is not the manifest of an archive, or is damaged ({error!r})."
        ) from error
    if archive.unfinished is not None and not unfinished:
        raise ArchiveError(
            f"The ingest into {files.url} has not finished ({archive.frames:,} frames so far). "
            "If it was interrupted, repeat the command to resume it."
        )
    return archive
