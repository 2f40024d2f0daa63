import pickle
import struct

import numpy as np
import pytest

from fls_gpu.errors import SourceError
from fls_gpu.readers import ReadOptions, read, split
from tests.readers.recordings import (
    T0,
    aris,
    aris_frame,
    ddf,
    frames_of,
    load,
    oculus_bearings,
    oculus_log,
    ping,
    speckle,
    target,
    written,
)


@pytest.mark.parametrize(
    ("beams", "telephoto", "bearing"),
    [
        (48, 0, 13.5735),
        (96, 0, 13.749),
        (64, 0, 14.8872),
        (128, 0, 15.0068),
        (48, 1, 7.339),
        (96, 1, 7.419),
    ],
)
def test_aris_beam_0_is_on_the_right_at_its_measured_angle(tmp_path, beams, telephoto, bearing):
    samples = speckle(20, beams)
    samples[10, 0] = 255
    path = written(tmp_path / "a.aris", aris(aris_frame(samples, telephoto=telephoto)))
    (frame,) = frames_of(path)
    assert target(frame) == pytest.approx((1.5 + 10.5 * 0.0075, bearing))
    assert (frame.samples == samples[:, ::-1]).all()
    assert (frame.scale, frame.gain, frame.time) == ("log", 12, T0 * 10**9)
    assert target(frames_of(path, upside_down=True)[0])[1] == pytest.approx(-bearing)


def test_aris_settings_and_odd_times_are_kept_for_each_frame(tmp_path):
    data = aris(
        aris_frame(speckle(20, 48)),
        aris_frame(np.zeros((30, 48), np.uint8), period=20, gain=3),
        aris_frame(speckle(20, 96), time=T0 - 5, speed=1400),
        aris_frame(speckle(20, 48), time=0),
    )
    frames = frames_of(written(tmp_path / "a.aris", data))
    assert [f.geometry.max_range for f in frames] == pytest.approx([1.65, 1.95, 1.54, 1.65])
    assert [f.time and f.time // 10**9 for f in frames] == [T0, T0, T0 - 5, None]
    assert frames[0].geometry is frames[3].geometry


def test_aris_frames_past_4_gb_are_read(tmp_path):
    size, count = 1024 + 32_000 * 128, 1100
    with (tmp_path / "big.aris").open("wb") as file:  # sparse
        file.write(aris())
        head = aris_frame(np.zeros((32_000, 128), np.uint8))[:1024]
        for number in range(count):
            file.seek(1024 + number * size)
            file.write(head)
        file.seek(1024 + count * size - 1)
        file.write(b"\x07")
    parts = split(str(tmp_path / "big.aris"), ReadOptions())
    assert max(part.nbytes for part in parts) <= 32 << 20
    *_, last = read(pickle.loads(pickle.dumps(parts[-1])), ReadOptions())
    assert (last.position, last.samples[-1, 0]) == (count - 1, 7)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("settings", "window"),
    [
        ({}, (2.25, 11.25)),
        ({"high": 0, "length": 1}, (4.5, 13.5)),
        ({"flags": 0, "length": 2}, (2.514, 7.514)),
    ],
)
def test_didson_windows_times_and_sides(tmp_path, version, settings, window):
    stack = speckle(3, 512, 96 if settings.get("high", 1) else 48)
    stack[:, 100, 0] = 255
    frames = frames_of(written(tmp_path / "a.DDF", ddf(version, stack, **settings)))
    assert [f.time for f in frames] == [(T0 + n) * 10**9 + 250_000_000 for n in range(3)]
    assert (frames[0].geometry.range_start, frames[0].geometry.max_range) == pytest.approx(window)
    assert target(frames[2])[1] == pytest.approx(14.3, abs=0.15)


