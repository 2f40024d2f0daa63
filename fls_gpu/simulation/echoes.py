"""The shape of each object's echo, computed only in its box of cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sin

import numpy as np

from fls_gpu.geometry import Floats, Geometry
from fls_gpu.simulation import world
from fls_gpu.simulation.acoustics import Field
from fls_gpu.simulation.mission import Mission

EDGE = 0.3  # an echo's cells are those where its outline is above this share of the full height
_SKIRT = 1.3  # the squared radius at which an outline has fallen to 0; the object's rim is at 1
_RING = 1.25 * np.exp(2j * np.pi * np.arange(32) / 32)  # encloses every outline
_DISC = np.sqrt((np.arange(64) + 0.5) / 64) * np.exp(2.39996j * np.arange(64))  # evenly covered


@dataclass(frozen=True, eq=False)
class Echo:
    """One object as the sonar sees it, before shadows, gain and speckle."""

    body: np.void
    x: float
    y: float
    bins: slice
    beams: slice
    outline: Field  # 1 inside the object, falling to 0 around it
    amplitude: Field
    in_fan: float  # the share of the object inside the fan


def _ellipses(bodies: world.Bodies, x: Floats, y: Floats, angle: Floats, grid: Geometry) -> Floats:
    """For each body, the matrix that takes the unit disc to its ellipse, widened by the beam."""
    bearing = np.arctan2(x, y)
    beam_radius = np.hypot(x, y) * np.radians(grid.fov) * max(1 / 170, 1.5 / grid.beams)

    def spread(direction: Floats, along: Floats | float, across: Floats) -> Floats:
        sin_, cos = np.sin(direction), np.cos(direction)
        axes = np.array([[along * sin_, across * cos], [along * cos, -across * sin_]])
        return np.asarray(np.einsum("ikn,jkn->nij", axes, axes))

    covariance = spread(angle, bodies["length"] / 2, bodies["width"] / 2)
    covariance += spread(bearing, 2 * grid.range_step, beam_radius)
    # Factorised in the body's own frame, so that the disc's first axis stays on its keel.
    turn = np.array([[np.sin(angle), np.cos(angle)], [np.cos(angle), -np.sin(angle)]]).T
    return np.asarray(turn @ np.linalg.cholesky(turn @ covariance @ turn))


def _shape(body: np.void, ahead: Field, aside: Field, seconds: float) -> tuple[Field, Field]:
    """Outline and relative amplitude, from places in the body's unit disc. Overwrites `aside`."""
    kind, phase = int(body["kind"]), float(body["phase"])
    if kind == world.HULL:
        aside *= 1 + 0.6 * np.maximum(ahead, 0)  # a pointed bow
        radius = np.square(ahead * ahead) + aside * aside  # and a blunt stern
        outline = np.clip((_SKIRT - radius) * 1.8, 0, 1)
        ribs = np.sin(ahead * (9 + phase) + phase)
        return outline, outline * (0.75 + 0.3 * radius + 0.14 * ribs)
    if kind == world.STONE:
        lumps = np.sin(3.1 * ahead + phase) * np.sin(3.7 * aside + 5 * phase)
        outline = np.clip(
            (_SKIRT - (ahead * ahead + aside * aside) * (1.3 + 0.4 * lumps)) * 2, 0, 1
        )
        return outline, outline * (1 - 0.3 * lumps)
    if kind == world.SWIMMER:
        # The body is at the front; the wake's puffs of bubbles drift back from it and fade.
        aside *= 1.3 + 0.3 * np.clip(ahead, -1, 1)
        outline = np.clip((_SKIRT - ahead * ahead - aside * aside) * 1.6, 0, 1)
        puffs = np.sin(9 * ahead + (2 * seconds + phase) % (2 * np.pi))
        return outline, outline * (0.85 + 0.3 * ahead + 0.15 * puffs)
    outline = np.clip((_SKIRT - ahead * ahead - aside * aside), 0, 1)
    return outline, outline


def echoes(mission: Mission, grid: Geometry, seconds: float) -> Iterator[Echo]:
    """The objects that reach into the fan, nearest first."""
    bodies, pose = world.bodies_at(mission, seconds), world.pose(mission, seconds)
    x, y = world.to_sonar(bodies["east"], bodies["north"], pose)
    range_ = np.hypot(x, y)
    near = np.flatnonzero(range_ < grid.max_range + bodies["length"] + 4 * grid.range_step)
    near = near[np.argsort(range_[near], kind="stable")]
    bodies, x, y = bodies[near], x[near], y[near]
    angle, bearing = bodies["angle"] - pose[2], np.arctan2(x, y)
    ellipses = _ellipses(bodies, x, y, angle, grid)
    centres = np.stack([x, y], axis=1)[:, :, None]

    disc = centres + ellipses @ np.array([_DISC.real, _DISC.imag])
    in_fan = world.in_fan(mission, disc[:, 0], disc[:, 1]).mean(axis=1)
    ring = centres + ellipses @ np.array([_RING.real, _RING.imag]) * 1.06
    ranges = np.hypot(ring[:, 0], ring[:, 1]) / grid.range_step
    turns = (np.arctan2(ring[:, 0], ring[:, 1]) - bearing[:, None] + np.pi) % (2 * np.pi) - np.pi
    beams = (np.degrees(bearing[:, None] + turns) / grid.fov + 0.5) * grid.beams
    boxes = np.stack([ranges.min(1), ranges.max(1) + 1, beams.min(1), beams.max(1) + 1], axis=1)
    boxes = boxes.clip(0, (grid.bins, grid.bins, grid.beams, grid.beams)).astype(int)

    # A cell at range r on a beam lies at r * slope - shift in the body's unit disc.
    inverse, bearings = np.linalg.inv(ellipses), np.radians(grid.bearings)
    shifts = (inverse @ centres)[..., None].astype(np.float32)
    directions = np.array([np.sin(bearings), np.cos(bearings)])
    bin_ranges = grid.ranges.astype(np.float32)[:, None]
    clear = np.hypot(shifts[:, 0], shifts[:, 1]).ravel() > 1.4  # the sonar is not inside it
    for k in np.flatnonzero(clear & (in_fan > 0)):
        rows, columns = slice(*boxes[k, :2].tolist()), slice(*boxes[k, 2:].tolist())
        slopes = (inverse[k] @ directions[:, columns]).astype(np.float32)
        ahead, aside = bin_ranges[rows] * slopes[:, None] - shifts[k]
        body = bodies[k]
        outline, amplitude = _shape(body, ahead, aside, seconds)
        strength = float(body["strength"]) * mission.contrast
        if body["kind"] in (world.HULL, world.FISH):  # brightest when seen from the side
            strength *= 0.8 + 0.3 * sin(angle[k] - bearing[k]) ** 2
        yield Echo(
            body, float(x[k]), float(y[k]), rows, columns, outline, amplitude * strength,
            float(in_fan[k]),
        )  # fmt: skip
