import av
import numpy as np
import pytest

from fls_gpu.errors import SourceError
from tests.readers.recordings import fan_image, frames_of, load, speckle, target, written


def film(path, images, codec, pixel_format="yuv420p", **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=options)
        (stream.height, stream.width), stream.pix_fmt = images[0].shape, pixel_format
        grey = "gray" if images[0].itemsize == 1 else "gray16le"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format=grey)))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "b_frames"),
    [
        ("a.mp4", "libx264", 3),
        ("a.mkv", "libx264", 3),
        ("a.avi", "libx264", 3),
        ("a.avi", "mpeg4", 2),
        ("a.AVI", "mpeg4", 0),
        ("a.mpg", "mpeg2video", 2),
    ],
)
def test_parts_equal_one_sequential_decode(tmp_path, short_parts, name, codec, b_frames):
    images = [np.roll(speckle(32, 32), n, 0) + np.uint8(n) for n in range(60)]
    path = film(tmp_path / name, images, codec, g="9", bf=str(b_frames))
    with av.open(str(path)) as container:
        expected = [f.to_ndarray(format="rgb24").max(2) for f in container.decode(video=0)]
    frames = frames_of(path, fov=60)
    assert np.array_equal([frame.samples for frame in frames], expected)
    assert [frame.time for frame in frames] == [n * 40_000_000 for n in range(60)]


def test_a_lossy_clip_has_one_outline(tmp_path):
    images = [fan_image(seed=n) for n in range(6)] + [np.zeros((220, 400), np.uint8)]
    frames = frames_of(film(tmp_path / "a.mp4", images, "mpeg4"), max_range=41, fps=2)
    assert len({frame.pixel_map for frame in frames}) == 1
    assert target(frames[1]) == pytest.approx((28.7, 30), abs=0.5)
    assert frames[6].time == 3 * 10**9


def test_16_bit_video_is_kept_whole(tmp_path):
    stack = speckle(3, 32, 16, dtype=np.uint16)
    frames = frames_of(film(tmp_path / "a.mkv", stack, "ffv1", "gray16le"), fov=60)
    assert np.array_equal([frame.samples for frame in frames], stack)


def test_a_truncated_clip_keeps_its_frames_and_says_so(tmp_path):
    stack = speckle(20, 64, 64)
    data = film(tmp_path / "a.avi", stack, "ffv1", "gray").read_bytes()
    frames, skipped = load(written(tmp_path / "a.avi", data[: len(data) // 2]), fov=60)
    assert np.array_equal([frame.samples for frame in frames[:8]], stack[:8])
    assert "cut short" in skipped[-1]


def test_a_playlist_is_not_followed(tmp_path):
    film(tmp_path / "b.avi", speckle(2, 32, 32), "mpeg4")
    with pytest.raises(SourceError):
        load(written(tmp_path / "a.avi", b"ffconcat version 1.0\nfile b.avi\n"), fov=60)


@pytest.mark.parametrize(("name", "count"), [("lamprey2.avi", 58), ("pike1.avi", 26)])
def test_real_didson_clips(data, name, count):
    frames = frames_of(data / "didson-video" / name)
    assert len(frames) == count
    assert frames[0].geometry.fov == pytest.approx(28.8, abs=1.1)
