"""The detection image of the `default` preset: deviations of the noise above the background."""

import numpy as np

from fls_gpu.kernels.bits import GROUP, ONE, SWEEP, group_start, lowest, marked_groups
from fls_gpu.kernels.jit import Array, index, shared
from fls_gpu.kernels.noise import MARGIN, PER_SIGMA, between

LOBES = 16  # the distance at which a bright echo hides its own ringing and side lobes
RINGING_SIGMA = 12  # anything stronger is an echo of its own


@shared
def _brightest(cells: Array, at: int, before: int, behind: int, step: int, k: int) -> np.int32:
    """Of the cells in beam `k` of the bins `before` and `behind`, and `step` to its sides."""
    along = max(cells[index(before + k)], cells[index(behind + k)])
    return np.int32(max(along, cells[index(at - step + k)], cells[index(at + step + k)]))


@shared
def normalise(
    f: int,
    lo: int,
    hi: int,
    smoothed: Array,
    background: Array,
    gains: Array,
    tile: int,
    reach: int,
    least: int,
    floors: Array,
    out: Array,
) -> None:
    """`out = (smoothed - background) * gains`, clipped to 8 bits; under `least`, it may be 0.

    Smoothing spreads a bright echo, and the sonar gives it ringing and side lobes. So a cell is
    zeroed if it has under half the excess of one `reach` cells away, which puts the outline back
    where the echo falls to half, or if it is weak and has under half that of one LOBES away.

    Most cells are noise, so only those above their beam's `floors` are worked out. They are marked
    LOBES bins ahead, which brings the cells that they need into the cache. The images are flat.
    """
    cells, marked, floor = smoothed[f], out[f], floors[f, lo:hi]
    beams = floors.shape[1]
    bins, change = len(marked) // beams, 0
    pitch = len(cells) // bins
    for b in range(-LOBES, bins):
        ahead = b + LOBES
        if ahead < bins:
            if ahead == change:  # of tile, or of the tiles that the background lies between
                change += tile // 2 if ahead % tile == 0 else tile - tile // 2
                t0, t1, _ = between(ahead, tile, background.shape[1])
                near, far = background[f, t0, lo:hi], background[f, t1, lo:hi]
                gain = gains[f, ahead // tile, lo:hi]
                for j in range(hi - lo):
                    rise = np.int32(min(np.float32(least - 1) / gain[j], np.float32(65535)))
                    floor[j] = min(max(np.int32(min(near[j], far[j]) + rise), 0), 65535)
            row, marks = cells[ahead * pitch + MARGIN + lo :], marked[ahead * beams + lo :]
            for j in range(hi - lo):
                marks[j] = row[j] >= floor[j]
        if b < 0:
            continue
        for base in range(lo, hi, SWEEP):
            pending = marked_groups(marked, b * beams + base, min(hi - base, SWEEP))
            if not pending:
                continue
            t0, t1, weight = between(b, tile, background.shape[1])
            near, far, gain = background[f, t0], background[f, t1], gains[f, b // tile]
            result, share, at = marked[b * beams :], np.int32(weight & 63), b * pitch + MARGIN
            before, behind = at - min(reach, b) * pitch, at + min(reach, bins - 1 - b) * pitch
            nearer, farther = at - min(LOBES, b) * pitch, at + min(LOBES, bins - 1 - b) * pitch
            while pending:
                first = base + group_start(lowest(pending))
                pending &= pending - ONE
                for k in range(min(GROUP, hi - first)):
                    j, beam = first + k, index(first + k)
                    step = np.int32(np.int32(far[beam] - near[beam]) * share) >> 6
                    level = np.int32(near[beam] + step)
                    excess = np.int32(np.int32(cells[index(at + j)]) - level)
                    counts = np.int32(min(np.float32(excess) * gain[beam], np.float32(255)))
                    limit = np.int32(2 * excess + level)
                    fringe = _brightest(cells, at, before, behind, reach, j) > limit
                    ringing = _brightest(cells, at, nearer, farther, LOBES, j) > limit
                    ringing &= counts < RINGING_SIGMA * PER_SIGMA
                    result[beam] = np.int32(0) if fringe | ringing else max(counts, np.int32(0))
