"""The insonification patterns of whole archives, from the sums stored at ingest."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.errors import ArchiveError
from fls_gpu.kernels.jit import Array
from fls_gpu.pipeline.many import Several
from fls_gpu.pipeline.outputs import safe_output
from fls_gpu.pipeline.scheduler import Scheduler, connect
from fls_gpu.progress import progress
from fls_gpu.store import index, patterns
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.groups import Group
from fls_gpu.store.patterns import Pattern
from fls_gpu.store.sums import read_sums

TASK_FRAMES = 2048


def pattern(
    archives: Location | Sequence[Location],
    output: Location | None = None,
    *,
    picture: Location | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: Any = None,
) -> list[Path]:
    """Find one pattern for each sonar setting over all the archives, and return its pictures.

    `output` saves the patterns for `run(pattern=...)`. The pictures go to `picture`, numbered if
    there are several; by default they go beside `output`, or into the first archive.
    """
    from fls_gpu.render import draw_pattern
    from fls_gpu.replacing import replacing

    several = Several(archives)
    opened = several.map(open_archive)
    with connect(workers, scheduler, device) as dask:
        found = several.map(lambda archive: archive_patterns(archive, dask), opened)
    pooled, pictures = patterns.pool(one for own in found for one in own), []
    if output is not None and Path(output).suffix.lower() == ".png":
        output, picture = None, output
    if output is not None and pooled:
        with replacing(safe_output(output, opened)) as partial:
            partial.write_bytes(patterns.to_bytes(pooled))
    for number, own in enumerate(pooled):
        home = Path(opened[0].files.url if opened[0].files.local else ".")
        path = Path(
            picture or (Path(output).with_suffix(".png") if output else home / "pattern.png")
        )
        pictures.append(path.with_stem(f"{path.stem}-{number}") if len(pooled) > 1 else path)
        geometry = own.setting.geometry
        with replacing(safe_output(pictures[-1], opened)) as partial:
            draw_pattern(own.mean(geometry.bins), geometry).save(partial, "PNG")
    several.finish()
    return pictures


def archive_patterns(archive: Archive, dask: Scheduler) -> list[Pattern]:
    """The pattern of each group, kept in the archive until it gains frames."""
    name = f"patterns/{archive.frames}.npz"
    if archive.files.exists(name):
        return patterns.from_bytes(archive.files.read(name), archive.files.path(name))
    totals = [np.zeros((2, *group.shape), np.int64) for group in archive.groups]
    dask.require(archive.files)
    with progress("pattern", archive.frames) as bar:

        def add(result: tuple[int, dict[int, Array]]) -> None:
            for number, own in result[1].items():
                totals[number] += own
            bar.update(result[0])

        dask.each(((_sum_range, archive, n) for n in range(0, archive.frames, TASK_FRAMES)), add)
    found = [Pattern(g.setting, own) for g, own in zip(archive.groups, totals, strict=True)]
    archive.files.write(name, patterns.to_bytes(found))
    return found


def read_patterns(path: Location) -> list[Pattern]:
    """A file that `pattern` saved."""
    try:
        return patterns.from_bytes(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise ArchiveError(
            f"Cannot read the pattern {path} ({error.strerror}). Make one with `fls pattern -o`."
        ) from None


def _sum_range(archive: Archive, start: int) -> tuple[int, dict[int, Array]]:
    """A shard's sum goes with its first frame, so that each is counted once."""
    rows, totals = archive.index(start, start + TASK_FRAMES), {}
    for number in rows["group"].unique().tolist():
        group, own = archive.groups[number], rows[rows["group"] == number]
        totals[number] = np.zeros((2, *group.shape), np.uint32)
        for shard, place in zip(*divmod(own["row"].to_numpy(), group.shard_frames), strict=True):
            if place == 0:
                totals[number][0] += read_sums(archive.files, group, shard)[1]
        totals[number][1] = valid_counts(own, group)
    return len(rows), totals


def valid_counts(rows: pd.DataFrame, group: Group) -> Array:
    """In how many of these frames each cell is valid."""
    beams = group.shape[1]
    kinds = rows.groupby(["bins", *index.PIXEL_COLUMNS]).size().reset_index(name="frames")
    changes = np.zeros((group.bins + 1, beams), np.int32)
    for (first, stop), frames in zip(index.valid(kinds, beams), kinds["frames"], strict=True):
        changes[first, np.arange(beams)] += frames
        changes[stop, np.arange(beams)] -= frames
    return changes[:-1].cumsum(axis=0, dtype=np.int32)
