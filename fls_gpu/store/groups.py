"""Groups: frames whose sonar settings match closely enough to share an array and a pattern."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fls_gpu.frame import Frame, Link
from fls_gpu.geometry import Geometry
from fls_gpu.schema import Scale

BIN_TOLERANCE = 20
RANGE_TOLERANCE = 0.01  # as a share of the window of ranges
BEARING_TOLERANCE = 0.25  # in beams
SHARD_FRAMES = 64
SHARD_BYTES = 128 << 20


@dataclass(frozen=True)
class Setting:
    """What the sonar was set to."""

    geometry: Geometry
    dtype: str
    scale: Scale
    sonar: str
    gain: float

    @classmethod
    def of(cls, frame: Frame) -> "Setting":
        return cls(frame.geometry, frame.samples.dtype.name, frame.scale, frame.sonar, frame.gain)

    def matches(self, other: "Setting") -> bool:
        ours, theirs = self.geometry, other.geometry
        if (self.dtype, self.scale, self.sonar, self.gain, ours.unit, ours.beams) != (
            *(other.dtype, other.scale, other.sonar, other.gain, theirs.unit, theirs.beams),
        ):
            return False
        slack = RANGE_TOLERANCE * (ours.max_range - ours.range_start)
        # A sonar whose bin count wobbles keeps either its bin length or its maximum range.
        step_drift = abs(ours.range_step - theirs.range_step) * ours.bins
        return (
            abs(ours.bins - theirs.bins) <= BIN_TOLERANCE
            and abs(ours.range_start - theirs.range_start) <= slack
            and min(step_drift, abs(ours.max_range - theirs.max_range)) <= slack
            and np.abs(ours.bearing_edges - theirs.bearing_edges).max()
            <= BEARING_TOLERANCE * ours.fov / ours.beams
        )

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        fields["geometry"]["bearing_edges"] = self.geometry.bearing_edges.tolist()
        return fields

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Setting":
        grid = fields["geometry"] | {"bearing_edges": np.array(fields["geometry"]["bearing_edges"])}
        return replace(cls(**fields), geometry=Geometry(**grid))


@dataclass(frozen=True)
class Group:
    """One array of frames, each padded with zeros to `bins`."""

    number: int
    setting: Setting
    bins: int
    link: Link | None = None
    frames: int = 0
    rows: int = 0  # more than `frames` where an append had to begin a new shard

    @classmethod
    def found(
        cls, number: int, settings: Sequence[Setting], link: Link | None, earlier: Sequence["Group"]
    ) -> "Group":
        """A group for `settings[0]`, with room for more bins if the count is seen to wobble."""
        alike = [setting for setting in settings if settings[0].matches(setting)]
        counts = [setting.geometry.bins for setting in alike]
        middle = (min(counts) + max(counts)) / 2
        typical = min(alike, key=lambda setting: abs(setting.geometry.bins - middle))
        if not typical.matches(settings[0]):
            typical = settings[0]
        outgrown = any(group.link == link and group.setting.matches(typical) for group in earlier)
        wobbles = outgrown or min(counts) < max(counts)
        return cls(number, typical, typical.geometry.bins + BIN_TOLERANCE * wobbles, link)

    def accepts(self, setting: Setting, link: Link | None) -> bool:
        fits = setting.geometry.bins <= self.bins
        return fits and link == self.link and self.setting.matches(setting)

    @property
    def name(self) -> str:
        return f"group{self.number}"

    @property
    def geometry(self) -> Geometry:
        """The typical grid, with the padding."""
        return replace(self.setting.geometry, bins=self.bins)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bins, self.setting.geometry.beams

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.setting.dtype)

    @property
    def frame_bytes(self) -> int:
        return self.bins * self.shape[1] * self.dtype.itemsize

    @property
    def shard_frames(self) -> int:
        """A power of two."""
        return min(SHARD_FRAMES, 1 << (SHARD_BYTES // self.frame_bytes).bit_length() - 1)

    def to_json(self) -> dict[str, Any]:
        link = self.link and asdict(self.link)
        return vars(self) | {"setting": self.setting.to_json(), "link": link}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Group":
        link = fields["link"] and Link(**fields["link"])
        return replace(cls(**fields), setting=Setting.from_json(fields["setting"]), link=link)
