"""Read Blueprint Subsea Oculus pings, from a raw packet stream or a `.oculus` log."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fls_gpu.errors import SourceError
from fls_gpu.frame import Frame, Skipped
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.part import Part
from fls_gpu.readers.records import (
    Framing,
    fields,
    header_type,
    ping_frame,
    read_records,
    split_records,
)
from fls_gpu.readers.times import plausible

_MAX_PACKET = 1 << 26
_MESSAGE = header_type(kind=(6, "u2"), version=(8, "u2"), payload=(10, "u4"), part=(14, "u2"))
_PING_KIND = 0x23
_OTHER_KINDS = (0x01, 0x15, 0x22, 0x55, 0x80, 0xFF)
_FIRE = header_type(mode=(16, "u1"), flags=(20, "u1"), gain=(29, "f8"))
_HAS_GAINS = 0x04  # each row then begins with 4 bytes of gain
_PING_1 = header_type(
    depth=(97, "u1"),  # bytes in a sample, less one
    step=(98, "f8"),
    bins=(106, "u2"),
    beams=(108, "u2"),
    image_at=(110, "u4"),
    image_size=(114, "u4"),
    size=(118, "u4"),  # the bearings follow, in hundredths of a degree
)
_PING_2 = header_type(
    depth=(161, "u1"),
    step=(162, "f8"),
    bins=(170, "u2"),
    beams=(172, "u2"),
    image_at=(190, "u4"),
    image_size=(194, "u4"),
    size=(198, "u4"),
)
_UPTIME = header_type(seconds=(153, "f8"))  # only in version 2

_LOG_MAGIC = b"\x44\x33\x22\x11"
_LOG = header_type(size=(4, "u4"), encryption=(26, "u2"), created=(40, "f8"))
_ITEM = header_type(
    size=(4, "u4"),
    kind=(8, "u2"),
    time=(16, "f8"),
    compression=(24, "u2"),
    original=(28, "u4"),
    payload=(32, "u4"),
)
_ITEM_SIZE = 40
_SONAR_ITEM = 10


def _measure_packet(head: bytes) -> tuple[int, int] | None:
    kind, version, payload, _ = fields(head, _MESSAGE)
    if version > 2 or payload > _MAX_PACKET:
        return None
    if kind == _PING_KIND:
        return 16 + payload, 16 + payload
    return (16 + payload, 0) if kind in _OTHER_KINDS else None


def _measure_item(head: bytes) -> tuple[int, int] | None:
    size, kind, _, compression, original, payload = fields(head, _ITEM)
    decoded = max(original if compression else payload, 1)
    if size != _ITEM_SIZE or max(payload, decoded) > _MAX_PACKET:
        return None
    return size + payload, decoded if kind == _SONAR_ITEM else 0


def _is_log(source: str) -> bool:
    with Path(source).open("rb") as file:
        head = file.read(_LOG.itemsize)
    if head.startswith(b"SQLite"):
        raise SourceError("it is a version 2 log; export it from ViewPoint as a version 1 log")
    if head.startswith(_LOG_MAGIC) and len(head) == _LOG.itemsize and fields(head, _LOG)[1]:
        raise SourceError("the log is encrypted; save it again without encryption")
    return head.startswith(_LOG_MAGIC)


def split(source: str, options: ReadOptions) -> list[Part]:
    if _is_log(source):
        framing = Framing(b"\xdd\xcc\xbb\xaa", 0, _ITEM_SIZE, _measure_item)
        return split_records(source, _LOG.itemsize, framing)
    return split_records(source, 0, Framing(b"SO", 0, _MESSAGE.itemsize, _measure_packet))


def read(part: Part, options: ReadOptions) -> Iterator[Frame | Skipped]:
    return read_records(part, partial(_item if _is_log(part.source) else _ping, options), options)


def described(frame: Frame, mode: int, gain: float, time: int | None) -> Frame:
    """A frame with the settings that an Oculus was fired with."""
    name = "Oculus" + {1: " LF", 2: " HF"}.get(mode, "")
    percent = round(gain) if 0 <= gain <= 1000 else 0
    return replace(frame, sonar=name, gain=float(percent), time=time)


def _item(options: ReadOptions, data: bytes, position: int) -> Frame | None:
    _, _, seconds, compression, original, _ = fields(data, _ITEM)
    packet = data[_ITEM_SIZE:]
    if compression:  # Qt's: the length, then a zlib stream
        try:
            packet = zlib.decompressobj().decompress(packet[4:], max(original, 1))
        except zlib.error:
            raise SourceError("its compressed bytes are damaged") from None
    if packet[:2] == b"SO" and fields(packet, _MESSAGE)[0] in _OTHER_KINDS:
        return None
    micros = plausible(seconds * 1e6 + 0.5) if seconds > 0 else None
    return _ping(options, packet, position, micros and plausible(micros * 1000))


def _ping(options: ReadOptions, data: bytes, position: int, time: int | None = None) -> Frame:
    layout = _PING_2 if data[8:10] == b"\x02\x00" else _PING_1
    if len(data) < layout.itemsize or data[:2] != b"SO":
        raise SourceError("the packet is not a whole ping")
    mode, flags, gain = fields(data, _FIRE)
    depth, step, bins, beams, image_at, image_size, _ = fields(data, layout)
    if depth > 3 or bins < 1 or beams < 2 or image_at < layout.itemsize + 2 * beams:
        raise SourceError(f"its header is damaged: {bins} bins, {beams} beams, data size {depth}")
    prefix = 4 if flags & _HAS_GAINS else 0
    row = prefix + beams * (depth + 1)
    held = min(image_size, len(data) - image_at)
    if held < bins * row or image_size >= (bins + 1) * row:
        raise SourceError(
            f"its header and flags promise {bins * row:,} bytes, not {max(held, 0):,}"
        )
    rows = np.frombuffer(data, np.uint8, bins * row, image_at).reshape(bins, row)[:, prefix:]
    if depth == 2:  # 24 bits, widened to 32
        rows = np.pad(rows.reshape(bins, beams, 3), ((0, 0), (0, 0), (0, 1))).reshape(bins, -1)
    samples = rows.view(("u1", "<u2", "<u4", "<u4")[depth])
    bearings = np.frombuffer(data, "<i2", beams, layout.itemsize) / 100
    if time is None and layout is _PING_2 and not options.fps:
        time = plausible(fields(data, _UPTIME)[0] * 1e9)
    frame = ping_frame(samples, 0.0, step, bearings, position, options.mirrored)
    return described(frame, mode, gain, time)
