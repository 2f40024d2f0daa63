import numpy as np
import pandas as pd
import pytest

import fls_gpu
from fls_gpu import Geometry, detect, load_config
from fls_gpu.backend import choose_device
from fls_gpu.detection import detector as detector_module
from fls_gpu.detection.detector import Detector, Frames
from tests import reference

TINY = {"segment.min_size": 1, "segment.gap": 0, "segment.peak_height": 50}


def found(image, config, **options):
    geometry = Geometry.uniform(*image.shape, 100, 0, 20)
    return detect(image, geometry, config, device="cpu", cells=True, **options)


def peak_rows(image, config):
    table = fls_gpu.find_peaks(image, config, device="cpu")
    return list(map(tuple, table.drop(columns="frame").to_numpy().tolist()))


def test_worked_beam():
    beam = np.array([[10, 20, 66, 90, 90, 70, 65, 92, 93]], np.uint8).T
    config = load_config("paper", TINY | {"segment.window": 2})
    # 66 > 15 + 50 starts a peak, and 65 does not continue it. Then the window is (20, 65).
    assert peak_rows(beam, config) == [(0, 2, 6, 3, 66)]
    beam[7] = 93
    assert peak_rows(beam, config) == [(0, 2, 6, 3, 66), (0, 7, 9, 7, 93)]


@pytest.mark.parametrize("seed", range(300))
def test_peaks_and_segments_equal_the_reference(seed):
    image, overrides = reference.random_case(seed)
    config = load_config("paper", overrides)
    s = config.segment
    assert peak_rows(image, config) == reference.peaks(image, s.window, s.peak_height, s.start_bin)
    segments = reference.cell_sets(found(image, config))
    assert set(segments) == reference.paper(image, s, reference.segments_by_labelling)
    assert [min(cells) for cells in segments] == sorted({min(cells) for cells in segments})


@pytest.mark.parametrize("seed", range(40))
def test_labelling_reference_equals_the_search(seed):
    image, overrides = reference.random_case(seed, 12, 14)
    settings = load_config("paper", overrides).segment
    by_labelling = reference.paper(image, settings, reference.segments_by_labelling)
    assert by_labelling == reference.paper(image, settings)


@pytest.mark.parametrize("seed", range(30))
def test_invalid_cells_count_in_no_window(seed):
    image, overrides = reference.random_case(seed)
    config, (bins, beams) = load_config("paper", overrides), image.shape
    valid = np.sort(np.random.default_rng(seed).integers(0, bins + 1, (2, beams)), axis=0)
    detector = Detector(Geometry.uniform(bins, beams, 90), config, choose_device("cpu"))
    cells = detector.detect(Frames(image[None], valid[None])).cells
    b = np.arange(bins)[:, None]
    masked = image * ((b >= valid[0]) & (b < valid[1]))
    expected = reference.paper(masked, config.segment, reference.segments_by_labelling, valid)
    assert set(reference.cell_sets({"spans": cells})) == expected


def test_a_flood_does_not_swallow_the_object_in_it():
    image = np.zeros((60, 70), np.uint8)
    image[10:, :] = 100
    image[5:10, 30] = 0
    image[9, 30], image[10:14, 28:33] = 200, 200
    image[14:, 30] = 0
    table = found(image, load_config("paper", TINY | {"segment.max_size": 500}))
    assert table[["bin_min", "bin_max", "pixel_count"]].to_numpy().tolist() == [[9, 13, 21]]


@pytest.mark.parametrize(("number", "height", "max_size"), [(1, 132, 80000), (7, 60, 9000)])
def test_real_frames_equal_the_reference(marina, number, height, max_size):
    frames = marina.read(marina.index())
    config = load_config("paper", {"segment.peak_height": height, "segment.max_size": max_size})
    pattern = fls_gpu.compute_pattern(frames)
    enhanced = fls_gpu.enhance(frames[number], pattern, config, device="cpu")[0]
    expected = reference.paper(enhanced, config.segment, reference.segments_by_labelling)
    assert len(expected) > 10
    assert set(reference.cell_sets(found(frames[number], config, pattern=pattern))) == expected


