"""What the user tells the readers about a recording, completed from a sonar preset."""

import math
import tomllib
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from importlib.resources import files
from numbers import Integral, Real
from typing import Any, Literal

from fls_gpu.errors import SettingsError
from fls_gpu.geometry import MAX_BEAMS, MAX_BINS, check_shape
from fls_gpu.schema import Scale

_LIMITS: dict[str, tuple[float, float]] = {
    "fov": (0.01, 360),
    "min_range": (0, 1e5),
    "max_range": (1e-3, 1e5),
    "fps": (1e-5, 1e5),
    "clock_offset": (-4e9, 4e9),
    "bins": (1, MAX_BINS),
    "beams": (1, MAX_BEAMS),
}


def sonar_presets() -> list[str]:
    """The names that `ReadOptions.sonar` takes."""
    names = (file.name for file in files("fls_gpu.configs").iterdir())
    return sorted(n[6:-5] for n in names if n.startswith("sonar-") and n.endswith(".toml"))


@lru_cache
def _preset(name: str) -> dict[str, Any]:
    return tomllib.loads((files("fls_gpu.configs") / f"sonar-{name}.toml").read_text("utf-8"))


@dataclass(frozen=True)
class ReadOptions:
    """How to read sources. Geometry that a recording states itself is never overridden."""

    sonar: str | None = None
    layout: Literal["polar", "fan"] | None = None
    fov: float | None = None  # degrees
    min_range: float | None = None  # metres
    max_range: float | None = None
    scale: Scale | None = None
    bins: int | None = None  # of the grid that fans are resampled to
    beams: int | None = None
    fps: float | None = None
    clock_offset: float = 0.0  # seconds, added to every time
    topic: str | None = None
    variable: str | None = None
    flip_bins: bool = False
    flip_beams: bool = False
    transpose: bool = False
    upside_down: bool = False

    def __post_init__(self) -> None:
        if self.sonar is not None:
            object.__setattr__(self, "sonar", str(self.sonar).strip().lower())
        object.__setattr__(self, "clock_offset", self.clock_offset or 0.0)
        choices = {"layout": ["polar", "fan"], "scale": ["linear", "log", "unknown"]}
        if self.sonar is not None:
            choices["sonar"] = sonar_presets()
        faults = [
            f"--{name} is {value!r}: use one of {', '.join(allowed)}."
            for name, allowed in choices.items()
            if (value := getattr(self, name)) is not None and value not in allowed
        ]
        for name, (low, high) in _LIMITS.items():
            value, whole = getattr(self, name), name in ("bins", "beams")
            if value is None:
                continue
            if isinstance(value, Integral if whole else Real) and low <= float(value) <= high:
                object.__setattr__(self, name, math.floor(value) if whole else float(value))
            else:
                faults.append(
                    f"--{name.replace('_', '-')} is {value!r}: "
                    f"give a {'whole ' * whole}number from {low:g} to {high:g}."
                )
        if faults:
            raise SettingsError(" ".join(faults))
        check_shape(self.bins or 1, self.beams or 1)
        if self.min_range and self.min_range >= (self.max_range or 0):
            raise SettingsError(f"--min-range is {self.min_range:g}: give a greater --max-range.")

    @property
    def mirrored(self) -> bool:
        """Whether left and right are swapped. Turning a sonar over swaps them too."""
        return bool(self.flip_beams) != bool(self.upside_down)


@lru_cache(64)
def with_preset(options: ReadOptions) -> ReadOptions:
    """The options, with whatever was left out taken from their preset."""
    if options.sonar is None:
        return options
    unset = {field.name for field in fields(options) if getattr(options, field.name) is None}
    return replace(options, **{k: v for k, v in _preset(options.sonar).items() if k in unset})


def preset_lens(options: ReadOptions) -> str | None:
    """How the preset's sonar spaces its beams, unless --fov says that it is set up otherwise."""
    preset = _preset(options.sonar) if options.sonar else {}
    lens: str | None = preset.get("lens")
    return lens if lens == "sine" or options.fov == preset.get("fov") else None
