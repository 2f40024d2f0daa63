"""The index: one row for each frame, saying what it is and where it is stored."""

from dataclasses import fields
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fls_gpu.geometry import PixelMap, valid_bins
from fls_gpu.store.files import Files

PART_FRAMES = 16_384
PIXEL_COLUMNS = [field.name for field in fields(PixelMap)]  # all 0 for frames that were no image
SCHEMA = pa.schema(
    [
        *((name, pa.int64()) for name in ("frame", "group", "row", "position", "bins")),
        *((name, pa.string()) for name in ("source", "path", "options")),
        ("time", pa.timestamp("ns")),
        *((name, pa.float64()) for name in ("range_start", "range_step", *PIXEL_COLUMNS)),
        # of the source file, and of the samples; then of the compressed chunk
        *((name, pa.uint64()) for name in ("fingerprint", "digest", "checksum")),
        *((name, pa.int64()) for name in ("offset", "length")),
    ]
)


def _part_name(part: int) -> str:
    return f"index/{part:06d}.parquet"


def read_part(files: Files, part: int, frames: int, columns: list[str] | None = None) -> pa.Table:
    """The rows of one part that lie among the archive's `frames` committed frames."""
    first = part * PART_FRAMES
    count = min(frames - first, PART_FRAMES)
    holds = f"the index of frames {first}-{first + count - 1}"
    return files.read_table(_part_name(part), holds, columns).slice(0, count)


def append(files: Files, frames: int, rows: pa.Table) -> None:
    """Add rows after the first `frames`. They count once the manifest says so."""
    part = frames // PART_FRAMES
    if frames % PART_FRAMES:
        rows = pa.concat_tables([read_part(files, part, frames), rows])
    for first in range(0, len(rows), PART_FRAMES):
        files.write_table(_part_name(part + first // PART_FRAMES), rows.slice(first, PART_FRAMES))


def pixel_map(values: Any) -> PixelMap | None:
    """The mapping in a row's PIXEL_COLUMNS."""
    width, height, *affine, fan, apex_x, apex_y = map(float, values)
    if not width:
        return None
    u0, u_bin, u_beam, v0, v_bin, v_beam = affine
    return PixelMap(
        int(width), int(height), u0, u_bin, u_beam, v0, v_bin, v_beam, bool(fan), apex_x, apex_y
    )


@lru_cache(maxsize=256)
def _valid(beams: int, values: tuple[float, ...]) -> NDArray[np.int32]:
    return valid_bins(int(values[0]), beams, pixel_map(values[1:]))


def valid(rows: pd.DataFrame, beams: int) -> NDArray[np.int32]:
    """`geometry.valid_bins` of each row, as `[frame, 2, beam]`."""
    values = np.column_stack([rows[name].to_numpy() for name in ("bins", *PIXEL_COLUMNS)])
    return np.array([_valid(beams, tuple(row)) for row in values.tolist()], np.int32)
