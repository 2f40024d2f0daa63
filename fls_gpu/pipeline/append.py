"""Streams frames into an archive in waves: workers load them, then write them as shards.

Only headers come back to this process, which lays the frames out and commits.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fls_gpu.errors import ArchiveError
from fls_gpu.frame import Frame
from fls_gpu.pipeline.layout import Header, Layout, Origin, Shard
from fls_gpu.pipeline.scheduler import Scheduler
from fls_gpu.progress import progress
from fls_gpu.store import index
from fls_gpu.store.archive import MANIFEST, Archive, Location, open_archive
from fls_gpu.store.files import Files
from fls_gpu.store.groups import Group, Setting
from fls_gpu.store.lock import locked
from fls_gpu.store.shards import digest, write_shard
from fls_gpu.store.sums import write_sums

TASK_BYTES = 16 << 20
TASK_PIECES = 64
WAVE_BYTES_PER_THREAD = 128 << 20
MAX_WAVE_BYTES = 4 << 30  # on one machine, however many cores it has
COMMIT_SECONDS = 2


@dataclass(frozen=True)
class Piece:
    """Some of a source. `load()` gives frames, and anything else that the caller wants back."""

    origin: Origin
    load: Callable[[], Iterable[Any]]
    nbytes: int


@contextmanager
def writing(location: Location, sources: list[str]) -> Iterator[Archive]:
    """An archive, new or not, locked for appending. A new one that gets no frame is removed."""
    files = Files.at(location)
    existed = files.exists()
    if existed and not files.exists(MANIFEST):
        others = [name for name in files.names() if not name.startswith(".")]
        if others or files.fs.isfile(files.url):
            raise ArchiveError(f"{files.url} exists and is no archive. Choose another output.")
    with locked(files):
        archive = open_archive(location, unfinished=True) if files.exists(MANIFEST) else None
        files.sweep(deep=False)  # runs have locks of their own
        if archive and archive.unfinished is not None:
            for folder in ("frames.zarr", "sums", "index"):
                (files / folder).sweep()
            if archive.unfinished != sources:
                note = ["its ingest was interrupted; ingest it again to add the rest"]
                left = [path for path in archive.unfinished if path not in sources]
                archive = replace(archive, skipped=archive.skipped | dict.fromkeys(left, note))
        try:
            yield archive or Archive(files)
        finally:
            if files.local and not existed and not files.exists(MANIFEST):
                files.remove("")


def append(
    archive: Archive,
    sources: list[str],
    pieces: Iterable[Piece],
    dask: Scheduler,
    admit: Callable[[Origin, Any], bool],
    expected: Callable[[], int],
) -> Archive:
    """Add the pieces' frames. The result is unfinished if anything was written; see `finish`.

    `admit` sees every item in order, a `Header` in place of each frame, and says whether to
    store it. `expected` gives the best guess so far at the number of frames.
    """
    dask.require(archive.files)
    layout = Layout(list(archive.groups), archive.frames)
    written: list[dict[str, Any]] = []
    settled, committed_at = archive.frames, time.monotonic()
    waves = _bundles(
        _bundles(pieces, lambda piece: piece.nbytes, TASK_BYTES, TASK_PIECES),
        lambda task: sum(piece.nbytes for piece in task),
        min(WAVE_BYTES_PER_THREAD * dask.threads, MAX_WAVE_BYTES),
        16 * dask.threads,
    )
    with progress("ingest", expected() or None) as bar:
        while True:
            wave = next(waves, [])
            handles = dask.hold([(_load, task) for task in wave])
            seen = 0
            for handle, items in zip(
                handles, dask.gather([(_headers, handle) for handle in handles]), strict=True
            ):
                for origin, item in items:
                    seen += isinstance(item, Header)
                    if admit(origin, item) and isinstance(item, Header):
                        item.handle = handle
                        layout.waiting.append(item)
            shards, point = layout.place(last=not wave)
            if shards and archive.unfinished != sources:
                archive = replace(archive, unfinished=sources)
                archive.commit()
            written += _store(archive.files, shards, dask)
            settled = point or settled
            due = not wave or time.monotonic() - committed_at > COMMIT_SECONDS
            if due and settled > archive.frames:
                ready = [row for row in written if row["frame"] < settled]
                written = [row for row in written if row["frame"] >= settled]
                archive, committed_at = _commit(archive, layout, ready), time.monotonic()
            bar.total = max(expected(), bar.n + seen) if wave else bar.n
            bar.update(seen)
            if not wave:
                return archive


def finish(archive: Archive) -> Archive:
    """Show the new frames to Zarr, then mark the ingest as ended."""
    from fls_gpu.store.datatree import publish

    if archive.unfinished is not None:
        publish(archive)
    archive = replace(archive, unfinished=None)
    archive.commit()
    return archive


def _bundles(
    items: Iterable[Any], size: Callable[[Any], int], most_size: int, most_items: int
) -> Iterator[list[Any]]:
    bundle, total = [], 0
    for item in items:
        bundle.append(item)
        total += size(item)
        if total >= most_size or len(bundle) == most_items:
            yield bundle
            bundle, total = [], 0
    if bundle:
        yield bundle


def _load(pieces: list[Piece]) -> list[tuple[Origin, Any]]:
    return [(piece.origin, item) for piece in pieces for item in piece.load()]


def _headers(loaded: list[tuple[Origin, Any]]) -> list[tuple[Origin, Any]]:
    def header(number: int, origin: Origin, frame: Frame) -> Header:
        facts = frame.position, frame.time, frame.pixel_map, frame.link
        return Header(origin, Setting.of(frame), *facts, digest(frame.samples), number)

    return [
        (origin, header(number, origin, item) if isinstance(item, Frame) else item)
        for number, (origin, item) in enumerate(loaded)
    ]


def _write(
    files: Files, group: Group, shard: int, loads: list[Any], picks: list[tuple[int, int]]
) -> Any:
    frames = [loads[load][item][1].samples for load, item in picks]
    frames = [
        np.pad(frame, ((0, group.bins - len(frame)), (0, 0))) if len(frame) < group.bins else frame
        for frame in frames
    ]
    write_sums(files, group, shard, frames)
    return write_shard(files, group, shard, frames)


def _store(files: Files, shards: list[Shard], dask: Scheduler) -> list[dict[str, Any]]:
    """Write the shards, and return their frames' index rows."""
    calls = []
    for shard in shards:
        handles = {id(header.handle): header.handle for header in shard.headers}
        places = {key: place for place, key in enumerate(handles)}
        picks = [(places[id(header.handle)], header.item) for header in shard.headers]
        calls.append((_write, files, shard.group, shard.number, list(handles.values()), picks))
    return [
        _row(header, shard, place) | dict(zip(chunks.dtype.names, chunk, strict=True))
        for shard, chunks in zip(shards, dask.gather(calls), strict=True)
        for place, (header, chunk) in enumerate(zip(shard.headers, chunks.tolist(), strict=True))
    ]


