"""The bounded samples of an archive's frames that the report shows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image

from fls_gpu.pipeline.patterns import valid_counts
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.pipeline.show import shown_names
from fls_gpu.render import class_colour, draw_pattern, thumbnail
from fls_gpu.store.archive import Archive
from fls_gpu.store.groups import Group
from fls_gpu.store.runs import Run, part_of
from fls_gpu.store.sums import read_sums
from fls_gpu.tracking.clock import Array
from fls_gpu.tracking.counts import UNCLASSIFIED

ECHOGRAM = 320, 500  # rows, and the most frames
PATTERN_SHARDS = 24
GALLERY_CLASSES, GALLERY_PICTURES, GALLERY_PARTS = 24, 8, 12


@dataclass(frozen=True)
class Example:
    picture: Image.Image
    frame: int
    track: int | None


def spread(count: int, most: int) -> Array:
    """Up to `most` of `count` places, evenly spaced."""
    return np.unique(((np.arange(most) + 0.5) * count / most).astype(int))[:count]


def echogram(
    archive: Archive, frames: range, unit: str, fixed: bool
) -> tuple[Array, tuple[float, float]]:
    """At each range, how far the strongest echo stands above the median over the beams.

    For a `fixed` sonar, a running mean takes the bed out first.
    """
    beds: dict[tuple[int, ...], Array] = {}
    grids = [group.geometry for group in archive.groups if group.geometry.unit == unit]
    near, far = min(grid.range_start for grid in grids), max(grid.max_range for grid in grids)
    numbers = frames.start + spread(len(frames), ECHOGRAM[1])
    image = np.zeros((ECHOGRAM[0], len(numbers)), np.float32)
    rows = archive.index(frames.start, frames.stop).iloc[numbers - frames.start]
    for column, row in enumerate(rows.itertuples()):
        if (grid := archive.geometry(row)).unit == unit:
            samples = archive.read(rows.iloc[column : column + 1])[0, : grid.bins]
            samples = samples if samples.itemsize == 1 else samples.astype(np.float32)
            # Averaging a few cells first keeps speckle from being the strongest echo.
            cell = grid.beams // 160 + 1, grid.bins // ECHOGRAM[0] + 1
            coarse = np.array(Image.fromarray(samples).reduce(cell), np.float32)
            if fixed:
                bed = beds.setdefault((row.group, *coarse.shape), coarse.copy())
                coarse -= bed
                bed += coarse / min(column + 1, 30)
            coarse.sort()
            ranges = grid.range_start + (np.arange(len(coarse)) + 0.5) * cell[1] * grid.range_step
            excess = coarse[:, -1] - coarse[:, coarse.shape[1] // 2]
            image[:, column] = np.interp(np.linspace(near, far, len(image)), ranges, excess, 0, 0)
    return image, (near, far)


def pattern(archive: Archive, group: Group, frames: pd.DataFrame) -> Image.Image:
    """The mean of some of a group's shards. `frames` has every frame's `group` and `row`."""
    shards = frames["row"][frames["group"] == group.number] // group.shard_frames
    total, counts, used = np.zeros(group.shape), np.zeros(group.shape), 0
    for shard in spread(shards.max() + 1, PATTERN_SHARDS).tolist():
        summed, sums = read_sums(archive.files, group, shard)
        numbers = shards.index[shards == shard][:summed]
        rows = archive.index(numbers[0], numbers[-1] + 1)
        total += sums
        counts += valid_counts(rows[rows["group"] == group.number], group)
        used += summed
    mean = (total / np.where(counts, counts, np.nan))[: group.geometry.bins]
    return draw_pattern(mean, group.geometry, f"Mean of {used:,} frame{'s' * (used != 1)}")


def gallery(run: Run, tracks: pd.DataFrame | None, classes: list[str]) -> dict[str, list[Example]]:
    """Pictures of the commonest classes: of different tracks, or else of segments."""
    chosen = _of_tracks(run, tracks) if tracks is not None and len(tracks) else _of_segments(run)
    found: dict[str, list[Example]] = {}
    part = None
    for number, name, place, track in sorted(chosen):
        if part != part_of(number):
            part = part_of(number)
            cells = run.cells(part)
        frame, colour = run.archive.frame(number), colour_of(name, classes)
        picture = thumbnail(frame.samples, frame.geometry, cells[place], 128, colour=colour)
        found.setdefault(name, []).append(Example(picture, number, track))
    return dict(sorted(found.items()))


def colour_of(name: str, classes: list[str]) -> str:
    return class_colour(None if name == UNCLASSIFIED else name, classes)


def _commonest(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    names = rows["class"].fillna(UNCLASSIFIED)
    for name in names.value_counts().index[:GALLERY_CLASSES]:
        yield name, rows[names == name]


def _of_tracks(run: Run, tracks: pd.DataFrame) -> Iterator[tuple[int, str, int, int | None]]:
    """From each class's longer half, spread over time: the largest piece in mid-track."""
    for name, own in _commonest(tracks):
        own = own.nlargest(max(len(own) // 2, GALLERY_PICTURES), "frames").sort_index()
        picked = own.iloc[spread(len(own), GALLERY_PICTURES)]
        for track, first, last in picked[["track_id", "first_frame", "last_frame"]].to_numpy():
            middle = (first + last) // 2
            for part in (part_of(middle), part_of(first)):
                rows = run.segments(part, ["frame", "area", "track_id"])
                if len(rows := rows[rows["track_id"] == track]):
                    best = np.lexsort((-rows["area"], abs(rows["frame"] - middle)))[0]
                    yield int(rows["frame"].iloc[best]), name, rows.index[best], int(track)
                    break


def _of_segments(run: Run) -> Iterator[tuple[int, str, int, int | None]]:
    """From each class's stronger half, spread over time."""
    columns = ["frame", "score", "class", "label", "label_origin"]
    parts = [run.parts[at] for at in spread(len(run.parts), GALLERY_PARTS)]
    rows = pd.concat(labelled_part(run, part, columns) for part in parts).reset_index()
    rows["class"] = pd.Series(shown_names(rows), dtype="str").replace("", UNCLASSIFIED)
    for name, own in _commonest(rows):
        own = own.nlargest(max(len(own) // 2, GALLERY_PICTURES), "score").sort_index()
        picked = own.iloc[spread(len(own), GALLERY_PICTURES)]
        for number, place in picked[["frame", "index"]].to_numpy().tolist():
            yield number, name, place, None
