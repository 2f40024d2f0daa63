"""Read Sound Metrics recordings: DIDSON (DDF versions 3 and 4) and ARIS (version 5)."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from fls_gpu.errors import SourceError
from fls_gpu.frame import Frame, Skipped
from fls_gpu.geometry import MAX_BINS
from fls_gpu.readers.lenses import lens_bearings
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.part import Part
from fls_gpu.readers.records import (
    Framing,
    fields,
    header_type,
    read_records,
    reverse_beams,
    split_records,
    table_geometry,
)
from fls_gpu.readers.times import calendar_time, plausible

_HEADER_SIZES = {3: (512, 256), 4: (1024, 1024), 5: (1024, 1024)}  # of the file, of a frame
_FILE = header_type(
    version=(3, "u1"), high=(12, "u4"), beams=(16, "u4"), bins=(24, "u4"), reverse=(40, "u4")
)
_ARIS_SHAPE = header_type(ping_mode=(436, "u4"), bins=(468, "u4"))
_ARIS = header_type(
    pc_time=(4, "u8"),  # microseconds, as are the other times
    sonar_time=(20, "u8"),
    gain=(68, "u4"),
    ping_mode=(436, "u4"),
    high=(440, "u4"),
    sample_period=(452, "u4"),
    sound_speed=(464, "f4"),
    bins=(468, "u4"),
    delay=(476, "u4"),
    telephoto=(480, "u4"),
    model=(484, "u4"),
)
_ARIS_BEAMS = dict(enumerate([48] * 2 + [96] * 3 + [64] * 3 + [128] * 4, 1))  # by ping mode
_ARIS_MODELS = {0: "ARIS 1800", 1: "ARIS 3000", 2: "ARIS 1200"}
_DIDSON = header_type(
    clock=(20, "7u4"),  # year to hundredths of a second
    window_start=(52, "u4"),
    window_length=(56, "u4"),
    gain=(68, "u4"),
    flags=(192, "u4"),  # bit 0: classic windows, not extended; bit 1: long-range model
)
_WINDOWS = (  # lengths in metres by those flags; low frequency begins two places along
    (1.25, 2.5, 5, 10, 20, 40),
    (1.125, 2.25, 4.5, 9, 18, 36),
    (2.5, 5, 10, 20, 40, 70),
    (2.25, 4.5, 9, 18, 36, 72),
)


def _file_header(source: str) -> tuple[int, int, int, int, int]:
    with Path(source).open("rb") as file:
        head = file.read(_FILE.itemsize)
    if len(head) < _FILE.itemsize or head[:3] != b"DDF":
        raise SourceError("it does not begin as an ARIS or DIDSON recording does")
    if head[3] not in _HEADER_SIZES:
        raise SourceError(f"it is DDF version {head[3]}; save it again as version 3, 4 or 5")
    version, high, beams, bins, reverse = fields(head, _FILE)
    if version < 5 and not (beams in (48, 96) and 0 < bins <= MAX_BINS):
        raise SourceError(f"its header is damaged: it claims {beams:,} beams of {bins:,} samples")
    return version, int(high != 0), beams, bins, reverse


def _measure_aris(head: bytes) -> tuple[int, int] | None:
    ping_mode, bins = fields(head, _ARIS_SHAPE)
    cells = _ARIS_BEAMS.get(ping_mode, 0) * bins
    return (1024 + cells, cells) if cells and bins <= MAX_BINS else None


def split(source: str, options: ReadOptions) -> list[Part]:
    version, _, beams, bins, _ = _file_header(source)
    first, header = _HEADER_SIZES[version]
    magic = b"DDF" + bytes([version])
    if version == 5:
        return split_records(source, first, Framing(magic, 12, _ARIS_SHAPE.itemsize, _measure_aris))
    sizes = header + beams * bins, beams * bins
    return split_records(source, first, Framing(magic, 12, 16, lambda _: sizes))


def read(part: Part, options: ReadOptions) -> Iterator[Frame | Skipped]:
    header = _file_header(part.source)
    parse = _aris_frame if header[0] == 5 else partial(_didson_frame, header)
    return read_records(part, partial(parse, options.mirrored), options)


def _aris_frame(mirrored: bool, data: bytes, position: int) -> Frame:
    pc, sonar, gain, mode, high, period, speed, bins, delay, telephoto, model = fields(data, _ARIS)
    beams = _ARIS_BEAMS.get(mode, 0)
    telephoto = telephoto and beams in (48, 96)
    bearings = lens_bearings("telephoto" if telephoto else "aris", beams)
    if bearings is None or not 1000 < speed < 2000:
        raise SourceError(f"its header is damaged: ping mode {mode}, sound speed {speed:g} m/s")
    metres = speed / 2e6  # of range, for each microsecond
    geometry = table_geometry(bins, delay * metres, period * metres, bearings.tobytes(), mirrored)
    samples = np.frombuffer(data, np.uint8, bins * beams, 1024).reshape(bins, beams)
    name = _ARIS_MODELS.get(model, "ARIS") + (" HF" if high else " LF")
    return Frame(
        samples if mirrored else reverse_beams(samples),
        geometry,
        position,
        "log",
        plausible(pc * 1000) or plausible(sonar * 1000),
        name + (" telephoto" if telephoto else ""),
        float(gain),
    )


def _didson_frame(header: tuple[int, ...], mirrored: bool, data: bytes, position: int) -> Frame:
    version, high, beams, bins, reverse = header
    clock, start, length, gain, flags = fields(data, _DIDSON)
    bearings = lens_bearings("didson", beams)
    if bearings is None or length > 3 or start > 255:
        raise SourceError(f"its header is damaged: window start {start}, length {length}")
    start *= (0.375 if flags & 1 else 0.419) * (2 - high)
    step = _WINDOWS[flags & 3][length + 2 * (1 - high)] / bins
    geometry = table_geometry(bins, start, step, bearings.tobytes(), mirrored)
    samples = np.frombuffer(data, np.uint8, bins * beams, _HEADER_SIZES[version][1])
    samples = samples.reshape(bins, beams)
    *date, hundredths = clock.tolist()
    time = plausible(calendar_time(*date))
    return Frame(
        samples if mirrored != bool(reverse) else reverse_beams(samples),
        geometry,
        position,
        "log",
        time and time + hundredths % 100 * 10_000_000,
        "DIDSON" + (" LR" if flags & 2 else "") + (" HF" if high else " LF"),
        float(gain),
    )
