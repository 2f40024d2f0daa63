"""What a network sees of an archive: frames with their neighbours, and windows of those."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import spans as span_sets
from fls_gpu.cnn.boxes import around
from fls_gpu.geometry import Geometry
from fls_gpu.spans import Spans
from fls_gpu.store.archive import Archive

READ_BYTES = 16 << 20


def stacks(archive: Archive, rows: pd.DataFrame, neighbours: int = 0) -> Iterator[tuple[Any, Any]]:
    """Each index row with samples `[2 * neighbours + 1, bin, beam]`, its own in the middle.

    Past the end of a recording or a change of settings, the last frame before it is repeated.
    """
    size = max(1, READ_BYTES // max(group.frame_bytes for group in archive.groups))
    for first in range(0, len(rows), size):
        batch = rows.iloc[first : first + size]
        numbers = batch["frame"].to_numpy()
        near, wanted = batch, numbers[:, None]
        if neighbours:
            near = archive.index(numbers.min() - neighbours, numbers.max() + neighbours + 1)
            runs = _unbroken(near)
            own = runs[numbers - near["frame"].iloc[0]]
            ends = np.searchsorted(runs, own), np.searchsorted(runs, own, "right") - 1
            low, high = (near["frame"].to_numpy()[end, None] for end in ends)
            wanted = np.clip(wanted + np.arange(-neighbours, neighbours + 1), low, high)
            near = near[near["frame"].isin(wanted.ravel())]
        samples: dict[int, Any] = {}
        for _, alike in near.groupby("group"):
            samples |= zip(alike["frame"].tolist(), archive.read(alike), strict=True)
        for row, seen in zip(batch.itertuples(), wanted.tolist(), strict=True):
            yield row, np.stack([samples[number][: row.bins] for number in seen])


def _unbroken(rows: pd.DataFrame) -> Any:
    """A number for each of some consecutive rows, which grows where the sequence breaks."""
    settings = rows[["group", "bins", "range_start", "range_step"]].to_numpy()
    paths, starts = rows["path"].to_numpy(), rows["position"].to_numpy() == 0
    folders = np.array([str(PurePath(path).parent) for path in paths])
    pictures = starts[1:] & starts[:-1] & (folders[1:] == folders[:-1])
    alike = np.isclose(settings[1:], settings[:-1], rtol=1e-3).all(1)
    alike &= settings[1:, 1] == settings[:-1, 1]
    return np.cumsum([False, *~(alike & (pictures | (paths[1:] == paths[:-1])))])


def pick(samples: Any, rows: Any, columns: Any) -> Any:
    """The samples `[..., bin, beam]` at these positions along each axis; 0 outside the frame."""
    rows, columns = np.floor(rows).astype(np.intp), np.floor(columns).astype(np.intp)
    picked = samples.take(rows, -2, mode="clip").take(columns, -1, mode="clip")
    picked[..., (rows < 0) | (rows >= samples.shape[-2]), :] = 0
    picked[..., (columns < 0) | (columns >= samples.shape[-1])] = 0
    return picked


def offsets(count: int) -> Any:
    """The centres of `count` cells, from their middle."""
    return np.arange(count) - (count - 1) / 2


def crop(samples: Any, geometry: Geometry, spans: Spans, extent: float, size: int) -> Any:
    """A square `extent` across around a segment, facing the sonar: its samples, and its cells."""
    box, steps = around(spans), offsets(size) * extent / size
    distance = geometry.range_start + box[0] * geometry.range_step
    edges = np.arange(geometry.beams + 1)
    bearings = np.interp(box[1], edges, geometry.bearing_edges) + np.degrees(steps / distance)
    rows = box[0] + steps / geometry.range_step
    columns = np.interp(bearings, geometry.bearing_edges, edges, left=-1, right=edges[-1])
    near, first = spans[:, :2].min(0)
    mask = span_sets.to_mask(spans - np.array([near, first, first]), tuple(box[2:].astype(int)))
    cells = pick(mask, rows - near, columns - first)
    cells[size // 2, size // 2] |= not cells.any()  # a segment smaller than a pixel
    return np.stack([pick(samples, rows, columns), cells])
