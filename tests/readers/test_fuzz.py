"""Damaged copies of each format give frames, reports or an FlsError. FLS_FUZZ sets how many."""

import io
import os
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from PIL import Image

from fls_gpu.errors import FlsError, SourceError
from tests.readers.recordings import (
    aris,
    aris_frame,
    ddf,
    load,
    oculus_log,
    ping,
    speckle,
    written,
)
from tests.readers.test_ros import bag
from tests.readers.test_video import film

STACK = speckle(4, 6, 48, dtype=np.uint16)
BYTES = STACK.astype(np.uint8)
OWN = {
    "a.aris": aris(*map(aris_frame, BYTES)),
    "3.ddf": ddf(3, BYTES),
    "4.ddf": ddf(4, BYTES),
    "a.raw": b"".join(ping(s, 1 + n % 2, n > 1) for n, s in enumerate(STACK)),
    "a.oculus": oculus_log(*map(ping, STACK)),
    "z.oculus": oculus_log(*map(ping, STACK), compress=True),
}


def sound(name, folder):
    if name in OWN:
        return OWN[name]
    if name in ("a.bag", "a.mcap"):
        path = bag(folder, name[2:], {"/sonar": "projected"}, STACK)
        return (path / name if path.is_dir() else path).read_bytes()
    if name == "a.avi":
        return film(folder / name, speckle(4, 32, 32), "mpeg4").read_bytes()
    file = io.BytesIO()
    if name == "a.npy":
        np.save(file, STACK)
    elif name == "a.tif":
        tifffile.imwrite(file, STACK, photometric="minisblack")
    else:
        Image.fromarray(STACK[0]).save(file, "png")
    return file.getvalue()


def damaged(data, rng):
    copy = np.frombuffer(data, np.uint8).copy()
    used = np.flatnonzero(np.convolve(copy != 0, np.ones(5), "same"))  # not the padding
    for at in rng.choice(used, rng.integers(1, 12)):
        copy[at : at + rng.integers(1, 9)] = rng.choice([0, 0x7F, 0xFF, rng.integers(256)])
    if rng.random() < 0.4:
        copy = np.delete(copy, slice(*np.sort(rng.integers(0, len(copy) * 1.3, 2))))
    return copy.tobytes()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*OWN, "a.bag", "a.mcap", "a.npy", "a.tif", "a.png", "a.avi"])
def test_damage_is_survived(tmp_path, name):
    rng, data, kept = np.random.default_rng(7), sound(name, tmp_path), 0
    for number in range(int(os.environ.get("FLS_FUZZ", 150 if name in OWN else 15))):
        path = written(tmp_path / f"{number}{name}", damaged(data, rng))
        try:
            frames, _ = load(path, fov=60)
        except FlsError as error:
            # Our own parsers have to foresee damage, not rely on the catch-all around them.
            assert name not in OWN or isinstance(error.__cause__, SourceError)
            continue
        finally:
            path.unlink()
        for frame in frames:
            assert frame.samples.shape == (frame.geometry.bins, frame.geometry.beams)
            assert frame.samples.dtype in (np.uint8, np.uint16)
            assert frame.time is None or 0 <= frame.time < 2**63
        kept += len(frames)
    assert kept or name == "a.png"


@pytest.mark.parametrize("name", OWN)
def test_no_header_field_makes_a_reader_allocate_much(tmp_path, name):
    data = OWN[name]
    load(written(tmp_path / name, data))
    tracemalloc.start()
    for at in [*range(0, 280, 4), *range(1440, 1520, 4)]:
        with suppress(SourceError):
            load(written(tmp_path / name, data[:at] + b"\xff\xff\xff\x7f" + data[at + 4 :]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
