from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fls_gpu
from fls_gpu import Geometry, detect, load_config
from fls_gpu.backend import choose_device
from fls_gpu.detection.detector import Detector, Frames
from fls_gpu.kernels import noise
from fls_gpu.kernels.jit import launch
from fls_gpu.kernels.smooth import box_mean
from tests import reference

GEOMETRY = Geometry.uniform(400, 200, 60, 0, 20)
BOX = ["bin_min", "bin_max", "beam_min", "beam_max"]


def speckled(mean, seed=0):
    return np.random.default_rng(seed).gamma(8, mean / 8).clip(0, 255).astype(np.uint8)


def with_target(level=20.0, target=200):
    mean = np.full((400, 200), level)
    mean[250:262, 90:104] = target
    return mean


def boxes(frames, config="default", **options):
    return detect(frames, GEOMETRY, config, device="cpu", **options)[BOX].to_numpy()


def assert_only_the_target(found):
    assert found.tolist() == [pytest.approx([250, 261, 90, 103], abs=2)]


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("frames", [1, 20])
def test_a_still_object_is_kept(scale, frames):
    uneven = np.outer(np.linspace(1.2, 0.6, 400), np.hanning(200) * 0.4 + 0.6)
    stack = np.stack([speckled(with_target() * uneven, seed) for seed in range(frames)])
    found = boxes(stack, pattern=fls_gpu.compute_pattern(stack), scale=scale)
    assert len(found) == frames
    assert_only_the_target(found[-1:])


@pytest.mark.parametrize("corrected", [False, True])
@pytest.mark.parametrize("onset", [100, 187, 225])
def test_a_target_on_seabed_behind_dark_water_is_found(onset, corrected):
    mean = with_target(80.0, 240)
    mean[:onset] = 4
    frame = speckled(mean)
    found = boxes(frame, pattern=frame if corrected else None)
    assert_only_the_target(found[found[:, 1] > onset + 20])
    assert len(found) <= 3


@pytest.mark.parametrize("convert", [lambda a: a * 257, lambda a: a * 256, lambda a: a * 16])
def test_the_bit_depth_changes_no_segment(convert):
    frame = speckled(with_target(1.0, 30))
    assert_only_the_target(boxes(frame))
    assert np.array_equal(boxes(convert(frame.astype(np.uint16))), boxes(frame))


def test_logarithmic_samples_need_no_tuning():
    decibels = 20 * np.log10(np.random.default_rng(0).rayleigh(with_target()))
    assert_only_the_target(boxes((decibels * 3.2).clip(0, 255).astype(np.uint8)))


@pytest.mark.parametrize("level", [2.0, 30.0, 120.0])
def test_noise_alone_gives_no_segment(level):
    assert not len(boxes(np.stack([speckled(np.full((400, 200), level), n) for n in range(5)])))


def test_a_weaker_echo_beside_a_bright_one_is_kept():
    mean = with_target(10.0, 250)
    mean[250:262, 112:120] = 70
    assert len(boxes(speckled(mean))) == 2


@pytest.mark.parametrize(
    "overrides", [{"segment.background": "mean"}, {"segment.smooth": 0, "segment.gap": 0}]
)
def test_other_backgrounds_and_no_despeckling(overrides):
    assert_only_the_target(boxes(speckled(with_target()), load_config("default", overrides)))


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_excluded_cells_are_in_no_segment(preset):
    frame = with_target().astype(np.uint8)
    zones = [{"min_bearing": 0}, {"max_range": 12.7, "min_bearing": -20}]
    assert boxes(frame, load_config(preset, {"segment.exclude": zones})).tolist() == [
        [254, 261, 90, 99]
    ]


def test_padding_counts_in_no_estimate():
    frame = speckled(with_target(60.0))[:280]
    padded = np.pad(frame, ((0, 120), (0, 0)))[None]
    valid = np.array([[[0] * 200, [280] * 200]])
    detector = Detector(GEOMETRY, load_config(), choose_device("cpu"))
    ours = detector.detect(Frames(padded, valid))
    alone = detect(frame, Geometry.uniform(280, 200, 60, 0, 14), device="cpu", cells=True)
    assert reference.cell_sets({"spans": ours.cells}) == reference.cell_sets(alone)
    assert ours.columns["score"] == pytest.approx(alone["score"].to_numpy(), 0.01)


def test_a_stronger_echo_scores_higher():
    mean = with_target(30.0, 50)
    mean[100:112, 90:104] = 220
    strong, weak = detect(speckled(mean), GEOMETRY, device="cpu")["score"]
    assert strong > 1.5 * weak


@pytest.mark.parametrize("radius", [0, 2, 7])
@pytest.mark.parametrize("shape", [(30, 70), (3, 2)])
def test_box_mean_equals_scipy(radius, shape):
    from scipy.ndimage import uniform_filter

    image = np.random.default_rng(0).integers(0, 256, (1, *shape), np.uint8)
    out, rows = np.empty_like(image), np.empty((1, 2 * radius + 3, shape[1]), np.uint16)
    launch(box_mean, 1, shape[1], image, radius, np.float32((2 * radius + 1) ** -2), rows, 0, out)
    assert np.array_equal(
        out[0], uniform_filter(image[0] * 1.0, 2 * radius + 1, mode="nearest").round()
    )


def test_tile_medians_equal_scipy():
    from scipy.ndimage import median_filter

    tiles = np.random.default_rng(0).integers(0, 999, (1, 40, 300), np.int32)
    out, by_range = np.empty((1, 300, 40), np.int32), np.empty((1, 40, 1), np.int32)
    launch(noise.filter_tiles, 1, 300, tiles, True, out)
    assert np.array_equal(out[0].T, median_filter(tiles[0], (7, 1), mode="mirror"))
    tiles[:, :, :9] = -1
    launch(noise.range_medians, 1, 40, tiles, by_range)
    assert np.array_equal(by_range[0, :, 0], np.median(tiles[0, :, 9:], axis=1))


def test_linear_speckle_on_a_bright_patch_is_no_segment():
    mean = with_target(15.0, 250)
    mean[:, 130:] = 45
    assert_only_the_target(boxes(speckled(mean), scale="linear"))


def test_a_narrower_frame_sees_nothing_of_a_wider_one_before_it():
    frame, narrow = speckled(with_target(30.0, 50)), Geometry.uniform(GEOMETRY.bins, 100, 30)
    frame[:, 96:100] = 90
    wide = np.full((GEOMETRY.bins, 110), 255, np.uint8)
    with ThreadPoolExecutor(1) as fresh:
        expected = fresh.submit(detect, frame[:, :100], narrow, device="cpu").result()
    detect(wide, Geometry.uniform(*wide.shape, 30), device="cpu")
    assert detect(frame[:, :100], narrow, device="cpu").equals(expected)


def test_a_peak_in_a_flood_keeps_the_region_at_its_own_level():
    mean = np.full((GEOMETRY.bins, GEOMETRY.beams), 30.0)
    mean[100:125, 60:85], mean[108:116, 68:76] = 44, 75
    frame = speckled(mean)
    whole, core = (
        detect(frame, GEOMETRY, load_config("default", limits), device="cpu")
        for limits in ({}, {"segment.max_size": 250})
    )
    assert whole["pixel_count"].max() > 250
    assert ((core["bin_min"] <= 110) & (core["bin_max"] >= 113)).any()
    assert core["pixel_count"].max() <= 250
