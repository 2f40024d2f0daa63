"""The pixels that surround a set of cells in any view of the grid."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fls_gpu.geometry import Floats
from fls_gpu.spans import Spans, cells

Mask = NDArray[np.bool_]
Projection = Callable[[ArrayLike, ArrayLike], tuple[Floats, Floats]]  # from the grid to a plane

BRIDGE = 2  # one line goes round cells that are up to twice this many pixels apart
_PROJECTED = 600  # about this many cells are enough to trace a segment thinner than a pixel


def bounds(spans: Spans, project: Projection) -> tuple[float, float, float, float]:
    """The least and greatest of both coordinates of some cells, as (u0, v0, u1, v1)."""
    bins, first, stop = spans.T.astype(np.float64)
    along = np.linspace(0, 1, 9 if (stop - first).max() > 8 else 2)[:, None]  # spans are arcs
    u, v = project(np.stack([bins, bins + 1])[:, None], first + along * (stop - first))
    return float(u.min()), float(v.min()), float(u.max()), float(v.max())


def _grown(mask: Mask, steps: int) -> Mask:
    for _ in range(steps):
        mask, before = mask.copy(), mask
        mask[1:] |= before[:-1]
        mask[:-1] |= before[1:]
        mask[:, 1:] |= before[:, :-1]
        mask[:, :-1] |= before[:, 1:]
    return mask


def surround(
    spans: Spans, positions: NDArray[np.float32], to_pixels: Projection, thickness: int
) -> tuple[Mask, Mask]:
    """The pixels of a line round the cells, and of a gap that sets it off from a bright echo.

    `positions[(bin, beam), row, column]` are the pixels' places on the grid, and `to_pixels` is
    the inverse. No pixel of the cells themselves is covered.
    """
    bins, beams = cells(spans)
    bin0, beam0 = int(bins.min()) - 1, int(beams.min()) - 1  # an empty border catches the rest
    member = np.zeros((bins.max() - bin0 + 2, beams.max() - beam0 + 2), bool)
    member[bins - bin0, beams - beam0] = True
    rows = (positions[0] - bin0).clip(0, member.shape[0] - 1).astype(np.intp)
    columns = (positions[1] - beam0).clip(0, member.shape[1] - 1).astype(np.intp)
    covered = member.take(rows * member.shape[1] + columns)

    # Cells smaller than a pixel can fall between the pixels' centres.
    stride = len(bins) // _PROJECTED + 1
    column, row = to_pixels(bins[::stride] + 0.5, beams[::stride] + 0.5)
    pixels = np.ravel_multi_index((row.astype(int), column.astype(int)), covered.shape, "clip")
    covered.put(pixels, True)
    covered = ~_grown(~_grown(covered, BRIDGE), BRIDGE)
    padded = _grown(covered, 1)
    return _grown(padded, thickness) ^ padded, padded ^ covered
