"""Checks every stored byte of an archive against its checksums."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fls_gpu.errors import ArchiveError
from fls_gpu.pipeline.scheduler import connect
from fls_gpu.progress import progress
from fls_gpu.store import index, patterns
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.runs import PART_FRAMES, PATTERN, SIDES, Run, list_runs
from fls_gpu.store.shards import check_frames, describe, trailer_matches
from fls_gpu.store.sums import read_sums

AT_ONCE = 8  # frames; fresh memory for a whole shard would take as long as decoding it


def verify(
    archive: Location | Archive, *, workers: int | None = None, scheduler: Any = None
) -> int:
    """The number of frames if all is whole; otherwise an error that lists the damage."""
    opened = open_archive(archive)
    runs = [run for run in list_runs(opened) if run.record["finished"]]
    damaged: list[int] = []
    faults: list[str] = []
    for part in range(-(-opened.frames // index.PART_FRAMES)):  # from the files, not from a cache
        faults += _fault(index.read_part, opened.files, part, opened.frames)
    for run in runs:
        if run.record["pattern"]:
            faults += _fault(_read_pattern, run)
    with connect(workers, scheduler) as dask, progress("verify", opened.frames) as bar:

        def collect(result: tuple[int, list[int], list[str]]) -> None:
            bar.update(result[0])
            damaged.extend(result[1])
            faults.extend(result[2])

        parts = range(0, opened.frames, PART_FRAMES)
        dask.each(((_verify_part, opened, runs, part) for part in parts), collect)
    faults = sorted(set(faults))
    if damaged:
        faults.insert(0, f"Frames {describe(np.array(damaged), None)} are missing or damaged.")
    if faults:
        raise ArchiveError("\n".join([f"{opened.files.url} is damaged.", *faults]))
    return opened.frames


def _fault(read: Callable[..., Any], *arguments: Any) -> list[str]:
    try:
        read(*arguments)
    except (ArchiveError, FileNotFoundError) as error:
        return [str(error)]
    return []


def _read_pattern(run: Run) -> None:
    patterns.from_bytes(run.files.read(PATTERN), run.files.path(PATTERN))


def _verify_part(archive: Archive, runs: list[Run], part: int) -> tuple[int, list[int], list[str]]:
    try:
        rows = archive.index(part, part + PART_FRAMES)
    except ArchiveError as error:
        return 0, [], [str(error)]
    damaged, faults = [], []
    for number in rows["group"].unique().tolist():
        group, members = archive.groups[number], rows[rows["group"] == number]
        for _, own in members.groupby(members["row"] // group.shard_frames):
            out = np.empty((AT_ONCE, *group.shape), group.dtype)
            some = (own.iloc[first : first + AT_ONCE] for first in range(0, len(own), AT_ONCE))
            whole = np.concatenate(
                [check_frames(archive.files, group, few, out[: len(few)]) for few in some]
            )
            damaged += own["frame"][~(whole & trailer_matches(archive.files, group, own))].tolist()
            faults += _fault(
                read_sums, archive.files, group, own["row"].iloc[0] // group.shard_frames
            )
    for run in runs:
        sides = [f"{kind}/{run.record[kind]['key']}" for kind in SIDES if run.record.get(kind)]
        for folder in ("segments", "cells", *sides) if part < run.frames else ():
            faults += _fault(run.read, folder, part)
    return len(rows), damaged, faults
