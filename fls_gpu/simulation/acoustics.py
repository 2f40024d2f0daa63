"""What the sonar hears with no object in view, as power on the square of the 8-bit scale."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fls_gpu.geometry import Geometry
from fls_gpu.simulation import world
from fls_gpu.simulation.mission import Mission

Field = NDArray[np.float32]

_SPARE = 1 << 21  # places at which a frame's window into the speckle bank can start
_PATCH = (224, 112)  # the harbour's bed is computed on at most this many bins and beams
_WAVES = 7


@dataclass(frozen=True, eq=False)
class Sonar:
    """All that stays the same through a mission. Its arrays are shared: never write to them."""

    geometry: Geometry
    beam_gain: Field  # amplitude, by beam
    range_gain: Field  # amplitude, by bin: the loss that time-varying gain leaves
    bed: Field  # mean power of the seabed [bin, beam]
    noise: Field  # mean power of the receiver's noise, by beam
    bank: Field  # squares of a Gaussian field blurred by the point spread, row after row


def _bank(mission: Mission) -> Field:
    from scipy.ndimage import gaussian_filter1d

    rows = mission.bins + _SPARE // mission.beams + 1
    field = mission.random("speckle").standard_normal((rows, mission.beams), np.float32)
    field = gaussian_filter1d(field, 0.8, axis=0, truncate=3)
    # Blurred as one long row, so that a window may start anywhere without showing a seam.
    field = gaussian_filter1d(field.ravel(), max(0.5, mission.beams / 450), truncate=3) ** 2
    return np.asarray(field / (2 * field.mean(dtype=np.float64)), np.float32)


def speckle(sonar: Sonar, rng: np.random.Generator) -> Field:
    """Power with mean 1 whose root is Rayleigh: two windows are the two phases of the echo."""
    shape = sonar.geometry.bins, sonar.geometry.beams
    first, second = (
        sonar.bank[start : start + shape[0] * shape[1]] for start in rng.integers(0, _SPARE, 2)
    )
    return (first + second).reshape(shape)


@lru_cache(maxsize=4)
def sonar_of(mission: Mission) -> Sonar:
    """The sonar's uneven insonification, drawn from the mission's seed."""
    rng = mission.random("sonar")
    across = (np.arange(mission.beams) + 0.5) / mission.beams
    out = (np.arange(mission.bins) + 0.5) / mission.bins

    # Broad lobes from the staves of the array, weak seams between them, and a comb of ripples.
    lobes = np.cos(2 * np.pi * (rng.uniform(3, 4) * across + rng.random()))
    seams = np.exp(-(((across[:, None] - rng.uniform(0.1, 0.9, 4)) / 0.006) ** 2)).max(axis=1)
    comb = np.exp(-(((across - rng.uniform(0.2, 0.8)) / 0.07) ** 2)) * np.sin(across * 420)
    beam_gain = (1 + 0.13 * lobes) * (1 - 0.25 * (2 * across - 1) ** 2) * (1 - 0.2 * seams)
    range_gain = 1.1 - 0.35 * out

    first_return = 0.08 + 0.04 * (2 * across - 1) ** 2
    beyond = out[:, None] - first_return
    grazing = (0.5 + 0.5 * np.tanh(beyond / 0.012)) * (30 + 36 * np.exp(-np.abs(beyond) / 0.28))
    bed = (grazing * range_gain[:, None] * beam_gain**2 * (1 + 0.25 * comb)) ** 2
    noise = (14 * (1 + 0.2 * lobes + 0.3 * comb)) ** 2
    fields = (np.asarray(field, np.float32) for field in (beam_gain, range_gain, bed, noise))
    sonar = Sonar(mission.geometry, *fields, bank=_bank(mission))  # type: ignore[misc]
    if mission.scene == "river":
        # A still bed under a still sonar keeps part of its speckle from ping to ping.
        sonar.bed[:] *= _patches(mission, 0.0) * (0.5 + 0.5 * speckle(sonar, rng))
    return sonar


def _patches(mission: Mission, seconds: float) -> Field:
    """Harder and softer ground, fixed in the world, as a factor on power `[bin, beam]`."""
    rng = mission.random("bed")
    wave = 2 * np.pi / np.geomspace(2.5, 30, _WAVES)
    direction, phase = rng.uniform(0, 2 * np.pi, (2, _WAVES))
    east, north, heading = world.pose(mission, seconds)
    phase = (phase + wave * (east * np.sin(direction) + north * np.cos(direction))) % (2 * np.pi)

    rows, columns = min(mission.bins, _PATCH[0]), min(mission.beams, _PATCH[1])
    coarse = Geometry.uniform(rows, columns, mission.fov, 0, mission.max_range)
    slope = wave[:, None] * np.cos(np.radians(coarse.bearings) + heading - direction[:, None])
    angles = coarse.ranges.astype(np.float32)[:, None] * slope.astype(np.float32)[:, None]
    angles += phase.astype(np.float32)[:, None, None]
    factor = np.exp(np.sin(angles).sum(axis=0) * np.float32(0.2))
    factor = factor.take(np.arange(mission.beams) * columns // mission.beams, axis=1)
    return np.asarray(factor.take(np.arange(mission.bins) * rows // mission.bins, axis=0))


def bed_power(mission: Mission, sonar: Sonar, seconds: float) -> Field:
    """The seabed's mean power at one time, in a new array."""
    if mission.scene == "harbour":
        power = _patches(mission, seconds)
        power *= sonar.bed
        return power
    slow, slower = 2 * np.pi * (seconds / np.array([170, 410]) + mission.random("bed", 1).random(2))
    drift = 1 + 0.1 * np.sin(slow + np.linspace(0, 3, mission.bins)) + 0.1 * np.sin(slower)
    return sonar.bed * np.asarray(drift[:, None] ** 2, np.float32)
