from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import map_coordinates

from fls_gpu.errors import SettingsError
from fls_gpu.geometry import valid_bins
from fls_gpu.readers.survey import survey
from tests.readers.recordings import centre, fan_image, frames_of, speckle, target

NARROW = {"shape": (300, 220), "apex": (110, 400), "fov": 30, "near": 115, "far": 390}


def saved(folder, *images, suffix="png", **settings):
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.{suffix}", **settings)
    return folder


def labelled(image):
    picture = Image.fromarray(image)
    draw = ImageDraw.Draw(picture)
    draw.text((8, 8), "12:00:01 gain 20", fill=255)
    for x, y in [(10, 150), (60, 175), (120, 205), (260, 205), (330, 170), (372, 140)]:
        draw.text((x, y), "10 m", fill=255)
    return np.asarray(picture)


def outline(frame):
    place = frame.pixel_map
    far = place.v0 + place.v_bin * frame.geometry.bins
    return place.apex_x, place.apex_y, frame.geometry.fov, far


@pytest.mark.parametrize(
    ("change", "suffix", "tolerance"),
    [
        (lambda image: image, "png", 0.3),
        (lambda image: image.astype(np.uint16) * 250, "png", 0.3),
        (lambda image: image, "jpg", 1),
        (labelled, "png", 0.3),
        (labelled, "jpg", 1),
        (lambda image: np.where(image == 0, np.uint8(255), image), "png", 0.3),
        (lambda image: image * ((speckle(*image.shape, seed=5) > 60) | (image > 200)), "png", 1),
        (lambda image: np.maximum(image, speckle(*image.shape, seed=5) % 6), "png", 0.3),
        (lambda image: np.pad(image[1:-1, 1:-1], 1, constant_values=200), "png", 0.3),
    ],
    ids=[
        "clean",
        "16-bit",
        "lossy",
        "labels",
        "lossy labels",
        "on white",
        "dark speckle",
        "noise",
        "boxed",
    ],
)
def test_a_fan_is_found_by_its_outline(tmp_path, change, suffix, tolerance):
    (frame,) = frames_of(saved(tmp_path, change(fan_image()), suffix=suffix), max_range=41)
    assert outline(frame) == pytest.approx((200, 215, 120, 205), abs=tolerance)
    assert target(frame) == pytest.approx((0.7 * 41, 30), abs=0.4)
    assert frame.geometry.range_start == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("fov", [14, 45, 90, 130, 160])
def test_fans_of_any_width(tmp_path, fov):
    width = 2 * round(300 * np.sin(np.radians(fov / 2)))
    image = fan_image((300, width), (width / 2, 300), fov, 0, 300)
    (frame,) = frames_of(saved(tmp_path, image))
    assert outline(frame) == pytest.approx((width / 2, 300, fov, 300), abs=1)
    assert frame.samples.shape == pytest.approx((300, 150 * np.radians(fov)), abs=5)
    assert frame.geometry.unit == "px"


@pytest.mark.parametrize(
    "turn", [np.flipud, np.transpose, lambda image: image[::-1].T], ids=["down", "left", "right"]
)
def test_a_fan_may_point_any_way(tmp_path, turn):
    image = np.ascontiguousarray(turn(fan_image(**NARROW)))
    (frame,) = frames_of(saved(tmp_path, image))
    assert target(frame) == pytest.approx((273, 7.5), abs=0.6)
    rows, columns = np.nonzero(image == 250)
    pixel = columns.mean() + 0.5, rows.mean() + 0.5
    assert frame.pixel_map.to_pixels(*centre(frame)) == pytest.approx(pixel, abs=0.4)
    assert frame.pixel_map.from_pixels(*pixel) == pytest.approx(centre(frame), abs=0.4)


def test_options_label_the_fitted_outline(tmp_path):
    saved(tmp_path, fan_image(**NARROW))
    settings = {"fov": 60, "min_range": 1, "max_range": 3.75, "bins": 100, "beams": 64}
    (frame,) = frames_of(tmp_path, upside_down=True, **settings)
    assert frame.samples.shape == (100, 64)
    assert target(frame) == pytest.approx((2.58, -15), rel=0.02)


def test_a_cropped_fan_is_zero_outside_the_image(tmp_path):
    (frame,) = frames_of(saved(tmp_path, fan_image()[:195, 80:320].copy()))
    assert outline(frame) == pytest.approx((120, 215, 120, 205), abs=0.6)
    first, stop = valid_bins(*frame.samples.shape, frame.pixel_map)
    bins = np.arange(frame.geometry.bins)[:, None]
    assert ((frame.samples > 0) == ((bins >= first) & (bins < stop))).all()


