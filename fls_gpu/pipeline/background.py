"""A fixed mount's background: the mean of the blocks of frames around each block.

A block is a shard's frames within one stretch of the recording. Any block's background follows
from the index alone, so no result depends on batches.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from fls_gpu.gaps import gap_seconds
from fls_gpu.kernels.jit import Array
from fls_gpu.pipeline.patterns import valid_counts
from fls_gpu.store import sums
from fls_gpu.store.archive import Archive
from fls_gpu.store.groups import SHARD_FRAMES, Group
from fls_gpu.store.runs import Run, part_of

BLOCKS_AROUND = 2  # on each side
MAX_INTERLEAVE = 4  # a sonar may alternate this many settings without starting a new stretch
MIN_FRAMES = 8  # the mean of fewer holds the moving things too


def backgrounds(run: Run, rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Array, bool]]:
    """Index rows of one part and group, block by block, each with its mean frame.

    The flag says whether that mean is of enough frames to be a background.
    """
    archive, part = run.archive, part_of(int(rows["frame"].iloc[0]))
    group = archive.groups[int(rows["group"].iloc[0])]
    margin = (BLOCKS_AROUND + 1) * SHARD_FRAMES * MAX_INTERLEAVE
    around = archive.index(part - margin, min(run.stop(part) + margin, run.frames))
    around = around[around["group"] == group.number]
    shards, stretches = around["row"].to_numpy() // group.shard_frames, _stretches(around)
    places = np.searchsorted(around["frame"].to_numpy(), rows["frame"].to_numpy())

    @lru_cache(2 * BLOCKS_AROUND + 1)
    def block_sum(stretch: int, shard: int) -> Array:
        return _sum(archive, group, shard, around[(stretches == stretch) & (shards == shard)])

    for stretch, shard in sorted({*zip(stretches[places], shards[places], strict=True)}):
        near = (stretches == stretch) & (abs(shards - shard) <= BLOCKS_AROUND)
        total = np.zeros(group.shape, np.uint32)
        for block in np.unique(shards[near]):
            total += block_sum(stretch, block)
        counts = valid_counts(around[near], group)
        own = (stretches[places] == stretch) & (shards[places] == shard)
        yield rows[own], total / np.where(counts, counts, np.nan), bool(near.sum() >= MIN_FRAMES)


def _stretches(rows: pd.DataFrame) -> Array:
    """A number for each row that changes at a gap in time or a spell of other settings."""
    steps = rows["time"].diff().dt.total_seconds().to_numpy()
    gaps = (rows["frame"].diff() > MAX_INTERLEAVE) | (abs(steps) > gap_seconds(steps))
    return np.cumsum(gaps.to_numpy())


def _sum(archive: Archive, group: Group, shard: int, rows: pd.DataFrame) -> Array:
    frames, total = sums.read_sums(archive.files, group, shard)
    return total if frames == len(rows) else archive.read(rows).sum(axis=0, dtype=total.dtype)
