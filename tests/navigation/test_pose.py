import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from fls_gpu.navigation import Mounting, poses


def at(*seconds):
    return pd.to_datetime(seconds, unit="s", origin="2024-03-15").to_numpy()


def log(seconds, latitude=60.0, longitude=5.0, heading=0.0):
    return pd.DataFrame(
        {"time": at(*seconds), "latitude": latitude, "longitude": longitude, "heading": heading}
    )


def test_headings_turn_through_north():
    found = poses(log([0, 4], heading=[350, 10]), at(1, 3))
    assert found.heading == pytest.approx([355, 5])


def test_the_antimeridian_is_crossed_the_short_way():
    found = poses(log([0, 4], 0.0, [179.9999, -179.9999]), at(1, 3))
    assert found.east == pytest.approx([-5.566, 5.566], abs=1e-3)
    assert found.to_lat_lon(0, 0)[1] == pytest.approx([179.99995, -179.99995], abs=1e-9)


def test_no_position_outside_the_log_or_in_a_dropout():
    found = poses(log([0, 1, 2, 3, 60, 61]), at(-1, 0, 3, 30, 60, 61, 62, np.nan))
    known = [False, True, True, False, True, True, False, False]
    for values in (found.east, found.north, found.heading, *found.to_lat_lon(1, 1)):
        assert (~np.isnan(values)).tolist() == known


def test_fixes_and_headings_may_have_their_own_times():
    found = poses(log([0, 1, 3, 4], [60, None, None, 60], 5.0, [None, 10, 30, None]), at(0.5, 2))
    assert found.heading == pytest.approx([np.nan, 20], nan_ok=True)


def test_mounting_moves_turns_and_delays_the_sonar():
    mounting = Mounting(forward=2, starboard=1, yaw=90, clock_offset=10)
    found = poses(log([10, 11], heading=90.0), at(0), mounting)
    assert np.allclose([found.east, found.north, found.heading], [[2], [-1], [180]])
    assert np.allclose(found[[0, 0]].to_east_north([0, 3], [5, 0]), [[2, -1], [-6, -1]])


def test_a_target_far_from_the_maps_origin_lies_on_its_true_bearing():
    found = poses(log([0, 1, 2], 70.0, [4.0, 5.0, 6.0], 30.0), at(2))
    longitude, latitude, _ = Geod(ellps="WGS84").fwd(6, 70, 30 + 45, 50 * np.sqrt(2))
    assert np.allclose(found.to_lat_lon(50, 50), [[latitude], [longitude]], rtol=0, atol=1e-7)
