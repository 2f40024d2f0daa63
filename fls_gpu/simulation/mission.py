"""The settings that fix every frame of a simulated mission."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np

from fls_gpu.errors import SettingsError
from fls_gpu.geometry import Geometry, check_shape

START = 1_714_557_600 * 10**9  # 2024-05-01 10:00 UTC, in nanoseconds since 1970

# Each random quantity has a stream of its own, so that none depends on the order of calls.
Stream = Literal["lane", "tile", "stones", "sonar", "speckle", "bed", "frame"]

_LIMITS = {
    "frames": (Integral, 1, 10_000_000),
    "seed": (Integral, 0, 2**32 - 1),
    "bins": (Integral, 16, 32_000),
    "beams": (Integral, 16, 8_192),
    "fps": (Real, 0.01, 100),
    "fov": (Real, 5, 180),
    "max_range": (Real, 5, 200),
    "contrast": (Real, 0, 10),
    "density": (Real, 0, 10),
}


@dataclass(frozen=True)
class Mission:
    """A simulated recording. `contrast` scales the objects' echoes, `density` their number."""

    frames: int
    seed: int = 0
    scene: str = "harbour"
    bins: int = 896
    beams: int = 900
    bits: int = 8
    fps: float = 5.0
    fov: float = 130.0
    max_range: float = 50.0
    contrast: float = 1.0
    density: float = 1.0

    def __post_init__(self) -> None:
        faults = []
        for name, (kind, low, high) in _LIMITS.items():
            value = getattr(self, name)
            if not (isinstance(value, kind) and low <= float(value) <= high):
                noun = "a whole number" if kind is Integral else "a number"
                faults.append(f"{name} is {value!r}: use {noun} from {low:,} to {high:,}.")
        if self.scene not in ("harbour", "river"):
            faults.append(f"scene is {self.scene!r}: use harbour or river.")
        if self.bits not in (8, 16):
            faults.append(f"bits is {self.bits!r}: use 8 or 16.")
        if faults:
            raise SettingsError("The mission cannot be simulated. " + " ".join(faults))
        check_shape(self.bins, self.beams)

    @property
    def geometry(self) -> Geometry:
        return Geometry.uniform(self.bins, self.beams, self.fov, 0, self.max_range)

    def random(self, stream: Stream, index: int = 0) -> np.random.Generator:
        """A generator that depends only on the seed, the stream and the index."""
        return np.random.default_rng([self.seed, index, *stream.encode()])