def _row(header: Header, shard: Shard, place: int) -> dict[str, Any]:
    geometry = header.setting.geometry
    pixels = astuple(header.pixel_map) if header.pixel_map else [0] * len(index.PIXEL_COLUMNS)
    return {
        **vars(header.origin),
        **dict(zip(index.PIXEL_COLUMNS, map(float, pixels), strict=True)),
        **{name: getattr(header, name) for name in ("frame", "position", "time", "digest")},
        **{name: getattr(geometry, name) for name in ("bins", "range_start", "range_step")},
        "group": shard.group.number,
        "row": shard.number * shard.group.shard_frames + place,
    }


def _commit(archive: Archive, layout: Layout, rows: list[dict[str, Any]]) -> Archive:
    rows.sort(key=lambda row: row["frame"])
    index.append(archive.files, archive.frames, pa.Table.from_pylist(rows, index.SCHEMA))
    groups = list(archive.groups)
    table = pd.DataFrame(rows, columns=["group", "row"])
    for number, own in table.groupby("group")["row"]:
        if number == len(groups):
            groups.append(replace(layout.groups[len(groups)], frames=0))
        old = groups[int(str(number))]
        groups[old.number] = replace(old, frames=old.frames + len(own), rows=int(own.max()) + 1)
    # Frames come in order, so every file but the last is whole.
    ended = {row["fingerprint"] for row in rows}
    partial = (*(mark for mark in archive.partial if mark not in ended), rows[-1]["fingerprint"])
    archive = replace(
        archive, frames=archive.frames + len(rows), groups=tuple(groups), partial=partial
    )
    archive.commit()
    return archive
