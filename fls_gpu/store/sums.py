"""Exact sums of each shard's frames, stored at ingest so that a pattern needs no decoding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fls_gpu.errors import ArchiveError
from fls_gpu.store.files import Files
from fls_gpu.store.groups import Group
from fls_gpu.store.shards import digest

HEADER = np.dtype([("frames", "<u8"), ("checksum", "<u8")])


def sums_name(group: Group, shard: int) -> str:
    return f"sums/{group.name}/{shard}"


def _dtype(group: Group) -> str:
    """Twice a sample's width holds the sum of a shard."""
    return f"<u{2 * group.dtype.itemsize}"


def write_sums(files: Files, group: Group, shard: int, frames: Sequence[NDArray[Any]]) -> None:
    from numcodecs import Blosc

    total = np.zeros(group.shape, _dtype(group))
    for frame in frames:
        total += frame
    data = Blosc("lz4", 5, Blosc.BITSHUFFLE).encode(total)
    header = np.array((len(frames), digest(data)), HEADER)
    files.write(sums_name(group, shard), header.tobytes(), data)


def read_sums(files: Files, group: Group, shard: int) -> tuple[int, NDArray[Any]]:
    """How many frames a shard holds, and their sum."""
    from numcodecs import Blosc

    name = sums_name(group, shard)
    try:
        stored = memoryview(files.read(name))
        header, data = np.frombuffer(stored, HEADER, 1)[0], stored[HEADER.itemsize :]
        if digest(data) == int(header["checksum"]):
            total = np.empty(group.shape, _dtype(group))
            Blosc().decode(data, total)
            return int(header["frames"]), total
    except (FileNotFoundError, ValueError):
        pass
    raise ArchiveError(
        f"{files.path(name)} is missing or damaged. Restore it from a copy, or ingest the "
        "recording into a new archive."
    )
