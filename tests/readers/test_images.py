import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from matplotlib import colormaps
from PIL import Image

from fls_gpu.errors import SettingsError, SourceError
from tests.readers.recordings import centre, fan_image, frames_of, speckle, target, written


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [(s, "u1") for s in ("PNG", "bmp", "pgm", "tif")] + [(s, "u2") for s in ("png", "pgm", "tif")],
)
def test_polar_samples_are_kept_whole(tmp_path, suffix, dtype):
    samples = speckle(50, 32, dtype=np.dtype(dtype))
    Image.fromarray(samples).save(tmp_path / f"fjörd 1.{suffix}")
    (frame,) = frames_of(tmp_path, fov=60, min_range=1, max_range=6)
    assert frame.samples.dtype == dtype
    assert np.array_equal(frame.samples, samples)
    assert frame.geometry.ranges[[0, -1]] == pytest.approx([1.05, 5.95])


def test_deep_samples_survive_awkward_encodings(tmp_path):
    samples = speckle(50, 32, dtype=np.uint16) // 8
    cv2.imwrite(str(tmp_path / "rgb.png"), np.dstack([samples] * 3))
    written(tmp_path / "12.pgm", b"P5 32 50 4095\n" + samples.astype(">u2").tobytes())
    Image.fromarray(samples).save(tmp_path / "lzw.tif", compression="tiff_lzw")
    tifffile.imwrite(tmp_path / "big-endian.tif", samples, byteorder=">")
    assert [np.array_equal(f.samples, samples) for f in frames_of(tmp_path, fov=60)] == [True] * 4


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_tiff_pages_are_frames(tmp_path, short_parts, compression):
    stack = [speckle(30 + n % 3, 16, seed=n) for n in range(16)]
    first, *rest = map(Image.fromarray, stack)
    first.save(tmp_path / "a.tiff", save_all=True, append_images=rest, compression=compression)
    frames = frames_of(tmp_path, fov=60, fps=2)
    assert all(np.array_equal(f.samples, s) for f, s in zip(frames, stack, strict=True))
    assert [f.time for f in frames] == [n * 500_000_000 for n in range(16)]


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("flip_bins", [False, True])
@pytest.mark.parametrize("mirror", [{}, {"flip_beams": True}, {"upside_down": True}])
def test_flips_put_the_target_on_the_right(tmp_path, transpose, flip_bins, mirror):
    image = speckle(50, 30)
    image[10, 22] = 255
    image = image[:: -1 if flip_bins else 1, :: -1 if mirror else 1]
    image = image.T if transpose else image
    Image.fromarray(image).save(tmp_path / "a.png")
    (frame,) = frames_of(tmp_path, fov=60, transpose=transpose, flip_bins=flip_bins, **mirror)
    assert target(frame) == pytest.approx((10.5, 15))
    column, row = frame.pixel_map.to_pixels(*centre(frame))
    assert image[int(row), int(column)] == 255


def test_polar_images_need_a_field_of_view(tmp_path):
    Image.fromarray(speckle(50, 30)).save(tmp_path / "a.png")
    with pytest.raises(SettingsError, match="--fov"):
        frames_of(tmp_path)


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.6, 0.1), (0.4, 0.4, 1), (0, 1, 0)])
def test_tints_alpha_and_colour_bars_leave_the_intensity(tmp_path, tint):
    grey = fan_image()
    Image.fromarray(grey).save(tmp_path / "0.png")
    colour = np.rint(grey[..., None] * np.array(tint)).astype(np.uint8)
    colour[190:210, 10:70] = colormaps["jet"](np.linspace(0, 1, 60), bytes=True)[:, :3]
    Image.fromarray(colour).save(tmp_path / "1.png")
    colour[grey == 0] = 200
    Image.fromarray(np.dstack([colour, (grey > 0) * np.uint8(255)])).save(tmp_path / "2.png")
    plain, *others = frames_of(tmp_path)
    assert [np.array_equal(frame.samples, plain.samples) for frame in others] == [True, True]


@pytest.mark.parametrize("name", ["jet", "viridis", "turbo", "inferno", "hsv", "Blues"])
@pytest.mark.parametrize("image", [fan_image(), speckle(60, 40)], ids=["fan", "polar"])
def test_colour_maps_are_refused(tmp_path, name, image):
    Image.fromarray(colormaps[name](image, bytes=True)).save(tmp_path / "a.png")
    with pytest.raises(SourceError, match="colour map"):
        frames_of(tmp_path)


@pytest.mark.parametrize("side", [9_000, 2_000_000])
def test_an_absurd_size_is_refused_by_its_header(tmp_path, side):
    Image.fromarray(speckle(8, 8)).save(path := tmp_path / "a.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(SourceError, match="pixels"):
        frames_of(written(path, data), fov=60)


def test_real_polar_images(data):
    frames = frames_of(data / "oculus-images" / "images", sonar="oculus")
    assert {frame.samples.shape for frame in frames} == {(491, 256), (368, 256), (393, 256)}
    frames = frames_of(data / "didson-polar" / "empty-water", sonar="didson")
    assert [frame.samples.shape for frame in frames] == [(512, 96)] * 116
    assert frames[0].time == 1468966397006010000
