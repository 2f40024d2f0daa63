import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from fls_gpu import spans
from fls_gpu.errors import SettingsError
from fls_gpu.simulation import CLASSES, Mission, acoustics, render_frame, world

SMALL = Mission(2000, bins=128, beams=96)
FULL = Mission(118_000)


def samples(mission, number):
    return render_frame(mission, number)[0].samples


@pytest.mark.parametrize("scene", ["harbour", "river"])
def test_a_frame_is_the_same_in_any_order_thread_or_length_of_mission(scene):
    mission = replace(SMALL, scene=scene)
    numbers = range(0, 2000, 125)
    expected = [samples(mission, number) for number in numbers]
    longer = pickle.loads(pickle.dumps(replace(mission, frames=118_000)))
    with ThreadPoolExecutor(4) as pool:
        backwards = list(pool.map(lambda number: samples(longer, number), reversed(numbers)))
    np.testing.assert_array_equal(backwards[::-1], expected)
    assert (samples(replace(mission, seed=1), 0) != expected[0]).mean() > 0.9


def test_frames_carry_position_time_and_depth():
    frame, _ = render_frame(replace(SMALL, fps=8), 12)
    assert (frame.position, frame.scale, frame.samples.dtype) == (12, "linear", np.uint8)
    assert np.datetime64(frame.time, "ns") == np.datetime64("2024-05-01T10:00:01.5")
    deep = samples(replace(SMALL, fps=8, bits=16), 12)
    assert deep.dtype == np.uint16
    assert len(np.unique(deep)) > 1000
    np.testing.assert_allclose(deep // 257, frame.samples, atol=1)


@pytest.mark.parametrize("number", [0, 60_000, 117_999])
def test_truth_marks_the_bright_cells(number):
    frame, truths = render_frame(FULL, number)
    marked = spans.to_mask(np.concatenate([truth.spans for truth in truths]), (896, 900))
    assert 20 <= len({truth.object_id for truth in truths}) == len(truths) <= 45
    assert marked[frame.samples == 255].mean() > 0.99
    assert np.median(frame.samples[marked]) > 150
    assert 18 < np.median(frame.samples[~marked]) < 30
    for truth in truths:
        assert 0 < truth.visible <= 1
        assert truth.moving == (truth.name in ("fish", "swimmer"))
        if truth.visible == 1 and truth.name in ("pole", "fish"):
            x, y = frame.geometry.to_xy(*(np.array(spans.cells(truth.spans)) + 0.5))
            assert np.hypot(x.mean() - truth.x, y.mean() - truth.y) < 0.06


def test_an_object_on_the_edge_of_the_fan_is_partly_visible():
    shares = []
    for number in range(0, 2000, 10):
        for truth in render_frame(SMALL, number)[1]:
            if truth.name == "hull" and abs(np.hypot(truth.x, truth.y) - 50) < 0.5:
                shares.append(truth.visible)
    assert 0.35 < np.median(shares) < 0.6


def test_objects_keep_their_identity_and_move_smoothly():
    last, names = {}, set()
    for number in range(400):  # across two changes of tile
        now = {truth.object_id: truth for truth in render_frame(SMALL, number)[1]}
        for key in now.keys() & last.keys():
            step = np.hypot(now[key].east - last[key].east, now[key].north - last[key].north)
            assert now[key].name == last[key].name
            assert 0.02 < step < 0.2 if now[key].moving else step == 0
        names |= {truth.name for truth in now.values()}
        last = now
    assert names == set(CLASSES)


@pytest.mark.parametrize("scene", ["harbour", "river"])
@pytest.mark.parametrize(("fov", "max_range"), [(130, 50), (180, 200), (28, 5)])
def test_nothing_appears_or_vanishes_inside_the_fan_when_the_tiles_change(scene, fov, max_range):
    mission = replace(SMALL, scene=scene, fov=fov, max_range=max_range)
    period = world.TILE / world.SPEED if scene == "harbour" else world._river_slot(mission)

    def in_view(seconds):
        bodies = world.bodies_at(mission, seconds)
        x, y = world.to_sonar(bodies["east"], bodies["north"], world.pose(mission, seconds))
        return set(bodies["id"][world.in_fan(mission, x, y)])

    for change in period * np.arange(1, 25):
        assert in_view(change - 1e-6) == in_view(change + 1e-6)


def test_river_fish_cross_both_ways_and_meet_over_still_stones():
    mission = replace(SMALL, scene="river", fps=1)
    paths, closest = {}, np.inf
    for number in range(400):
        truths = render_frame(mission, number)[1]
        assert all((truth.x, truth.y) == (truth.east, truth.north) for truth in truths)
        for truth in truths:
            paths.setdefault((truth.name, truth.object_id), []).append(truth.x)
        fish = np.array([truth.x + 1j * truth.y for truth in truths if truth.moving])
        closest = np.abs(fish[:, None] - fish)[np.triu_indices(len(fish), 1)].min(initial=closest)
    moves = {name: [x[-1] - x[0] for k, x in paths.items() if k[0] == name] for name in CLASSES}
    assert min(moves["fish"]) < -30
    assert max(moves["fish"]) > 30
    assert set(moves["stone"]) == {0}
    assert closest < 1


def test_hulls_cast_shadows():
    lit, ratios = samples(replace(FULL, density=0), 100), []
    frame, truths = render_frame(FULL, 100)
    for hull in (truth for truth in truths if truth.name == "hull"):
        bins, beams = spans.cells(hull.spans)
        behind = np.s_[bins.max() + 5 :, int(beams.mean()) - 10 : int(beams.mean()) + 10]
        if lit[behind].size > 1000:
            ratios.append(np.median(frame.samples[behind]) / np.median(lit[behind]))
    assert max(ratios) < 0.85


def test_dark_water_comes_before_a_bed_that_fades_with_range():
    frame, truths = render_frame(replace(FULL, density=0), 5)
    water, near, far = (frame.samples[start : start + 40].mean() for start in (5, 130, 850))
    assert truths == []
    assert near > 2.5 * water
    assert near > 1.8 * far


def test_speckle_is_rayleigh_and_new_in_every_frame():
    sonar = acoustics.sonar_of(FULL)
    first, second = (acoustics.speckle(sonar, FULL.random("frame", number)) for number in (0, 1))
    assert np.sqrt(first).std() / np.sqrt(first).mean() == pytest.approx(0.523, abs=0.01)
    assert np.corrcoef(first[:, 1:].ravel(), first[:, :-1].ravel())[0, 1] > 0.7
    spectra = np.fft.rfft2([first - 1, second - 1])
    correlation = np.fft.irfft2(spectra[0] * spectra[1].conj()) / first.size
    assert np.abs(np.roll(correlation, (30, 30), (0, 1))[:61, :61]).max() < 0.03


def test_contrast_dims_the_echoes_and_leaves_the_truth():
    (bright, truths), (faint, same) = (
        render_frame(replace(SMALL, contrast=contrast), 7) for contrast in (0.4, 0.2)
    )
    cells = spans.cells(np.concatenate([truth.spans for truth in truths]))
    assert [truth.spans.tolist() for truth in truths] == [truth.spans.tolist() for truth in same]
    assert 0.5 < faint.samples[cells].mean() / bright.samples[cells].mean() < 0.65


@pytest.mark.parametrize("scene", ["harbour", "river"])
@pytest.mark.parametrize(
    "settings",
    [
        {"bins": 16, "beams": 16, "fov": 180, "max_range": 200, "density": 10},
        {"bins": 2000, "beams": 48, "fov": 28, "max_range": 20, "density": 3},
        {"bins": 16, "beams": 512, "fov": 5, "max_range": 5, "contrast": 10},
    ],
)
def test_extreme_settings_give_cells_inside_the_frame(scene, settings):
    mission = Mission(500, scene=scene, **settings)
    for number in range(0, 500, 50):
        frame, truths = render_frame(mission, number)
        assert frame.samples.shape == (mission.bins, mission.beams)
        for truth in truths:
            assert truth.spans.min() >= 0
            assert (truth.spans < (mission.bins, mission.beams, mission.beams + 1)).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("frames", 0), ("frames", 2.5), ("seed", -1), ("scene", "sea"), ("bits", 12)],
        *[("fps", float("nan")), ("fov", 200), ("bins", "9"), ("density", -1), ("max_range", 0)],
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(SettingsError, match=f"{name} is {value!r}: use"):
        Mission(**{"frames": 1, name: value})


@pytest.mark.parametrize("number", [-1, 2000, 0.5])
def test_a_frame_outside_the_mission_is_refused(number):
    with pytest.raises(SettingsError, match="Use 0 to 1,999"):
        render_frame(SMALL, number)
