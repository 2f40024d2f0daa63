import numpy as np
import pytest

from fls_gpu.errors import SettingsError
from fls_gpu.geometry import Geometry
from fls_gpu.render import Fan

GRIDS = {
    "wide": Geometry.uniform(896, 900, 130, 0, 50),
    "narrow": Geometry.uniform(2000, 48, 28, 3.33, 23.6),
    "uneven": Geometry.from_bearings(
        200, 1, 0.1, np.degrees(np.arcsin(np.linspace(-0.8, 0.5, 64)))
    ),
    "half circle": Geometry.uniform(100, 200, 180),
}


def test_a_quarter_circle_has_the_worked_size_and_places():
    fan = Fan.of(Geometry(10, 0, 1, np.linspace(0, 90, 10)), 200)
    assert (fan.width, fan.height, fan.scale) == (200, 200, 20)
    np.testing.assert_allclose(fan.to_pixels([0, 10, 5], [0, 0, 9]), [[0, 0, 100], [200, 0, 200]])
    assert fan.inside.mean() == pytest.approx(np.pi / 4, abs=0.002)


@pytest.mark.parametrize("name", GRIDS)
def test_positions_survive_the_trip_to_pixels_and_back(name):
    grid = GRIDS[name]
    fan = Fan.of(grid, 301)
    positions = np.random.default_rng(0).uniform(0.01, (grid.bins, grid.beams), (200, 2)).T
    column, row = fan.to_pixels(*positions)
    assert ((column >= 0) & (column <= fan.width) & (row >= 0) & (row <= fan.height)).all()
    np.testing.assert_allclose(fan.from_pixels(column, row), positions, atol=1e-6)


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("size", [120, 700])
def test_a_single_bright_cell_shows_in_its_place_at_any_size(name, size):
    grid = GRIDS[name]
    fan = Fan.of(grid, size)
    bins, beams = np.random.default_rng(1).integers(0, (grid.bins, grid.beams), (40, 2)).T
    samples = np.zeros((grid.bins, grid.beams), np.uint8)
    samples[bins, beams] = 255
    column, row = fan.to_pixels(bins + 0.5, beams + 0.5)
    view = fan.view(samples)
    assert (view[row.astype(int), column.astype(int)] == 255).all()
    assert (view > 0).mean() < 0.05


def test_an_even_frame_fills_the_fan_with_no_holes():
    fan = Fan.of(GRIDS["narrow"], 500)
    view = fan.view(np.full((2000, 48), 255, np.uint8))
    assert (view[fan.inside] == 255).all()
    assert (view[~fan.inside] > 0).mean() < 0.02


def test_equal_grids_share_their_maps():
    first, second, other = (Fan.of(Geometry.uniform(9, 9, fov), 64) for fov in (30, 30, 31))
    assert first is second
    assert first is not other


def test_wrong_sizes_are_refused():
    with pytest.raises(SettingsError, match="Use 16 to 8,000"):
        Fan.of(GRIDS["wide"], 100_000)
    with pytest.raises(SettingsError, match="896 bins x 900 beams"):
        Fan.of(GRIDS["wide"], 64).view(np.zeros((900, 896), np.uint8))
