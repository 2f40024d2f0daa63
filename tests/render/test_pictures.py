import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from fls_gpu import spans
from fls_gpu.errors import SettingsError
from fls_gpu.geometry import Geometry
from fls_gpu.render import Outline, class_colour, draw_frame, draw_pattern, frame_fan, thumbnail
from fls_gpu.render.graticule import round_marks
from fls_gpu.render.lettering import lettering

WIDE = Geometry.uniform(448, 450, 130, 0, 50)
NARROW = Geometry.uniform(2000, 48, 28, 3.33, 23.6)


def disc(grid, x, y, radius):
    xs, ys = grid.to_xy(np.arange(grid.bins)[:, None] + 0.5, np.arange(grid.beams) + 0.5)
    mask = np.hypot(xs - x, ys - y) < radius
    return np.where(mask, 255, 20).astype(np.uint8), spans.from_mask(mask)


def where(picture, colour):
    """The centres (column, row) of the pixels of one colour."""
    return (
        np.argwhere((np.asarray(picture) == ImageColor.getrgb(colour)).all(axis=2))[:, ::-1] + 0.5
    )


def test_an_outline_rings_its_cells_in_the_class_colour_with_a_legend():
    samples, cells = disc(WIDE, 15, 25, 3)
    picture, fan = (
        draw_frame(samples, WIDE, [Outline(cells, "hull")], size=700),
        frame_fan(WIDE, 700),
    )
    coloured = where(picture, class_colour("hull"))
    in_legend = coloured[:, 1] > fan.apex[1]
    offsets = (coloured[~in_legend] - fan.to_pixels(*WIDE.from_xy(15, 25))) @ [1, 1j]
    np.testing.assert_allclose(np.abs(offsets), 3 * fan.scale + 1.5, atol=1.2)
    assert np.histogram(np.angle(offsets), 24)[0].all()
    assert in_legend.sum() > 50


@pytest.mark.parametrize(
    "grid", [WIDE, NARROW, Geometry.uniform(1, 1, 1), Geometry.uniform(9, 9, 180)]
)
@pytest.mark.parametrize("size", [240, 801])
def test_the_size_suits_video_whatever_is_drawn(grid, size):
    samples = np.zeros((grid.bins, grid.beams), np.uint16)
    corners = [(0, 0, 1), (grid.bins - 1, grid.beams - 1, grid.beams), (0, 0, grid.beams)]
    outlines = [
        Outline(np.array([corners[k % 3]], np.int16), f"é\n{k}" * k, "Ω" * 500) for k in range(30)
    ]
    outlines.append(Outline(np.zeros((0, 3), np.int16)))
    bare, busy = (
        draw_frame(samples, grid, size=size),
        draw_frame(samples, grid, outlines, "W" * 999, size),
    )
    assert (bare.size, bare.mode) == (busy.size, "RGB")
    assert max(bare.size) == size // 2 * 2
    assert min(bare.size) % 2 == 0
    assert bare != busy
    assert draw_frame(samples, grid, size=size) == bare  # the caches were left clean


def test_a_cell_smaller_than_a_pixel_is_outlined():
    cell = np.array([[900, 20, 21]], np.int16)
    picture = draw_frame(np.zeros((2000, 48), np.uint8), NARROW, [Outline(cell, "fish")], size=300)
    centre = frame_fan(NARROW, 300).to_pixels(900.5, 20.5)
    assert (np.hypot(*(where(picture, class_colour("fish")) - centre).T) < 5).sum() >= 8


def test_marks_are_round_and_long_text_is_cut():
    assert round_marks(3.33, 23.6, 2.9, (1, 2, 5)) == [5, 10, 15, 20]
    assert round_marks(0.05, 0.3, 0.07, (1, 2, 5)) == pytest.approx([0.1, 0.2, 0.3])
    assert 80 < lettering("word " * 99, 12, "white", 100).width <= 100


@pytest.mark.parametrize(("grid", "x", "y"), [(WIDE, -30, 25), (WIDE, 2, 9), (NARROW, 1, 15)])
def test_a_disc_is_round_and_centred_in_its_thumbnail_anywhere_in_the_fan(grid, x, y):
    samples, cells = disc(grid, x, y, 1.5)
    picture = thumbnail(samples, grid, cells, colour="red")
    assert picture.size == (96, 96)
    np.testing.assert_allclose(np.hypot(*(where(picture, "red") - 48).T), 27.5, atol=3)
    assert (picture.getpixel((48, 48)), picture.getpixel((48, 4))[0] < 60) == ((255,) * 3, True)


def test_a_thumbnail_has_right_on_the_right_and_ahead_on_top():
    samples, cells = disc(WIDE, 0, 20, 2)
    samples = np.maximum(samples // 4, disc(WIDE, 2.5, 22.5, 0.5)[0])
    column, row = where(thumbnail(samples, WIDE, cells), "white").mean(axis=0)
    assert (column, row) == pytest.approx((48 + 32.5, 48 - 32.5), abs=2)


def test_a_thumbnail_shows_no_samples_beyond_the_fan():
    samples = np.full((448, 450), 255, np.uint8)
    picture = thumbnail(samples, WIDE, np.array([[447, 225, 226]], np.int16))
    assert picture.getpixel((48, 70)) == (255, 255, 255)
    assert max(picture.getpixel((48, 20))) < 40
    with pytest.raises(SettingsError, match="at least one cell"):
        thumbnail(samples, WIDE, np.zeros((0, 3), np.int16))


@pytest.mark.parametrize(("grid", "size"), [(WIDE, 1400), (NARROW, 1100)])
def test_a_faint_pattern_is_stretched_and_charted(grid, size):
    mean = np.tile(np.linspace(0.5, 2, grid.beams), (grid.bins, 1))
    mean[-5:] = np.nan
    picture = draw_pattern(mean, grid)
    column, row = frame_fan(grid, size).to_pixels(
        grid.bins * 0.53, np.array([0.1, 0.9]) * grid.beams
    )
    left, right = np.asarray(picture)[row.astype(int), column.astype(int), 0].tolist()
    assert (left, right) == pytest.approx((116, 241), abs=6)
    assert len(where(picture, "#56b4e9")) > 300


def test_a_real_frame_is_neither_black_nor_washed_out(data):
    samples = np.asarray(Image.open(min((data / "didson-polar/targets").iterdir())).convert("L"))
    grid = Geometry.uniform(512, 96, 28.8, 2.25, 11.25)
    grey = np.asarray(draw_frame(samples, grid, size=600))[frame_fan(grid, 600).inside, 0]
    assert np.median(grey) < 40 < 70 < np.percentile(grey, 99.5)


def test_importing_loads_no_heavy_library():
    code = "import sys, fls_gpu.render, fls_gpu.simulation; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "numba", "pandas", "pyproj"} & set(loaded)
