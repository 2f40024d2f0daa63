"""From a pattern to the fixed-point table that evens out the insonification."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view

from fls_gpu.config import Config
from fls_gpu.kernels.enhance import GAIN_BITS, apply_gain, apply_offset
from fls_gpu.kernels.jit import Array, Stage
from fls_gpu.schema import Scale

MAX_GAIN = 8
PROFILE_POINTS = 1024, 96  # bins and beams; the seabed can begin within a bin
PROFILE_WINDOW = 1 / 4  # of an axis; anything under half as long is an object, not insonification


@dataclass(frozen=True)
class Correction:
    """A stage and its table `[bin, beam]`."""

    stage: Stage
    table: Array


def make_correction(
    pattern: Array | None, config: Config, scale: Scale, dtype: np.dtype[Any]
) -> Correction | None:
    """The correction for a mean frame, in which NaN marks cells that were never valid."""
    if pattern is None or config.enhance.method == "none":
        return None
    pattern = np.ascontiguousarray(pattern, np.float64)
    linear = scale == "linear"
    if config.enhance.method == "profile" and config.scene.mount == "moving":
        pattern = smooth_profile(pattern, linear)
    table = np.empty(pattern.shape, f"{'u' if linear else 'i'}{2 * dtype.itemsize}")
    _fill_table(pattern, table, linear << GAIN_BITS[dtype.itemsize])
    return Correction(apply_gain if linear else apply_offset, table)


@njit(nogil=True, cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _fill_table(pattern: Array, table: Array, unit_gain: int) -> None:
    """Gains `m / P` in units of `1 / unit_gain` or, if that is 0, offsets `m - P`."""
    sums, count = np.zeros(pattern.shape[1]), 0
    for b in range(len(pattern)):
        row = pattern[b]
        for j in range(len(row)):
            known = row[j] == row[j]
            sums[j] += row[j] if known else 0.0
            count += known
    mean = sums.sum() / max(count, 1)
    cells, out = pattern.ravel(), table.ravel()
    if unit_gain:
        for i in range(len(cells)):
            gain = mean / cells[i]
            gain = min(max(gain, 1 / MAX_GAIN), MAX_GAIN) if gain == gain else 1.0
            out[i] = np.int32(np.rint(gain * unit_gain))
    else:
        for i in range(len(cells)):
            out[i] = np.int32(np.rint(mean - cells[i] if cells[i] == cells[i] else 0.0))


def smooth_profile(pattern: Array, linear: bool) -> Array:
    """The pattern as a term of range times (or plus) a term of beam, both running medians.

    Medians pass over whatever is compact, so a post that never moves stays out of the profile.
    """
    bins, beams = (
        np.linspace(0, size - 1, min(size, most)).round().astype(int)
        for size, most in zip(pattern.shape, PROFILE_POINTS, strict=True)
    )
    points = pattern[np.ix_(bins, beams)].astype(np.float32)
    if linear:
        points = np.log(np.maximum(points, 0.5))
    by_range = _running_median(_median(points))
    by_beam = _running_median(_median((points - by_range[:, None]).T))
    by_range = np.interp(np.arange(pattern.shape[0]), bins, by_range)
    by_beam = np.interp(np.arange(pattern.shape[1]), beams, by_beam)
    profile: Array = (
        np.outer(np.exp(by_range), np.exp(by_beam)) if linear else np.add.outer(by_range, by_beam)
    )
    if np.isnan(pattern.max()):
        profile[np.isnan(pattern)] = np.nan
    return profile


def _median(values: Array) -> Array:
    """The lower median of each row's numbers; NaN if it has none."""
    middle = (np.count_nonzero(values == values, axis=1) - 1) // 2
    return np.asarray(np.sort(values)[np.arange(len(values)), middle])


def _running_median(values: Array) -> Array:
    half = max(12, round(len(values) * PROFILE_WINDOW / 2))
    padded = np.pad(values, half, constant_values=np.nan)
    return np.nan_to_num(_median(sliding_window_view(padded, 2 * half + 1)))
