import numpy as np
import pytest
from pyproj import Geod

from fls_gpu.simulation import Mission, navigation, poles, render_frame


@pytest.mark.parametrize("seed", range(3))
def test_navigation_covers_the_mission_and_crosses_north(seed):
    mission = Mission(30, seed, bins=32, beams=32)
    log = navigation(mission)
    times = log["time"].to_numpy().astype(np.int64)
    assert list(log) == ["time", "latitude", "longitude", "heading"]
    assert times[0] < render_frame(mission, 0)[0].time
    assert times[-1] > render_frame(mission, 29)[0].time
    assert log["heading"].between(0, 360, inclusive="left").all()
    assert log["heading"].diff().abs().max() > 350


@pytest.mark.parametrize("number", [37, 117_999])
def test_navigation_puts_a_sighted_pole_at_its_true_place(number):
    mission = Mission(number + 1, bins=128, beams=96)
    log, landmarks = navigation(mission), poles(mission).set_index("object_id")
    frame, truths = render_frame(mission, number)
    log["heading"] = np.unwrap(log["heading"], period=360)
    times = log.pop("time").to_numpy().astype(np.int64) - frame.time
    latitude, longitude, heading = (np.interp(0, times, log[name]) for name in log)
    sighted = [truth for truth in truths if truth.name == "pole" and truth.visible > 0.8]
    assert len(sighted) > 3
    earth = Geod(ellps="WGS84")
    for pole in sighted:
        bearing = heading + np.degrees(np.arctan2(pole.x, pole.y))
        place = earth.fwd(longitude, latitude, bearing, np.hypot(pole.x, pole.y))[:2]
        true = landmarks.loc[pole.object_id]
        assert earth.inv(*place, true["longitude"], true["latitude"])[2] < 0.01


def test_only_poles_that_come_into_view_are_listed():
    mission = Mission(60, bins=256, beams=256, fps=1)
    truths = [truth for number in range(60) for truth in render_frame(mission, number)[1]]
    assert set(poles(mission)["object_id"]) <= {t.object_id for t in truths if t.name == "pole"}


def test_a_river_has_a_fixed_sonar_and_no_poles():
    mission = Mission(50, scene="river")
    assert len(navigation(mission).drop(columns="time").drop_duplicates()) == 1
    assert poles(mission).empty
