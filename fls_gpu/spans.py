"""Sets of cells as spans across beams: int16 rows of (bin, first beam, one past the last beam)."""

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
    lengths = stop - first
    shift = first - (np.cumsum(lengths) - lengths)
    return np.repeat(bins, lengths), np.arange(lengths.sum()) + np.repeat(shift, lengths)


def to_mask(spans: Spans, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A mask `[bin, beam]` of the cells."""
    mask = np.zeros(shape, bool)
    mask[cells(spans)] = True
    return mask