def test_resampling_is_bilinear(tmp_path):
    image = fan_image().astype(np.uint16) * 257
    (frame,) = frames_of(saved(tmp_path, image))
    columns, rows = frame.pixel_map.to_pixels(*(np.indices(frame.samples.shape) + 0.5))
    expected = map_coordinates(image.astype(float), [rows - 0.5, columns - 0.5], order=1)
    assert abs(frame.samples - expected)[3:-3, 8:-8].max() < 257


def test_one_outline_gives_one_geometry_in_any_order(tmp_path):
    images = [fan_image(seed=seed) for seed in range(30)]
    images[0] = images[5] = np.zeros_like(images[0])
    images[7][:120] = 0  # dark water at long range
    images[9] = images[9] * (images[9] == 250)  # nothing but the target
    images[2][:, 200:] = images[11][:, 200:] = 0  # one side in shadow
    saved(tmp_path, *images, suffix="jpg", quality=80)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda n: frames_of(tmp_path / f"{n}.jpg")[0], range(29, -1, -1)))
    frames = frames_of(tmp_path)
    assert len({frame.pixel_map for frame in frames + alone}) == 1
    assert all((a.samples == b.samples).all() for a, b in zip(frames, alone[::-1], strict=True))
    assert not frames[5].samples.any()
    assert target(frames[9]) == pytest.approx((143.5, 30), abs=1)


def test_two_outlines_in_a_folder_stay_apart(tmp_path):
    frames = frames_of(saved(tmp_path, *(fan_image(fov=fov) for fov in (120, 90, 120, 90))))
    assert [f.geometry.fov for f in frames] == pytest.approx([120, 90, 120, 90], abs=0.2)


def test_scattered_echoes_on_black_water_outline_a_fan(tmp_path):
    images = [fan_image(seed=n) * (speckle(220, 400, seed=n + 9) < 2) for n in range(6)]
    frames = frames_of(saved(tmp_path, *map(labelled, images)), fov=120)
    assert outline(frames[0]) == pytest.approx((200, 215, 120, 205), abs=4)


@pytest.mark.parametrize("corners", ["near", "far", "all", "round", "band", "blobs", "fading"])
def test_a_polar_image_with_dark_corners_is_not_a_fan(tmp_path, corners):
    rows, columns = np.indices((300, 200))
    side = np.minimum(columns, 199 - columns)
    lit = {
        "near": rows + side > 50,
        "far": 299 - rows + side > 60,
        "all": np.minimum(rows, 299 - rows) + side > 60,
        "round": np.hypot(rows / 150 - 1, columns / 100 - 1) < 1.15,
        "band": rows > 80,
        "blobs": (np.hypot(rows - 60, columns - 150) < 20) | (np.hypot(rows - 250, side - 70) < 9),
        "fading": np.exp(-rows / 60 - 4 * (columns / 100 - 1) ** 2),
    }[corners]
    image = (speckle(300, 200) * lit).astype(np.uint8)
    (frame,) = frames_of(saved(tmp_path, image), fov=60)
    assert not frame.pixel_map.fan
    assert np.array_equal(frame.samples, image)


def test_sparse_polar_noise_is_never_a_fan():
    for seed in range(40):
        noise = speckle(256, 48, seed=seed)
        assert survey([noise * (noise > 80 + seed)]) == ()


def test_a_fan_with_no_outline_needs_its_field_of_view(tmp_path):
    image = fan_image((200, 200), (100, 200), 60, 0, 200)
    saved(tmp_path, image * (image == 250))
    with pytest.raises(SettingsError, match="--fov"):
        frames_of(tmp_path, layout="fan")
    (frame,) = frames_of(tmp_path, layout="fan", fov=60, max_range=10)
    assert target(frame) == pytest.approx((7, 15), abs=0.2)


def test_real_fans(data):
    frames = frames_of(data / "aracati2017")
    assert len({frame.pixel_map for frame in frames}) == 1
    assert outline(frames[0])[2:] == pytest.approx((130, 848), abs=1)
    shapes = Counter(outline(frame) for frame in frames_of(data / "marine-debris" / "test/images"))
    assert sorted(shapes.values()) == [84, 218]
    assert sorted((round(y, -1), round(fov)) for _, y, fov, _ in shapes) == [(600, 30), (750, 24)]