@pytest.mark.parametrize("seed", range(40))
def test_features_equal_the_reference(seed):
    image, overrides = reference.random_case(seed, 20, 70)
    rng = np.random.default_rng(seed)
    edges = np.cumsum(rng.uniform(0.5, 1.5, image.shape[1] + 1))
    edges = (edges - edges.mean()) / np.ptp(edges) * rng.choice([20, 130, 175])
    geometry = Geometry(len(image), rng.choice([0.0, 3.0]), 0.05, edges)
    table = detect(image, geometry, load_config("paper", overrides), device="cpu", cells=True)
    for row, cells in zip(table.to_dict("records"), reference.cell_sets(table), strict=True):
        expected = reference.features(image, cells, geometry)
        assert {name: row[name] for name in expected} == pytest.approx(expected, 1e-6, 1e-9)


def rectangle(geometry, centre, width, height):
    x, y = geometry.to_xy(*np.mgrid[: geometry.bins, : geometry.beams] + 0.5)
    inside = (abs(x - centre[0]) < width / 2) & (abs(y - centre[1]) < height / 2)
    return np.where(inside, 220, 10).astype(np.uint8)


@pytest.mark.parametrize("preset", ["paper", "default"])
@pytest.mark.parametrize("centre", [(1, 5), (-10, 39)])
def test_an_object_measures_the_same_near_and_far(preset, centre):
    geometry = Geometry.uniform(896, 900, 130, 0, 50)
    image = rectangle(geometry, centre, 0.6, 1.6)
    (row,) = detect(image, geometry, preset, device="cpu").itertuples()
    cell = max(geometry.range_step, np.hypot(*centre) * np.radians(130 / 900))
    expected = (*centre, 0.6 * 3 / 12**0.5, 1.6 * 3 / 12**0.5)
    assert (row.x, row.y, row.width, row.height) == pytest.approx(expected, abs=cell)
    assert row.area == pytest.approx(0.6 * 1.6, abs=cell * 1.6)
    assert row.bearing == pytest.approx(np.degrees(np.arctan2(*centre)), abs=0.2)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("scale", ["linear", "log", "unknown"])
def test_enhancement_is_the_definition_rounded(dtype, scale):
    rng = np.random.default_rng(0)
    frames = (rng.random((5, 30, 70)) * rng.random((30, 70)) ** 4 * np.iinfo(dtype).max).astype(
        dtype
    )
    pattern = fls_gpu.compute_pattern(frames)
    assert np.array_equal(pattern, frames.mean(axis=0))
    enhanced = fls_gpu.enhance(frames, pattern, "paper", scale=scale, device="cpu")
    assert enhanced.dtype == dtype
    assert abs(enhanced - reference.enhance(frames, pattern, scale == "linear")).max() < 0.54


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_no_result_depends_on_batches(preset, monkeypatch):
    import dask.array as da

    from fls_gpu.simulation import Mission, render_frame

    mission = Mission(7, bins=200, beams=150)
    frames = np.stack([render_frame(mission, n)[0].samples for n in range(7)])
    chunked = da.from_array(frames, (3, 50, 150))
    pattern = fls_gpu.compute_pattern(frames)
    assert np.array_equal(fls_gpu.compute_pattern(chunked), pattern)
    whole = detect(frames, mission.geometry, preset, pattern=pattern, device="cpu")
    assert whole["frame"].max() == 6
    monkeypatch.setattr(detector_module, "CPU_BATCH_CELLS", 1)
    for source in (frames, chunked, np.asfortranarray(frames)):
        again = detect(source, mission.geometry, preset, pattern=pattern, device="cpu")
        pd.testing.assert_frame_equal(again, whole, check_exact=True)


@pytest.mark.parametrize("preset", ["paper", "default"])
@pytest.mark.parametrize("shape", [(0, 8, 8), (2, 1, 1), (2, 50, 3)])
def test_no_segments_is_an_ordinary_result(preset, shape):
    table = detect(np.zeros(shape, np.uint8), Geometry.uniform(*shape[1:], 30), preset)
    assert table.empty
    assert table["area"].dtype == float


def test_wrong_arrays_are_refused():
    geometry = Geometry.uniform(8, 9, 30)
    with pytest.raises(fls_gpu.FlsError, match="uint8 or uint16"):
        detect(np.zeros((1, 8, 9)), geometry)
    with pytest.raises(fls_gpu.FlsError, match=r"geometry has \(8, 9\)"):
        detect(np.zeros((1, 9, 8), np.uint8), geometry)
    with pytest.raises(fls_gpu.FlsError, match="pattern has"):
        detect(np.zeros((1, 8, 9), np.uint8), geometry, pattern=np.zeros((3, 3)))
