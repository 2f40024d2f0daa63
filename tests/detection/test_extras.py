import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from fls_gpu import schema, spans
from fls_gpu.backend import choose_device
from fls_gpu.config import load_config
from fls_gpu.detection import detector as detecting
from fls_gpu.detection.correction import make_correction
from fls_gpu.detection.detector import Detector, Frames
from fls_gpu.detection.extras import describe, measure_cells
from fls_gpu.errors import SettingsError
from fls_gpu.geometry import Geometry

EXTRAS = schema.names(schema.EXTRA_FEATURES)
UNEVEN = Geometry(70, 0.0, 0.1, 60 * np.sin(np.linspace(-1, 1.2, 51)))
# So far out that its cells are squares of side 1.
FLAT = Geometry(120, 9940.0, 1.0, np.degrees(np.arange(-60, 61) / 1e4))
U, V = np.mgrid[-60:60, -60:60] + 0.5


def detector(geometry, correction=None):
    return Detector(geometry, load_config("paper"), choose_device("cpu"), correction)


def measured(geometry, frames, masks, numbers=None):
    cells = spans.SpanLists.join(map(spans.from_mask, masks))
    numbers = [0] * len(masks) if numbers is None else numbers
    own = detector(geometry)
    return pd.DataFrame(own.describe(frames, measure_cells(own, frames, numbers, cells)).columns)


def flat(mask, image=None):
    image = np.where(mask, 200, 50) if image is None else image
    return measured(FLAT, Frames(image[None].astype(np.uint8)), [mask]).iloc[0]


