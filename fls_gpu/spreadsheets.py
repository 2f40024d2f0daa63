"""Writes tables as CSV that a spreadsheet opens without running any of its text."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fls_gpu.replacing import replacing

# Text that a spreadsheet would run, or that reading would trim, is written after an apostrophe.
GUARDED = r"(?s)^'*[=+\-@\s]|\s$"


def write_csv(frames: Iterable[pd.DataFrame], path: str | Path) -> int:
    """Write tables with the same columns as one CSV file, and return the number of rows."""
    rows, columns = 0, None
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        for frame in frames:
            options = pyarrow.csv.WriteOptions(include_header=columns is None)
            columns = list(frame.columns) if columns is None else columns
            table = pa.Table.from_pandas(frame[columns], preserve_index=False)
            names = _guard(pa.array(table.column_names, pa.string())).to_pylist()
            pyarrow.csv.write_csv(pa.table(list(map(_guard, table.columns)), names), file, options)
            rows += len(frame)
    return rows


def _guard(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells
    risky = pc.match_substring_regex(cells, GUARDED)
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
