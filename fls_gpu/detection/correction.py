"""From a pattern to the fixed-point table that evens out the insonification."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fls_gpu.config import Config
from fls_gpu.kernels.enhance import GAIN_BITS, apply_gain, apply_offset
from fls_gpu.kernels.jit import Array, Stage, compiled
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
    profile = np.empty(0), np.empty(0)
    if config.enhance.method == "profile" and config.scene.mount == "moving":
        profile = _profile(pattern, linear)
    table = np.empty(pattern.shape, f"{'u' if linear else 'i'}{2 * dtype.itemsize}")
    _fill_table(pattern, *profile, table, linear << GAIN_BITS[dtype.itemsize])
    return Correction(apply_gain if linear else apply_offset, table)


@compiled
def _fill_table(
    pattern: Array, by_range: Array, by_beam: Array, table: Array, unit_gain: int
) -> None:
    """Gains `m / P` in units of `1 / unit_gain` or, if that is 0, offsets `m - P`.

    If there are terms by range and by beam, their product or sum is P in every known cell.
    """
    bins, beams = pattern.shape
    sums, smooth, count = np.zeros(beams), np.empty(beams), 0
    whole = np.empty(bins, np.bool_)

    def levels(b: int, check: bool) -> Array:
        row = pattern[b]
        if not len(by_range):
            return row  # type: ignore[no-any-return]
        for j in range(beams):
            smooth[j] = by_range[b] * by_beam[j] if unit_gain else by_range[b] + by_beam[j]
        for j in range(beams if check else 0):
            smooth[j] = smooth[j] if row[j] == row[j] else np.nan
        return smooth

    for b in range(bins):
        row, known = levels(b, True), 0
        for j in range(beams):
            sums[j] += row[j] if row[j] == row[j] else 0.0
            known += row[j] == row[j]
        count, whole[b] = count + known, known == beams
    mean = sums.sum() / max(count, 1)
    for b in range(bins):
        row, out = levels(b, not whole[b]), table[b]
        if unit_gain:
            for j in range(beams):
                gain = mean / row[j]
                gain = min(max(gain, 1 / MAX_GAIN), MAX_GAIN) if gain == gain else 1.0
                out[j] = np.int32(np.rint(gain * unit_gain))
        else:
            for j in range(beams):
                out[j] = np.int32(np.rint(mean - row[j] if row[j] == row[j] else 0.0))


def _profile(pattern: Array, linear: bool) -> tuple[Array, Array]:
    """The pattern as a term of range times (or plus) a term of beam, both running medians.

    Medians pass over whatever is compact, so a post that never moves stays out of the profile.
    """
    bins, beams = (
        np.linspace(0, size - 1, min(size, most)).round().astype(int)
        for size, most in zip(pattern.shape, PROFILE_POINTS, strict=True)
    )
    points = pattern.take(beams, 1).astype(np.float32).take(bins, 0)
    if linear:
        points = np.log(np.maximum(points, 0.5))
    by_range = _smooth_median(points)
    by_beam = _smooth_median(np.subtract(points.T, by_range, order="C"))
    by_range = np.interp(np.arange(pattern.shape[0]), bins, by_range)
    by_beam = np.interp(np.arange(pattern.shape[1]), beams, by_beam)
    return (np.exp(by_range), np.exp(by_beam)) if linear else (by_range, by_beam)


def _smooth_median(values: Array) -> Array:
    """The running median of the lower medians of each row's numbers."""
    ordered = np.sort(values)  # NaN goes last
    counts = np.full(len(values), values.shape[1])
    gaps = np.isnan(ordered[:, -1])
    counts[gaps] = np.isnan(ordered[gaps]).argmax(1)
    medians = ordered[np.arange(len(values)), (counts - 1) // 2]
    order = medians.argsort()
    return _running_median(medians, order, order.argsort())


@compiled
def _running_median(values: Array, order: Array, ranks: Array) -> Array:
    """The lower median of the numbers around each value, or 0. `order` sorts the values,
    and `ranks` is its inverse."""
    count = len(values)
    half = max(12, round(count * PROFILE_WINDOW / 2))
    medians, inside = np.zeros_like(values), np.zeros(count, np.int64)  # the latter by rank
    size = rank = below = 0  # of the window, its median, and its values below that
    for i in range(-half, count):
        for at, change in ((i + half, 1), (i - half - 1, -1)):
            if 0 <= at < count and values[at] == values[at]:
                inside[ranks[at]] += change
                size, below = size + change, below + change * (ranks[at] < rank)
        if i >= 0 and size:
            while below > (size - 1) // 2:
                rank -= 1
                below -= inside[rank]
            while below + inside[rank] <= (size - 1) // 2:
                below += inside[rank]
                rank += 1
            medians[i] = values[order[rank]]
    return medians
