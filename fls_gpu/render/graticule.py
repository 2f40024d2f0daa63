"""The range rings and bearing ticks that are laid over a fan."""

from functools import lru_cache
from math import ceil, floor, log10

import numpy as np
from PIL import Image, ImageDraw

from fls_gpu.geometry import Floats
from fls_gpu.render.colours import FAINT_INK, PAPER
from fls_gpu.render.fan import Fan
from fls_gpu.render.lettering import lettering

_FINE = 2  # lines are drawn this much larger, then shrunk, to smooth them
_LINE = (150, 190, 230)


def round_marks(
    low: float, high: float, least_step: float, steps: tuple[float, ...]
) -> list[float]:
    """Round values from `low` to `high`, at least `least_step` apart."""
    decade = 10.0 ** floor(log10(least_step))
    step = next(decade * s for s in (*steps, 10) if decade * s >= least_step)
    return [k * step for k in range(ceil(low / step - 1e-6), floor(high / step + 1e-6) + 1)]


@lru_cache(maxsize=4)
def graticule(fan: Fan, text_size: int) -> Image.Image:
    """A picture that is clear inside the fan but for its rings, and opaque around it."""
    grid = fan.geometry
    first, last = grid.bearing_edges[[0, -1]].tolist()
    near, far = grid.range_start * fan.scale, grid.max_range * fan.scale

    def place(radius: Floats | float, bearing: Floats | float) -> Floats:
        angle = np.radians(bearing)
        column, row = fan.apex[0] + radius * np.sin(angle), fan.apex[1] - radius * np.cos(angle)
        return np.stack([column, row], axis=-1)

    layer = Image.new("RGBA", (fan.width * _FINE, fan.height * _FINE), PAPER)
    pen = ImageDraw.Draw(layer)

    def line(points: Floats, alpha: int) -> None:
        pen.line((points * _FINE).ravel().tolist(), (*_LINE, alpha), _FINE)

    sweep = np.linspace(first, last, 181)
    rim = np.concatenate([place(far, sweep), place(near, sweep[::-1]), place(far, sweep[:1])])
    pen.polygon((rim * _FINE).ravel().tolist(), (0, 0, 0, 0))
    least = max((far - near) / 7, 4 * text_size) / fan.scale
    ranges = [r for r in round_marks(grid.range_start, grid.max_range, least, (1, 2, 5)) if r > 0]
    for range_ in ranges:
        line(place(range_ * fan.scale, sweep), 105)
    least = max(grid.fov / 10, np.degrees(4 * text_size / far))
    bearings = round_marks(first, last, least, (1, 1.5, 2, 3, 5) if least > 10 else (1, 2, 5))
    for bearing in bearings:
        line(place(np.array([far, far + text_size * 0.45]), bearing), 255)
    pen.line((rim * _FINE).ravel().tolist(), "#4a5868", _FINE)
    layer = layer.reduce(_FINE)

    def label(words: str, at: Floats, away: float) -> None:
        """Write beside a point, in the direction of the bearing `away`."""
        text = lettering(words, text_size, FAINT_INK, fan.width)
        direction = np.array([np.sin(np.radians(away)), -np.cos(np.radians(away))])
        half = np.array(text.size) / 2
        left, top = at + direction * (np.abs(direction) @ half + 3) - half
        layer.alpha_composite(text, (round(left), round(top)))

    for range_ in ranges:
        for edge, away in ((first, first - 90), (last, last + 90)):
            label(f"{range_:g} {grid.unit}", place(range_ * fan.scale, edge), away)
    for bearing in bearings:
        label(f"{bearing:g}°", place(far + text_size * 0.45, bearing), bearing)
    return layer
