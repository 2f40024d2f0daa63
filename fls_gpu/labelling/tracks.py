"""Finds the other segments of a segment's track."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fls_gpu.schema import IDS_PER_FRAME

Rows = NDArray[np.intp]

STRAY = 2.5  # a segment this many times longer or shorter than its neighbours is another object
SPAN = 5  # a speed is taken over this many segments on each side
_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Tracks:
    """Track t has the rows `order[starts[t] : starts[t + 1]]`, in time order. -1 is no track."""

    track: NDArray[np.int32]
    order: NDArray[np.int32]
    place: NDArray[np.int32]  # of each row in `order`
    starts: Rows
    closing: NDArray[np.float32]  # how fast each row's range falls, over the typical speed

    @classmethod
    def of(
        cls, track: NDArray[Any], ids: NDArray[Any], size: NDArray[Any], range_: NDArray[Any]
    ) -> "Tracks":
        """The tracks without their strays, to which a label must not spread."""
        whole, kept = cls._sorted(track, ids), track.copy()
        for rows in _blocks(len(track)):
            usual = np.median([size[whole.along(rows, step)] for step in range(-9, 10, 3)], axis=0)
            kept[rows[(size[rows] > STRAY * usual) | (STRAY * size[rows] < usual)]] = -1
        tracks = cls._sorted(kept, ids)
        for rows in _blocks(len(track)):
            before, after = tracks.along(rows, -SPAN), tracks.along(rows, SPAN)
            frames = ids[after] // IDS_PER_FRAME - ids[before] // IDS_PER_FRAME
            tracks.closing[rows] = (range_[before] - range_[after]) / frames.clip(1)
        if len(speeds := np.abs(tracks.closing[tracks.closing != 0])):
            np.clip(tracks.closing / np.median(speeds), -3, 3, out=tracks.closing)
        return tracks

    @classmethod
    def _sorted(cls, track: NDArray[Any], ids: NDArray[Any]) -> "Tracks":
        order, place = np.lexsort((ids, track)).astype(np.int32), np.empty(len(ids), np.int32)
        place[order] = np.arange(len(ids))
        starts = np.searchsorted(track[order], np.arange(track.max() + 2))
        return cls(track, order, place, starts, np.zeros(len(ids), np.float32))

    def along(self, rows: Rows, step: int) -> Rows:
        """The rows `step` segments later on their tracks, or each row itself where none is."""
        other = self.order.take(self.place[rows] + step, mode="clip")
        track = self.track[rows]
        return np.where((self.track[other] == track) & (track >= 0), other, rows)

    def mates(self, rows: Rows) -> Rows:
        """Every row of the rows' tracks."""
        tracks = np.setdiff1d(self.track[rows], -1).tolist()
        members = (self.order[self.starts[track] : self.starts[track + 1]] for track in tracks)
        return np.concatenate([rows, *members])


def _blocks(count: int) -> Iterator[Rows]:
    return (np.arange(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))
