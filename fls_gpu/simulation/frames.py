"""One frame of a mission, with the truth about what it shows."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from fls_gpu import spans
from fls_gpu.errors import SettingsError
from fls_gpu.frame import Frame
from fls_gpu.simulation import acoustics, world
from fls_gpu.simulation.acoustics import Field
from fls_gpu.simulation.echoes import EDGE, Echo, echoes
from fls_gpu.simulation.mission import START, Mission

_FLOOR = 7.0**2  # power that the receiver adds to every cell
_HIDDEN = 60.0  # an echo that shadows bring below this amplitude is lost in the background

# By class: the share of the echo's power that speckles, the deviation of its log amplitude from
# frame to frame, the share of power that it blocks, and its shadow's length as a share of its
# range. Poles and hulls reach the surface, so their shadows never end and hide other objects.
_OPTICS = {
    world.POLE: (0.4, 0.10, 0.35, np.inf),
    world.HULL: (0.7, 0.06, 0.85, np.inf),
    world.STONE: (0.75, 0.06, 0.9, 0.2),
    world.FISH: (0.45, 0.18, 0.5, 0.04),
    world.SWIMMER: (0.85, 0.12, 0.6, 0.15),
}


@dataclass(frozen=True, eq=False)
class Truth:
    """An object with a visible echo. Places are those of its centre, in metres."""

    object_id: int  # the same in every frame of the mission
    name: str  # one of CLASSES
    spans: spans.Spans  # the visible cells of its echo
    x: float
    y: float
    east: float
    north: float
    moving: bool
    visible: float  # the share that is inside the fan and out of shadow


def _cast_shadow(bed: Field, echo: Echo, opacity: float, length: float) -> Field:
    """Darken the bed under and behind an object; return how much of each beam it covers."""
    cover = np.maximum.accumulate(echo.outline, axis=0)
    passing = 1 - opacity * cover
    bed[echo.bins, echo.beams] *= passing
    end = int(min(echo.bins.stop * (1 + length), len(bed)))
    bed[echo.bins.stop : end, echo.beams] *= passing[-1]
    return np.asarray(cover[-1])


def _truth(echo: Echo, light: Field) -> Truth | None:
    whole = echo.outline > EDGE
    seen = whole & (light > (_HIDDEN / echo.body["strength"]) ** 2)
    count = int(np.count_nonzero(seen))
    if not count:
        return None
    rows, columns, body = echo.bins.start, echo.beams.start, echo.body
    return Truth(
        int(body["id"]),
        world.CLASSES[body["kind"]],
        spans.from_mask(seen) + np.array([rows, columns, columns], np.int16),
        echo.x,
        echo.y,
        float(body["east"]),
        float(body["north"]),
        moving=bool(body["v_east"] or body["v_north"]),
        visible=echo.in_fan * count / int(np.count_nonzero(whole)),
    )


def render_frame(mission: Mission, number: int) -> tuple[Frame, list[Truth]]:
    """Frame `number` and its objects, nearest first. Safe to call in any order, from any thread."""
    if not (isinstance(number, Integral) and 0 <= number < mission.frames):
        raise SettingsError(
            f"The mission has no frame {number!r}. Use 0 to {mission.frames - 1:,}."
        )
    number = int(number)
    seconds, rng = number / mission.fps, mission.random("frame", number)
    sonar = acoustics.sonar_of(mission)
    speckle = acoustics.speckle(sonar, rng)
    power = acoustics.bed_power(mission, sonar, seconds)

    light = np.ones(mission.beams, np.float32)  # what the nearer objects have left of each beam
    truths, returns = [], []
    for echo in echoes(mission, sonar.geometry, seconds):
        rough, flicker, opacity, length = _OPTICS[int(echo.body["kind"])]
        box = echo.bins, echo.beams
        if truth := _truth(echo, light[echo.beams]):
            truths.append(truth)
        gain = float(sonar.range_gain[echo.bins.start]) * rng.lognormal(0, flicker)
        by_beam = np.square(sonar.beam_gain[echo.beams] * gain) * light[echo.beams]
        steady = (1 - rough) * np.square(echo.outline)  # an echo's fringe is all speckle
        grain = steady + (1 - steady) * speckle[box]
        returns.append((box, np.square(echo.amplitude) * by_beam * grain))
        cover = _cast_shadow(power, echo, opacity * min(mission.contrast, 1), length)
        if length == np.inf:
            light[echo.beams] *= 1 - opacity * cover

    power += sonar.noise
    power *= speckle
    for box, echo_power in returns:
        power[box] += echo_power
    power += _FLOOR
    amplitude = np.sqrt(power.clip(0, 255.0**2, out=power), out=power)
    if mission.bits == 16:
        amplitude *= 257
    samples = amplitude.astype(np.uint8 if mission.bits == 8 else np.uint16)
    time = START + round(number * 1e9 / mission.fps)
    return Frame(samples, sonar.geometry, number, "linear", time, "simulated"), truths
