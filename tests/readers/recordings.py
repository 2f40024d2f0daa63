"""Small recordings written from the published layouts, and ways to read them back."""

import struct
import zlib

import numpy as np

from fls_gpu.frame import Frame, Skipped
from fls_gpu.readers import ReadOptions, find_sources, read, split

T0 = 1_700_000_000


def load(path, **settings):
    """Every frame under a path, and every reason why something was skipped."""
    options, items = ReadOptions(**settings), []
    for source in find_sources([str(path)], options):
        if isinstance(source, Skipped):
            items.append(source)
        else:
            items += [item for part in split(source, options) for item in read(part, options)]
    skipped = [item.reason for item in items if isinstance(item, Skipped)]
    return [item for item in items if isinstance(item, Frame)], skipped


def frames_of(path, **settings):
    frames, skipped = load(path, **settings)
    assert skipped == []
    return frames


def centre(frame):
    """The bin and beam, in edges, of the middle of a frame's brightest cells."""
    bins, beams = np.nonzero(frame.samples > 0.85 * frame.samples.max())
    return bins.mean() + 0.5, beams.mean() + 0.5


def target(frame):
    """The range and bearing of the same."""
    x, y = frame.geometry.to_xy(*centre(frame))
    return np.hypot(x, y), np.degrees(np.arctan2(x, y))


def speckle(*shape, seed=0, dtype=np.uint8):
    return np.random.default_rng(seed).integers(1, np.iinfo(dtype).max // 2, shape, dtype)


def fan_image(shape=(220, 400), apex=(200, 215), fov=120, near=20, far=205, seed=0, at=(0.7, 0.5)):
    """A speckled fan with a target at a share of its range and of its right half."""
    rows, columns = np.indices(shape) + 0.5
    right, up = columns - apex[0], apex[1] - rows
    radius, angle = np.hypot(right, up), np.degrees(np.arctan2(right, up))
    image = speckle(*shape, seed=seed) // 2 + 30
    turn = np.radians(at[1] * fov / 2)
    image[np.hypot(right - at[0] * far * np.sin(turn), up - at[0] * far * np.cos(turn)) < 4] = 250
    return image * ((abs(angle) < fov / 2) & (radius > near) & (radius < far))


def aris_frame(samples, time=T0, period=10, delay=2000, speed=1500, gain=12, telephoto=0):
    head = bytearray(1024)
    bins, beams = samples.shape
    struct.pack_into("<Q4s", head, 4, time * 10**6, b"DDF\x05")
    struct.pack_into("<I", head, 68, gain)
    struct.pack_into("<I", head, 436, {48: 1, 96: 3, 64: 6, 128: 9}[beams])
    struct.pack_into("<I", head, 452, period)
    struct.pack_into("<fIIII", head, 464, speed, bins, 0, delay, telephoto)
    return bytes(head) + samples.tobytes()


def aris(*frames):
    return b"DDF\x05".ljust(1024, b"\0") + b"".join(frames)


def ddf(version, stack, high=1, start=6, length=3, flags=1, reverse=0):
    _, bins, beams = stack.shape
    magic = b"DDF" + bytes([version])
    data = struct.pack("<4s10I", magic, 999, 7, high, beams, 0, bins, 0, 0, 0, reverse)
    data = data.ljust(512 if version == 3 else 1024, b"\0")
    for number, samples in enumerate(stack):
        head = bytearray(256 if version == 3 else 1024)
        struct.pack_into("<4s8I", head, 12, magic, 0, 2023, 11, 14, 22, 13, 20 + number, 25)
        struct.pack_into("<2I", head, 52, start, length)
        struct.pack_into("<I", head, 192, flags)
        data += head + samples.tobytes()
    return data


def oculus_bearings(beams):
    """In hundredths of a degree, evenly spaced in their sine."""
    return np.rint(100 * np.degrees(np.arcsin(np.linspace(-0.9, 0.9, beams)))).astype("<i2")


def ping(samples, version=1, gains=False, flags=None, step=0.05, gain=50.0, uptime=12.5):
    bins, beams = samples.shape
    image = b"".join(b"\xff\xff\xff\x7f" * gains + row.tobytes() for row in samples)
    flags = 0x09 | 4 * gains if flags is None else flags
    body = struct.pack("<5B4d", 2, 0, 0, 127, flags, bins * step, gain, 1500, 0)
    shape = struct.pack("<BdHH", samples.itemsize - 1, step, bins, beams)
    if version == 1:
        body += struct.pack("<2I4dI", 1, 0, 2.1e6, 10, 1, 1500, 0) + shape
    else:
        body += bytes(36) + struct.pack("<2I8d", 1, 0, 2.1e6, 10, 1, 0, 0, 0, 1500, uptime)
        body += shape + bytes(16)
    body += struct.pack("<3I", 512, len(image), 512 + len(image)) + oculus_bearings(beams).tobytes()
    body = body.ljust(512 - 16, b"\0") + image
    return struct.pack("<5HIH", 0x4F53, 1, 0, 0x23, 2 * (version == 2), len(body), 0) + body


def oculus_log(*packets, compress=False):
    data = struct.pack("<II16sHH4xqd", 0x11223344, 48, b"Oculus", 1, 0, 0, T0)
    for number, (kind, packet) in enumerate([(1, b"settings")] + [(10, p) for p in packets]):
        payload = struct.pack(">I", len(packet)) + zlib.compress(packet) if compress else packet
        sizes = compress, len(packet), len(payload)
        data += struct.pack("<IIHH4xdH2xII4x", 0xAABBCCDD, 40, kind, 0, T0 + number / 4, *sizes)
        data += payload
    return data


def written(path, data):
    path.write_bytes(data)
    return path
