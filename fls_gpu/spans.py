"""Sets of cells as spans across beams: int16 rows of (bin, first beam, one past the last beam)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Spans = NDArray[np.int16]


def from_mask(mask: NDArray[Any]) -> Spans:
    """The spans of a mask `[bin, beam]`, in order of bin, then beam."""
    bins, beams = np.nonzero(np.diff(mask.astype(bool), axis=1, prepend=False, append=False))
    return np.stack([bins[::2], beams[::2], beams[1::2]], axis=1).astype(np.int16)


def cells(spans: Spans) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The bin and beam of every cell, ready to index a frame."""
    bins, first, stop = spans.astype(np.intp).T
    return np.repeat(bins, stop - first), _ranges(first, stop)


def to_mask(spans: Spans, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A mask `[bin, beam]` of the cells."""
    mask = np.zeros(shape, bool)
    mask[cells(spans)] = True
    return mask


@dataclass(frozen=True, eq=False)
class SpanLists:
    """The spans of many segments: segment i has `rows[first[i] : stop[i]]`."""

    rows: Spans
    first: NDArray[np.int64]
    stop: NDArray[np.int64]

    @classmethod
    def between(cls, spans: Spans, bounds: NDArray[np.int64]) -> "SpanLists":
        return cls(spans, bounds[:-1], bounds[1:])

    @classmethod
    def join(cls, segments: Iterable[Spans]) -> "SpanLists":
        segments = [np.empty((0, 3), np.int16), *segments]
        bounds = np.cumsum([len(spans) for spans in segments], dtype=np.int64)
        return cls.between(np.concatenate(segments, dtype=np.int16), bounds)

    @classmethod
    def concatenate(cls, lists: "list[SpanLists]") -> "SpanLists":
        shifts = np.cumsum([0, *(len(own.rows) for own in lists)])
        ends = [np.stack([own.first, own.stop]) + n for own, n in zip(lists, shifts, strict=False)]
        return cls(np.concatenate([own.rows for own in lists]), *np.hstack(ends))

    def take(self, segments: NDArray[Any]) -> "SpanLists":
        return SpanLists(self.rows, self.first[segments], self.stop[segments])

    @cached_property
    def spans(self) -> Spans:
        """The segments' spans in order: segment i has `spans[bounds[i] : bounds[i + 1]]`."""
        if len(self) and (self.first[1:] == self.stop[:-1]).all():
            return self.rows[self.first[0] : self.stop[-1]]
        return self.rows.take(_ranges(self.first, self.stop), axis=0)

    @cached_property
    def bounds(self) -> NDArray[np.int64]:
        return np.concatenate([[0], np.cumsum(self.stop - self.first)], dtype=np.int64)

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, segment: int) -> Spans:
        return self.spans[self.bounds[segment] : self.bounds[segment + 1]]

    def __iter__(self) -> Iterator[Spans]:
        return (self.spans[first:stop] for first, stop in pairwise(self.bounds.tolist()))


def _ranges(first: NDArray[Any], stop: NDArray[Any]) -> NDArray[np.intp]:
    """Every `range(first[i], stop[i])`, joined."""
    lengths = stop - first
    return np.asarray(np.arange(lengths.sum()) + np.repeat(stop - np.cumsum(lengths), lengths))