@pytest.mark.parametrize("log", [None, False, True])
@pytest.mark.parametrize("gains", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
@pytest.mark.parametrize("version", [1, 2])
def test_oculus_samples_and_bearings(tmp_path, version, dtype, gains, log):
    samples = speckle(30, 16, dtype=np.dtype(dtype))
    packet = ping(samples, version, gains)
    data = packet * 2 if log is None else oculus_log(packet, packet, compress=log)
    _, frame = frames_of(written(tmp_path / ("a.raw" if log is None else "a.oculus"), data))
    if dtype == "u4":
        assert frame.scale == "log"
        assert frame.samples == pytest.approx(2048 * np.log2(samples + 1.0), abs=0.6)
    else:
        assert frame.samples.dtype == dtype
        assert (frame.samples == samples).all()
    assert frame.geometry.bearings[-1] == pytest.approx(64.16)
    assert (frame.geometry.max_range, frame.gain) == (1.5, 50)
    uptime = 12_500_000_000 if version == 2 else None
    assert frame.time == (uptime if log is None else T0 * 10**9 + 500_000_000)


def test_a_wall_through_uneven_beams_stays_straight(tmp_path):
    samples = np.zeros((400, 128), np.uint8)
    ranges = 5 / np.cos(np.radians(oculus_bearings(128) / 100))
    samples[(ranges / 0.05).astype(int), np.arange(128)] = 255
    (frame,) = frames_of(written(tmp_path / "a.raw", ping(samples)))
    _, y = frame.geometry.to_xy(*(np.array(np.nonzero(frame.samples)) + 0.5))
    assert abs(y - 5).max() < 0.03


@pytest.mark.parametrize("suffix", ["aris", "raw", "oculus"])
@pytest.mark.parametrize("damage", ["header", "absurd", "cut"])
def test_frames_around_a_bad_record_are_kept(tmp_path, short_parts, suffix, damage):
    stack = speckle(20, 30, 48)
    if suffix == "oculus":
        head = oculus_log()
        records = [oculus_log(ping(samples))[len(head) :] for samples in stack]
    else:
        head = aris() if suffix == "aris" else b""
        records = [(aris_frame if head else ping)(samples) for samples in stack]
    bad = bytearray(records[8])
    if damage == "header":
        bad[:16] = bytes(16)
    elif damage == "absurd":
        struct.pack_into("<I", bad, {"aris": 468, "raw": 10, "oculus": 32}[suffix], 2**31)
    records[8] = bytes(bad[:-500] if damage == "cut" else bad)
    frames, skipped = load(written(tmp_path / f"a.{suffix}", head + b"".join(records)[:-9]))
    assert [f.position for f in frames] == [n for n in range(19) if n != 8]
    step = -1 if suffix == "aris" else 1
    assert all((f.samples[:, ::step] == stack[f.position]).all() for f in frames)
    assert [reason.split(":")[0] for reason in skipped] == ["frame 8", "frame 19"]


def test_a_packet_too_short_for_its_flags_is_reported(tmp_path):
    good, other = ping(speckle(30, 16)), struct.pack("<5HIH", 0x4F53, 1, 0, 0xFF, 0, 0, 0)
    data = good + other + ping(speckle(30, 16), flags=0x0D) + good + other
    frames, (reason,) = load(written(tmp_path / "a.raw", data), fps=4)
    assert [(f.position, f.time) for f in frames] == [(0, 0), (2, 500_000_000)]
    assert "promise 600 bytes, not 480" in reason


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.aris", aris()), ("a.oculus", oculus_log()), ("a.aris", b""), ("a.oculus", b"")],
    ids=range(4),
)
def test_a_file_with_no_pings_is_refused(tmp_path, name, data):
    with pytest.raises(SourceError, match=name):
        load(written(tmp_path / name, data))


def test_real_aris_and_oculus_recordings(data):
    frames = frames_of(data / "aris")
    assert [f.samples.shape for f in frames] == [(2000, 48)] * 6
    assert frames[0].geometry.range_start == pytest.approx(4593e-6 * 1435.933 / 2)
    frames = frames_of(data / "oculus-packets")
    assert [f.samples.shape for f in frames] == [(703, 256)] * 3
    assert frames[0].geometry.bearings[[0, -1]] == pytest.approx([-30, 30])
    assert frames[0].geometry.max_range == pytest.approx(2, abs=0.01)
