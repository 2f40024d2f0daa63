"""Insonification patterns, one for each sonar setting, as a file that other missions can use."""

import io
import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fls_gpu.errors import ArchiveError
from fls_gpu.store.groups import Group, Setting

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Pattern:
    """`totals[0]` is each cell's exact sum over frames, and `totals[1]` how often it was valid."""

    setting: Setting
    totals: NDArray[np.int64]

    def resized(self, bins: int) -> NDArray[np.int64]:
        missing = max(bins - self.totals.shape[1], 0)
        return np.pad(self.totals[:, :bins], ((0, 0), (0, missing), (0, 0)))

    def mean(self, bins: int) -> NDArray[np.float64]:
        """The mean frame, with NaN in cells that were never valid."""
        sums, counts = self.resized(bins)
        return np.asarray(sums / np.where(counts, counts, np.nan))


def pool(patterns: Iterable[Pattern]) -> list[Pattern]:
    """Add up the patterns whose settings match."""
    pooled: list[Pattern] = []
    for new in patterns:
        for i, old in enumerate(pooled):
            if old.setting.matches(new.setting):
                bins = max(old.totals.shape[1], new.totals.shape[1])
                pooled[i] = Pattern(old.setting, old.resized(bins) + new.resized(bins))
                break
        else:
            pooled.append(new)
    return pooled


def pattern_for(group: Group, patterns: Iterable[Pattern]) -> Pattern:
    for pattern in patterns:
        if pattern.setting.matches(group.setting):
            return pattern
    geometry = group.setting.geometry
    raise ArchiveError(
        f"The pattern has no sonar setting like that of {group.name} ({geometry.bins} bins x "
        f"{geometry.beams} beams, to {geometry.max_range:g} {geometry.unit}). Leave out --pattern."
    )


def to_bytes(patterns: list[Pattern]) -> bytes:
    header = {"format_version": FORMAT_VERSION, "settings": [p.setting.to_json() for p in patterns]}
    arrays: dict[str, Any] = {
        f"totals{i}": p.totals.astype(np.min_scalar_type(p.totals.max()))
        for i, p in enumerate(patterns)
    }
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return file.getvalue()


def from_bytes(data: bytes, name: str) -> list[Pattern]:
    try:
        with np.load(io.BytesIO(data)) as file:
            header = json.loads(file["header"].tobytes())
            if header["format_version"] > FORMAT_VERSION:
                raise ArchiveError(f"{name} is of a newer format version. Upgrade fls-gpu.")
            return [
                Pattern(Setting.from_json(setting), file[f"totals{i}"].astype(np.int64))
                for i, setting in enumerate(header["settings"])
            ]
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise ArchiveError(
            f"{name} is damaged, or is not a pattern. Delete it and use `fls pattern` again."
        ) from None
