"""The bearings of the beams of sonars that do not space them evenly."""

import tomllib
from functools import lru_cache
from importlib.resources import files

import numpy as np

from fls_gpu.geometry import Floats

# The DIDSON's beam number, from the left, as a cubic in the bearing in degrees.
_DIDSON = {
    48: np.array([0.0015, -0.0036, 1.3351, 24.0976]),
    96: np.array([0.0030, -0.0055, 2.6829, 48.04]) * 1.012,
}


@lru_cache(64)
def lens_bearings(lens: str, beams: int, fov: float = 0) -> Floats | None:
    """Beam centres in degrees from left to right, or None if the lens has no such mode."""
    if lens == "sine":  # a straight array steers its beams evenly in the sine of the bearing
        limit = np.sin(np.radians(fov / 2))
        steered: Floats = np.degrees(np.arcsin(np.linspace(-limit, limit, beams)))
        return steered if beams > 1 and fov < 170 else None
    if lens == "didson":
        if beams not in _DIDSON:
            return None
        bearings = np.linspace(-16, 16, 3201)
        centres: Floats = np.interp(
            np.arange(beams), np.polyval(_DIDSON[beams], bearings), bearings
        )
        return centres
    tables = tomllib.loads((files("fls_gpu.configs") / "aris-beams.toml").read_text("utf-8"))
    table = tables[lens].get(str(beams))
    if table is None:
        return None
    if len(table) < beams:
        table = [-bearing for bearing in reversed(table)] + table
    return -np.array(table[::-1], np.float64)  # the tables begin with the rightmost beam
