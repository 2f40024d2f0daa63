"""Go through a ROS 1 bag or an MCAP file record by record, for when its index is lost."""

import bz2
import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

ROS1 = b"#ROSBAG V2.0\n"
MCAP = b"\x89MCAP0\r\n"
_MAX_RECORD = 1 << 28


@dataclass(frozen=True)
class Channel:
    """A topic, under the number that its messages carry."""

    number: int
    topic: str
    msgtype: str
    definition: str


Message = tuple[int, int, bytes]  # channel number, time, serialised message


def magic_of(source: str) -> bytes | None:
    """Which of the two containers a source is, if either."""
    if not Path(source).is_file():
        return None
    with Path(source).open("rb") as file:
        head = file.read(len(ROS1))
    return next((magic for magic in (ROS1, MCAP) if head.startswith(magic)), None)


def scan(source: str, offset: int = 0) -> Iterator[tuple[int, Channel | Message | None]]:
    """What each outer record from `offset` on holds, with its offset. None stands for damage."""
    magic = magic_of(source) or b""
    schemas: dict[int, tuple[str, str]] = {}
    with Path(source).open("rb") as file:
        end = file.seek(0, io.SEEK_END)
        offset = file.seek(offset or len(magic))
        while offset < end - len(MCAP):
            try:
                for item in _ros1(file) if magic == ROS1 else _mcap(file, schemas):
                    yield offset, item
            except Exception:
                yield offset, None
            offset = file.tell()


def _take(file: BinaryIO, size: int) -> bytes:
    data = file.read(min(size, _MAX_RECORD))
    if len(data) < size:
        raise EOFError
    return data


def _sized(file: BinaryIO, width: int = 4) -> bytes:
    return _take(file, int.from_bytes(_take(file, width), "little"))


def _unpacked(data: bytes, compression: bytes) -> io.BytesIO:
    if compression == b"bz2":
        data = bz2.BZ2Decompressor().decompress(data, _MAX_RECORD)
    elif compression == b"lz4":
        import lz4.frame

        data = lz4.frame.open(io.BytesIO(data)).read(_MAX_RECORD)
    elif compression == b"zstd":
        from rosbags.rosbag2 import storage_mcap

        zstd: Any = vars(storage_mcap)["zstd"]  # whichever module this Python has it in
        data = zstd.ZstdDecompressor().decompress(data, _MAX_RECORD)
    return io.BytesIO(data)


def _header(data: bytes) -> dict[bytes, bytes]:
    file, found = io.BytesIO(data), {}
    while file.tell() < len(data):
        name, value = _sized(file).split(b"=", 1)
        found[name] = value
    return found


def _ros1(file: BinaryIO, outer: bool = True) -> Iterator[Channel | Message]:
    head, size = _sized(file), int.from_bytes(_take(file, 4), "little")
    data = file.read(min(size, _MAX_RECORD))
    header = _header(head)
    number = int.from_bytes(header.get(b"conn", b""), "little")
    if header[b"op"] == b"\x05" and outer:  # a chunk, of which the start may be whole
        chunk = _unpacked(data, header[b"compression"])
        while chunk.tell() < len(chunk.getbuffer()):
            yield from _ros1(chunk, False)
    if len(data) < size:
        raise EOFError
    if header[b"op"] == b"\x07":
        about = _header(data)
        msgtype, definition = about[b"type"].decode(), about[b"message_definition"].decode()
        yield Channel(number, header[b"topic"].decode(), msgtype.replace("/", "/msg/"), definition)
    elif header[b"op"] == b"\x02":
        seconds, nanoseconds = struct.unpack("<II", header[b"time"])
        yield number, seconds * 1_000_000_000 + nanoseconds, data


def _mcap(
    file: BinaryIO, schemas: dict[int, tuple[str, str]], outer: bool = True
) -> Iterator[Channel | Message]:
    kind, size = struct.unpack("<BQ", _take(file, 9))
    data = file.read(min(size, _MAX_RECORD))
    record = io.BytesIO(data)
    if kind == 6 and outer:  # a chunk
        record.seek(28)
        compression = _sized(record)
        chunk = _unpacked(data[record.tell() + 8 :], compression)
        while chunk.tell() < len(chunk.getbuffer()):
            yield from _mcap(chunk, schemas, False)
    if len(data) < size or not kind:
        raise EOFError
    if kind == 3:
        (number,) = struct.unpack("<H", record.read(2))
        name, _, definition = (_sized(record).decode(errors="replace") for _ in range(3))
        schemas[number] = name, definition
    elif kind == 4:
        number, schema = struct.unpack("<HH", record.read(4))
        if schema in schemas:
            yield Channel(number, _sized(record).decode(), *schemas[schema])
    elif kind == 5:
        number, _, time = struct.unpack_from("<HIQ", data)
        yield number, time, data[22:]
