"""The segments of some frames, on their way to a table."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from fls_gpu import schema
from fls_gpu.errors import SettingsError
from fls_gpu.kernels.jit import Array
from fls_gpu.spans import SpanLists


@dataclass(frozen=True)
class Segments:
    """Columns and cells. `frame` counts from the first frame that was given."""

    columns: dict[str, Array]
    cells: SpanLists

    @classmethod
    def join(cls, parts: "list[Segments]") -> "Segments":
        """The parts' segments in order of frame. Each frame's must all be in one part."""
        columns = {
            name: np.concatenate([part.columns[name] for part in parts])
            for name in parts[0].columns
        }
        order = np.argsort(columns["frame"], kind="stable")
        cells = SpanLists.concatenate([part.cells for part in parts])
        return cls({name: values[order] for name, values in columns.items()}, cells.take(order))

    def numbered(self, frames: Array) -> "Segments":
        """With `frame` replaced by `frames[frame]`."""
        return replace(self, columns=self.columns | {"frame": frames[self.columns["frame"]]})

    def table(self, **extra: Any) -> pd.DataFrame:
        """The rows with their ids, and `extra` arrays, in the order of the schema."""
        frame = self.columns["frame"]
        rank = np.arange(len(frame)) - np.searchsorted(frame, frame)
        if len(rank) and rank.max() >= schema.IDS_PER_FRAME:
            raise SettingsError("A frame has over a million segments. Raise segment.min_size.")
        columns = self.columns | extra | {"segment_id": frame * schema.IDS_PER_FRAME + rank}
        names = tuple(name for name in schema.COLUMNS if name in columns)
        # The ordinary constructor takes as long as finding a frame's segments.
        blocks = [
            (own[None] if isinstance(own, np.ndarray) else own, np.array([place]))
            for place, own in enumerate(map(columns.get, names))
        ]
        rows, header = pd.RangeIndex(len(frame)), _header(names).copy()
        table: pd.DataFrame = create_dataframe_from_blocks(blocks, rows, header)
        return table


_header = lru_cache(pd.Index)
