"""Walk a file of binary records, finding the way again after damage."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fls_gpu.errors import FlsError, SourceError
from fls_gpu.frame import Frame, Skipped
from fls_gpu.geometry import Geometry
from fls_gpu.readers.intensity import as_samples, log_samples
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.part import Part, skip, stretches
from fls_gpu.readers.times import paced_time, start_time

_BLOCK = 1 << 20


def header_type(**fields: tuple[int, str]) -> np.dtype[Any]:
    """A little-endian header from the offset and type of each field that is needed."""
    offsets, formats = zip(*fields.values(), strict=True)
    types = ["<" + name for name in formats]
    return np.dtype({"names": list(fields), "offsets": list(offsets), "formats": types})


def fields(data: bytes, header: np.dtype[Any]) -> Any:
    """The header at the start of some bytes, as a tuple of Python values."""
    return np.frombuffer(data, header, 1).item()


@dataclass(frozen=True)
class Framing:
    """How records are told apart."""

    magic: bytes
    magic_at: int
    head: int  # how many bytes `measure` needs
    # A record's size and its decoded size, 0 if it is no frame; None if the header is damaged.
    measure: Callable[[bytes], tuple[int, int] | None]


def _measure(file: BinaryIO, offset: int, framing: Framing) -> tuple[int, int] | None:
    file.seek(offset)
    head = file.read(framing.head)
    whole = len(head) == framing.head and head.startswith(framing.magic, framing.magic_at)
    return framing.measure(head) if whole else None


def _next_record(file: BinaryIO, offset: int, end: int, framing: Framing) -> int:
    """Where the first sound header from `offset` on begins, or `end`."""
    size = 1 << 14
    while offset < end:
        file.seek(offset + framing.magic_at)
        block, at = file.read(size + len(framing.magic) - 1), -1
        while (at := block.find(framing.magic, at + 1)) >= 0:
            if _measure(file, offset + at, framing):
                return min(offset + at, end)
        offset, size = offset + size, min(2 * size, _BLOCK)
    return end


def split_records(source: str, offset: int, framing: Framing) -> list[Part]:
    """Parts that list each frame's offset and size. A damaged stretch has a negative size."""
    records: list[tuple[int, int]] = []
    sizes: list[int] = []
    with Path(source).open("rb", buffering=0) as file:
        end = os.fstat(file.fileno()).st_size
        here = _measure(file, offset, framing)
        while offset < end:
            stop = offset + here[0] if here else end
            after = _measure(file, stop, framing) if stop < end else None
            if not after and (stop != end or not here):
                # A record that was cut short has the next one's header inside it.
                found = _next_record(file, offset + 1, min(stop, end), framing)
                if found < stop or not here:
                    here, stop, after = None, found, _measure(file, found, framing)
            if not here or here[1]:
                records.append((offset, here[0] if here else offset - stop))
                sizes.append(here[1] if here else 0)
            offset, here = stop, after
    if not any(sizes):
        raise SourceError("it holds no whole frame" if records else "it holds no frames")
    return [Part(source, a, b, n, locator=tuple(records[a:b])) for a, b, n in stretches(sizes)]


def read_records(
    part: Part, parse: Callable[[bytes, int], Frame | None], options: ReadOptions
) -> Iterator[Frame | Skipped]:
    """Parse each record of a part, given its bytes and its position."""
    start = start_time(part.source)
    with Path(part.source).open("rb", buffering=0) as file:
        for position, (offset, size) in enumerate(part.locator, part.start):
            if size < 0:
                reason = f"{-size:,} bytes from byte {offset:,} on are damaged or cut short"
                yield skip(part.source, position, reason)
                continue
            file.seek(offset)
            try:
                frame = parse(file.read(size), position)
            except (FlsError, ValueError) as error:
                yield skip(part.source, position, error)
                continue
            if frame is None:  # a record of some other kind
                continue
            if frame.time is None and options.fps:
                frame = replace(frame, time=paced_time(start, position, options))
            yield frame


def reverse_beams(samples: Any) -> Any:
    """`samples[:, ::-1]`, contiguous; bytes are turned round eight at a time."""
    if samples.itemsize == 1 and samples.shape[1] % 8 == 0 and samples.flags.c_contiguous:
        return samples.view(">u8")[:, ::-1].astype("<u8").view(np.uint8)
    return np.ascontiguousarray(samples[:, ::-1])


def ping_frame(
    samples: Any, start: float, step: float, bearings: Any, position: int, mirrored: bool
) -> Frame:
    """A frame of linear samples `[bin, beam]` whose bearings run either way."""
    wide = samples.dtype.kind == "u" and samples.itemsize == 4
    samples = log_samples(samples) if wide else as_samples(samples)
    backwards = bool(bearings[0] > bearings[-1])
    table = (bearings[::-1] if backwards else bearings).tobytes()
    geometry = table_geometry(len(samples), start, step, table, mirrored)
    samples = reverse_beams(samples) if backwards != mirrored else np.ascontiguousarray(samples)
    return Frame(samples, geometry, position, "log" if wide else "linear")


@lru_cache(256)
def table_geometry(bins: int, start: float, step: float, bearings: bytes, flip: bool) -> Geometry:
    """The grid that a header describes, with its float64 bearings mirrored if `flip` is set."""
    centres = np.frombuffer(bearings)
    try:
        if step * bins < 1e5 and np.isfinite(centres).all():
            return Geometry.from_bearings(bins, start, step, -centres[::-1] if flip else centres)
    except FlsError:
        pass
    raise SourceError("its header gives an impossible range, size or table of bearings")