def awkward_masks(bins, beams, random):
    b, j = np.mgrid[:bins, :beams]
    return [
        (b == 0) & (j == 0),
        (b == bins - 1) & (j == beams - 1),
        b == bins // 2,
        j == beams // 2,
        b == j,
        b >= 0,
        ((b == 0) & (j == 0)) | ((b == bins - 1) & (j == beams - 1)),
        (random.random(b.shape) < 0.6) & (abs(b - bins // 3) < 9) & (abs(j - beams // 2) < 7)
        | ((b == bins // 3) & (j == beams // 2)),
    ]


def inside_reference(geometry, image, mask, row):
    b, j = np.nonzero(mask)
    x, y = geometry.to_xy(b + np.c_[[0, 0, 1, 1]], j + np.c_[[0, 1, 1, 0]])
    corners = ((y - row.y) + 1j * (x - row.x)) * np.exp(-1j * np.radians(row.bearing))
    at, area = corners.mean(0), abs((corners.conj() * np.roll(corners, 1, 0)).imag.sum(0)) / 2
    u, v, z = at.real, at.imag, (image[b, j] - image[b, j].mean()) / (image[b, j].std() + 1)
    chords = (abs(corners[1] - corners[0]) + abs(corners[2] - corners[3])) / 2

    def mean(values, weights=1):
        return np.average(values, weights=area * weights)

    def part(values, weights):
        return mean(values * weights) / (mean(weights) + 0.01)

    def shares(position, count):
        return [np.interp(position, range(count), one) for one in np.eye(count)]

    grain = geometry.range_step**2 / 12, mean(chords**2) / 12
    uu, vv = mean(u * u) + grain[0], mean(v * v) + grain[1]
    bright = np.maximum(z, 0) + 0.001
    light = at - mean(at, bright)
    hh = mean(abs(light) ** 2, bright) + sum(grain)
    inverse = np.linalg.inv([[uu, mean(u * v)], [mean(u * v), vv]])
    core, inner, outer, _ = shares(2 * np.sqrt((inverse @ [u, v] * [u, v]).sum(0)) - 0.7, 4)
    bands = dict(zip(("near", "middle", "far"), shares(u / uu**0.5 / 1.1 + 1, 3), strict=True))
    sides = dict(zip(("centre", "flanks"), shares(abs(v) / vv**0.5 / 1.2, 2), strict=True))
    points = np.unique(corners.round(9))
    diameter = pdist(np.c_[points.real, points.imag]).max()
    assert 0.995 * diameter <= row.length <= diameter + 1e-8
    depth, across = (np.ptp(b) + 1) * geometry.range_step, np.ptp(corners.imag)
    return {
        "length": row.length,
        "range_extent": depth,
        "cross_extent": across,
        "box_fill": area.sum() / depth / across,
        "disc_fill": area.sum() / (np.pi * (row.length / 2) ** 2),
        "roundness": 4 * np.pi * area.sum() / row.perimeter**2,
        "alignment": (uu - vv) / (uu + vv),
        "taper": mean(u * v * v) / uu**0.5 / vv,
        "cross_skew": abs(mean(v**3)) / vv**1.5,
        "range_kurtosis": mean(u**4) / uu**2,
        "radial_kurtosis": mean(abs(at) ** 4) / (uu + vv) ** 2,
        "threefold": abs(mean(at**3)) / (uu + vv) ** 1.5,
        "fourfold": abs(mean(at**4)) / (uu + vv) ** 2,
        "max_intensity": image[b, j].max(),
        "intensity_skew": (z**3).mean(),
        "highlight_shift": mean(u, bright) / uu**0.5,
        "highlight_spread": (hh / (uu + vv)) ** 0.5,
        "highlight_taper": mean(light.real * light.imag**2, bright) / hh**1.5,
        "highlight_kurtosis": mean(abs(light) ** 4, bright) / hh**2,
        **{f"{n}_{m}": part(z, bands[n] * sides[m]) for n in bands for m in sides},
        **{f"{n}_variation": part(z * z, bands[n]) for n in ("near", "middle")},
        "core_brightness": part(z, core),
        "outer_brightness": part(z, outer),
        "core_variation": part(z * z, core),
        "core_share": mean(core),
        "inner_share": mean(inner),
    }


def texture_reference(at, mask, unit):
    b, j = np.nonzero(mask)
    if len(b) > 256:
        chosen = [int((k + k * 157 % 256 / 256) * len(b) / 256) for k in range(256)]
        b, j = b[chosen], j[chosen]
    found = {"speckle": np.nan_to_num(abs(at(b + 1, j) - at(b, j))).mean() / unit}
    for scale, reach in {"fine": 2, "medium": 4, "coarse": 8}.items():
        down, right = np.mgrid[-1:2, -1:2][..., None] * reach
        grid = np.nan_to_num(at(b + down, j + right) - at(b, j))
        g = (grid[2] - grid[0]).mean(0) + 1j * (grid[:, 2] - grid[:, 0]).mean(0)
        energy = abs(g) ** 2
        found |= {
            f"{scale}_step": energy.mean() ** 0.5,
            f"{scale}_gradient": energy.mean() ** 0.5 / unit,
            f"{scale}_coherence": abs((g**2).sum()) / (energy + 1).sum(),
            f"{scale}_banding": (g**2).real.sum() / (energy + 1).sum(),
            f"{scale}_squareness": abs((g**4 / (energy + 1)).sum()) / (energy + 1).sum(),
            f"{scale}_ridges": abs(np.diff(grid.mean(0), 2, 0)).mean() / unit,
        }
    return found


def surroundings_reference(at, mask, own):
    def mean(values, otherwise):
        values = np.asarray(values, float)
        return np.nanmean(values) if np.isfinite(values).any() else otherwise

    def spread(cells, shares):
        return cells.min() + ((np.ptp(cells) + 1) * shares + 1e-9).astype(int)

    b, j = np.nonzero(mask)
    lines, out = (np.arange(8) + 0.5) / 8, np.array([3, 6, 9, 12])
    front = [at(b[j == n].min() - out, n) for n in spread(j, lines) if n in j]
    back = [at(b[j == n].max() + out, n) for n in spread(j, lines) if n in j]
    rows = [n for n in spread(b, lines) if n in b]
    side = [at(n, k) for n in rows for k in (j[b == n].min() - out, j[b == n].max() + out)]
    around = np.ravel(front + back + side)
    level = mean(around, own)
    on, off = spread(j, np.arange(1, 5) / 5), np.r_[j.min() - np.r_[4, 10], j.max() + np.r_[4, 10]]
    darkness = [
        mean(at(n, off), np.nan) - mean(at(n, on), np.nan)
        for n in b.max() + np.r_[2, 4, 7, 11, 16, 22, 29, 37]
    ]
    return {
        "contrast": own - level,
        "contrast_to_noise": (own - level) / (mean((around - level) ** 2, 0) ** 0.5 + 1),
        "back_contrast": own - mean(back, level),
        "side_contrast": own - mean(side, level),
        "near_shadow": mean(darkness[:4], 0),
        "far_shadow": mean(darkness[4:], 0),
    }


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_feature_equals_the_slow_reference(dtype):
    random = np.random.default_rng(0)
    samples = random.integers(0, np.iinfo(dtype).max + 1, (1, 70, 50)).astype(dtype)
    valid = np.array([[random.integers(0, 9, 50), random.integers(55, 71, 50)]], np.int32)
    seen = (np.c_[:70] >= valid[0, 0]) & (np.c_[:70] < valid[0, 1])
    image = np.where(seen, samples[0], 0.0)
    padded = np.pad(np.where(seen, image, np.nan), 40, constant_values=np.nan)
    masks = [mask & seen for mask in awkward_masks(70, 50, random) if (mask & seen).any()]
    masks.append(np.pad([[True, False, True]] * 2, ((20, 48), (30, 17))))
    table = measured(UNEVEN, Frames(samples, valid), masks)

    def at(b, j):
        return padded[b + 40, j + 40]

    for mask, row in zip(masks, table.itertuples(), strict=True):
        expected = inside_reference(UNEVEN, image, mask, row)
        expected |= texture_reference(at, mask, image[mask].std() + 1)
        expected |= surroundings_reference(at, mask, image[mask].mean())
        found = {name: getattr(row, name) for name in EXTRAS}
        assert found == pytest.approx({name: expected[name] for name in EXTRAS}, 1e-6, 1e-7)


def test_a_box_on_an_even_floor_has_its_worked_values():
    row = flat((abs(U) < 20) & (abs(V) < 15))
    worked = {"length": 50, "range_extent": 40, "cross_extent": 30, "box_fill": 1}
    worked |= {"alignment": 7 / 25, "range_kurtosis": 1.8, "roundness": 4800 * np.pi / 140**2}
    worked |= {"contrast": 150, "contrast_to_noise": 150, "back_contrast": 150}
    worked |= {"highlight_spread": 1, "taper": 0, "threefold": 0, "near_shadow": 0}
    assert row[list(worked)].to_dict() == pytest.approx(worked, rel=0.006, abs=0.005)


def test_moments_tell_discs_rings_wedges_and_crosses_apart():
    radius = np.hypot(U, V)
    disc, ring = flat(radius < 40), flat(abs(radius - 40) < 1)
    assert [disc.radial_kurtosis, disc.disc_fill] == pytest.approx([4 / 3, 1], rel=0.04)
    assert [ring.radial_kurtosis, ring.core_share] == pytest.approx([1, 0], abs=0.01)
    wedge = (2 * abs(V) < U + 30) & (U < 30)
    assert flat(wedge).taper > 0.5 and flat(wedge[::-1]).taper < -0.5
    assert flat(wedge).threefold > 0.5 > 0.01 > disc.threefold
    assert flat((radius < 40) & (abs(abs(U) - abs(V)) < 2)).fourfold > 1.5 > 0.01 > disc.fourfold


def test_a_shadow_counts_but_a_fall_of_brightness_with_range_does_not():
    mask, floor = (abs(U + 20) < 5) & (abs(V) < 8), 100 - (U + 0.5)
    assert flat(mask, floor)[["near_shadow", "far_shadow"]].tolist() == [0, 0]
    shaded = floor - 30 * ((U > -15) & (U < -2) & (abs(V) < 8))
    assert flat(mask, shaded)[["near_shadow", "far_shadow"]].tolist() == [30, 0]


def test_texture_gives_the_direction_of_stripes():
    mask, stripes = np.hypot(U, V) < 30, 120 + 100 * np.sin(U / 4)
    across, along = flat(mask, stripes), flat(mask, stripes.T)
    slanted = flat(mask, 120 + 100 * np.sin((U + V) / 6))
    for row, banding in ((across, 1), (along, -1), (slanted, 0)):
        assert [row.medium_banding, row.medium_coherence] == pytest.approx([banding, 1], abs=0.01)
    assert (across.coarse_ridges, along.speckle) == (0, 0) and along.coarse_ridges > 1


def test_a_bright_near_edge_shows_in_the_layout():
    row = flat((abs(U) < 20) & (abs(V) < 15), np.where(U < -12, 250, 50))
    assert row.highlight_shift == pytest.approx(-16 / (40 / 12**0.5), rel=0.01)
    assert row.near_centre > 0 > row.middle_centre
    assert row.far_centre == pytest.approx(-40 / 81, rel=0.1)  # mean 90, deviation 80


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize(
    "geometry",
    [UNEVEN, Geometry.uniform(1, 1, 20, 0, 1), Geometry.uniform(9, 2, 180, 0, 1), FLAT],
)
def test_every_feature_is_finite(geometry, level):
    shape = geometry.bins, geometry.beams
    frames = Frames(np.full((1, *shape), level, np.uint8))
    table = measured(geometry, frames, awkward_masks(*shape, np.random.default_rng(0)))
    assert np.isfinite(table.to_numpy()).all()
    assert not table[["contrast", "near_shadow", "fine_gradient", "core_brightness"]].any(axis=None)


def test_each_frames_own_range_scales_the_features_by_their_length_power():
    random = np.random.default_rng(1)
    samples = random.integers(0, 256, (1, 70, 50), np.uint8).repeat(2, 0)
    frames = Frames(samples, ranges=np.array([[1, 0.1], [3, 0.3]]))
    table = measured(UNEVEN, frames, awkward_masks(70, 50, random)[-1:] * 2, [0, 1])
    for column in (*schema.PAPER_FEATURES, *schema.EXTRA_FEATURES):
        small, large = table[column.name]
        assert large == pytest.approx(small * 3**column.length_power), column.name


@pytest.fixture
def detected():
    random = np.random.default_rng(2)
    samples = random.integers(0, 40, (6, 70, 50), np.uint8)
    for frame, b, j in [(0, 20, 5), (0, 50, 30), (3, 10, 40), (4, 60, 0), (4, 30, 25)]:
        samples[frame, b : b + 9, j : j + 8] += 210
    pattern = random.uniform(15, 25, (70, 50))
    own = detector(UNEVEN, make_correction(pattern, load_config("paper"), "log", samples.dtype))
    return own, Frames(samples), own.detect(Frames(samples))


def test_given_outlines_measure_as_detected_ones_do_in_any_batches(detected, monkeypatch):
    own, frames, segments = detected
    whole = segments.columns | describe(own, frames, segments)
    assert set(whole["frame"]) == {0, 3, 4} and set(whole) - set(segments.columns) == set(EXTRAS)
    del whole["score"]
    for size in (1, 2, 4):
        monkeypatch.setattr(detecting, "CPU_BATCH_CELLS", size * 70 * 50)
        again = measure_cells(own, frames, whole["frame"], segments.cells)
        again = own.describe(frames, again).columns
        pd.testing.assert_frame_equal(
            pd.DataFrame(again), pd.DataFrame(whole), check_exact=True, check_like=True
        )


def test_features_read_the_enhanced_samples(detected):
    own, frames, segments = detected
    plain = describe(detector(UNEVEN), Frames(own.enhance(frames)), segments)
    np.testing.assert_equal(describe(own, frames, segments), plain)


def test_no_segments_give_empty_columns():
    table = measured(UNEVEN, Frames(np.zeros((2, 70, 50), np.uint8)), [])
    assert len(table) == 0 and set(EXTRAS) < set(table)


@pytest.mark.parametrize(
    ("numbers", "outlines", "message"),
    [
        ([2], [[[0, 0, 1]]], "frame number"),
        ([-1], [[[0, 0, 1]]], "frame number"),
        ([1, 0], [[[0, 0, 1]]] * 2, "in order"),
        ([0], [[[70, 0, 1]]], "leaves the frame"),
        ([0], [[[0, 49, 51]]], "leaves the frame"),
        ([0], [np.empty((0, 3), int)], "empty"),
        ([0], [[[5, 0, 1], [4, 0, 1]]], "out of order"),
    ],
)
def test_impossible_outlines_are_refused(numbers, outlines, message):
    frames, cells = Frames(np.zeros((2, 70, 50), np.uint8)), spans.SpanLists.join(outlines)
    with pytest.raises(SettingsError, match=message):
        measure_cells(detector(UNEVEN), frames, numbers, cells)


def test_the_docs_list_every_column_and_no_other():
    page = (Path(__file__).parents[2] / "docs" / "features.md").read_text()
    assert sorted(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == sorted(schema.COLUMNS)
