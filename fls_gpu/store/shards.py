"""Frames as Zarr v3 shards of one-frame chunks.

Shards are written and read here, not through Zarr's Python pipeline, which holds the GIL, copies
each frame twice and reads a lost shard as black frames.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from fls_gpu.errors import ArchiveError
from fls_gpu.frame import Link
from fls_gpu.store.files import Files
from fls_gpu.store.groups import Group

# Chosen on real frames: zstd does best on 8 bits, and a bit shuffle with LZ4 on 12 bits in 16.
CODECS: dict[str, dict[str, Any]] = {
    "uint8": {"name": "zstd", "configuration": {"level": 1, "checksum": False}},
    "uint16": {
        "name": "blosc",
        "configuration": {
            "cname": "lz4",
            "clevel": 5,
            "shuffle": "bitshuffle",
            "typesize": 2,
            "blocksize": 0,
        },
    },
}
Rows = Any  # some index rows: a table, or its columns by name
CHUNK = np.dtype([("offset", "<u8"), ("length", "<u8"), ("checksum", "<u8")])


@cache
def codec(dtype: str) -> Any:
    from numcodecs import Blosc, Zstd

    return Zstd(level=1) if dtype == "uint8" else Blosc("lz4", 5, Blosc.BITSHUFFLE)


def digest(data: Any) -> int:
    """The checksum of bytes or an array."""
    return xxh3_64_intdigest(
        np.ascontiguousarray(data).data if isinstance(data, np.ndarray) else data
    )


def shard_name(group: Group, shard: int) -> str:
    return f"frames.zarr/{group.name}/intensity/c.{shard}.0.0"


def _trailer(group: Group, offsets: Any, lengths: Any) -> bytes:
    """The shard's own index, as Zarr's sharding codec defines it."""
    table = np.full((group.shard_frames, 2), 2**64 - 1, "<u8")
    table[: len(offsets), 0], table[: len(offsets), 1] = offsets, lengths
    return table.tobytes()


def write_shard(
    files: Files, group: Group, shard: int, frames: Sequence[NDArray[Any]]
) -> NDArray[Any]:
    """Write a shard's first frames, padded already, and return a CHUNK for each."""
    chunks = np.zeros(len(frames), CHUNK)
    if group.link is None:
        encode = codec(group.setting.dtype).encode
        encoded = [encode(np.ascontiguousarray(frame)) for frame in frames]
        chunks["length"] = [len(chunk) for chunk in encoded]
        chunks["offset"] = np.cumsum(chunks["length"]) - chunks["length"]
        chunks["checksum"] = [digest(chunk) for chunk in encoded]
        index = _trailer(group, chunks["offset"], chunks["length"])
        files.write(shard_name(group, shard), *encoded, index)
    return chunks


def trailer_matches(files: Files, group: Group, rows: Rows) -> NDArray[Any]:
    """For index rows of one shard, whether Zarr would find their chunks where we do."""
    if group.link:
        return np.ones(len(rows), bool)
    shards, places = divmod(np.asarray(rows["row"]), group.shard_frames)
    try:
        data = files.read(shard_name(group, shards[0]), -16 * group.shard_frames)
        table = np.frombuffer(data, "<u8").reshape(group.shard_frames, 2)
    except (FileNotFoundError, ValueError):
        return np.zeros(len(rows), bool)
    return np.asarray((table[places] == rows[["offset", "length"]].to_numpy()).all(axis=1))


def check_frames(files: Files, group: Group, rows: Rows, out: NDArray[Any]) -> NDArray[Any]:
    """Decode the frames of some index rows of one group into `out`, and say which are whole."""
    return _read_linked(group.link, rows, out) if group.link else _read_own(files, group, rows, out)


def read_frames(files: Files, group: Group, rows: Rows, out: NDArray[Any]) -> None:
    """The same, but a frame that is not whole is an error."""
    whole = check_frames(files, group, rows, out)
    if not whole.all():
        place = f"in {group.link.url}" if group.link else f"of {files.url}"
        raise ArchiveError(
            f"Frames {describe(np.asarray(rows['frame'])[~whole])} {place} are missing, damaged or "
            "changed. `fls verify` lists all such frames; restore them from a copy, or ingest "
            "the recording into a new archive."
        )


def _read_own(files: Files, group: Group, rows: Rows, out: NDArray[Any]) -> NDArray[Any]:
    shards = np.asarray(rows["row"]) // group.shard_frames
    starts = np.asarray(rows["offset"])
    stops, checksums = starts + np.asarray(rows["length"]), np.asarray(rows["checksum"])
    decode, whole = codec(group.setting.dtype).decode, np.zeros(len(out), bool)
    for shard in np.unique(shards):
        members = np.flatnonzero(shards == shard)
        first, last = int(starts[members].min()), int(stops[members].max())
        try:
            data = memoryview(files.read(shard_name(group, shard), first, last))
        except FileNotFoundError:
            continue
        for i in members:
            chunk = data[int(starts[i]) - first : int(stops[i]) - first]
            whole[i] = digest(chunk) == int(checksums[i])
            if whole[i]:
                decode(chunk, out[i])
    return whole


def _read_linked(link: Link, rows: Rows, out: NDArray[Any]) -> NDArray[Any]:
    import zarr

    try:
        array = zarr.open_array(link.url, mode="r")
        frames = np.asarray(
            array.oindex[np.asarray(rows["position"])] if array.ndim == 3 else array
        )
        frames = frames.reshape(-1, *array.shape[-2:])
        frames = frames.transpose(0, 2, 1) if link.transpose else frames
        out[:] = frames[:, :: -1 if link.flip_bins else 1, :: -1 if link.flip_beams else 1]
    except (OSError, ValueError, IndexError, RuntimeError):  # codecs raise the last
        return np.zeros(len(out), bool)
    return np.array([digest(frame) for frame in out], np.uint64) == np.asarray(rows["digest"])  # type: ignore[no-any-return]


def describe(frames: NDArray[Any], most: int | None = 20) -> str:
    """Frame numbers as text, such as "3, 7-9"."""
    frames = np.unique(frames)
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
    return ", ".join(texts[:most]) + " and more" * (len(texts) > len(texts[:most]))
