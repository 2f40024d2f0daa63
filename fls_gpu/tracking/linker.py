"""Chains segments from frame to frame, with a constant-velocity Kalman filter for each chain."""

import numpy as np
import pandas as pd

from fls_gpu.kernels.jit import compiled
from fls_gpu.tracking.clock import Array

GATE = 13.0  # squared deviations
# Agility is the deviation of a tick's change of velocity, as a share of the frame's `pace`. It
# falls while a chain holds its course, and rises when its errors keep to one side.
CALM, NEW, WILD = 0.012, 0.15, 0.5
SIZE_SPREAD, LEVEL_SPREAD = 0.45, 0.25  # deviations of the logarithms, from frame to frame
MAX_MISSED = 8  # frames; a young chain gets as many as it has segments
MAX_HIDDEN = 60  # frames for which a chain may wait inside an echo that it shares
MISS = 1.0  # the evidence that a missed frame takes away
ESTABLISHED = 6.0  # evidence

# A chain's state. The two axes share one covariance: PP, PV and VV.
X, Y, VX, VY, PP, PV, VV, SIZE, LEVEL, EVIDENCE, HITS, MISSED, HIDDEN, NAME = range(14)
AGILITY, DRIFT_X, DRIFT_Y = range(14, 17)
WISH, FIRST_WISH, GAIN = range(17, 20)  # within one frame
# A segment's state within its frame.
LOG_SIZE, LOG_LEVEL, CROWD, OWNER, BID, TAKEN, CLAIMS = range(7)


def chains(marks: pd.DataFrame, frames: pd.DataFrame) -> tuple[Array, Array]:
    """Each segment's chain, named by its first row, and at that row the chain's evidence.

    Evidence is the log of the odds that one object made the chain, and not chance. `marks` has
    `frame`, `u`, `v` (its place over the bed), `sigma`, `height`, `score` and `level`.
    """
    bounds = np.searchsorted(marks["frame"].to_numpy(), np.arange(len(frames) + 1))
    most = int(np.diff(bounds).max(initial=0))
    chain, evidence = np.empty(len(marks), np.int64), np.zeros(len(marks), np.float32)
    given = [marks[name].to_numpy(np.float64, copy=True) for name in ("u", "v")]
    for name in ("sigma", "height", "score", "level"):
        given.append(marks[name].to_numpy(np.float32, copy=True))
    given += bounds, frames[["stretch", "tick", "pace", "reach"]].to_numpy(np.float64).T.copy()
    given.append(np.empty((most * (MAX_MISSED + MAX_HIDDEN + 3), GAIN + 1)))
    given += np.empty((most, CLAIMS + 1)), chain, evidence
    _link(*given)
    return chain, evidence


@compiled
def _link(
    u: Array,
    v: Array,
    sigma: Array,
    height: Array,
    score: Array,
    level: Array,
    bounds: Array,
    frames: Array,
    live: Array,
    seen: Array,
    chain: Array,
    evidence: Array,
) -> None:
    count = 0
    for frame in range(len(bounds) - 1):
        first, n = bounds[frame], bounds[frame + 1] - bounds[frame]
        if frame and frames[0, frame] != frames[0, frame - 1]:
            count = 0
        step, pace = frames[1, frame] - frames[1, max(frame - 1, 0)], frames[2, frame]

        # The density of chance segments like each one: from its third nearest peer.
        for i in range(n):
            near1 = near2 = near3 = frames[3, frame] ** 2 / 4
            for j in range(first, first + n):
                apart = (u[j] - u[first + i]) ** 2 + (v[j] - v[first + i]) ** 2
                if apart < near3 and j != first + i and score[j] >= 0.6 * score[first + i]:
                    near3 = max(near2, apart)
                    near2 = min(near2, max(near1, apart))
                    near1 = min(near1, apart)
            seen[i, CROWD] = np.log(3 / (np.pi * (near3 + sigma[first + i] ** 2)))
            seen[i, LOG_SIZE] = np.log(height[first + i] + sigma[first + i])
            seen[i, LOG_LEVEL] = np.log(level[first + i])
            seen[i, OWNER], seen[i, BID], seen[i, TAKEN], seen[i, CLAIMS] = -1, -np.inf, 0, 0

        for k in range(count):
            noise = (live[k, AGILITY] * pace) ** 2 * step
            live[k, X] += live[k, VX] * step
            live[k, Y] += live[k, VY] * step
            live[k, PP] += step * (2 * live[k, PV] + step * (live[k, VV] + noise / 3))
            live[k, PV] += step * (live[k, VV] + noise / 2)
            live[k, VV] += noise
            live[k, WISH], live[k, FIRST_WISH] = 0, -1

        # Every chain bids for its likeliest segment. Those outbid try again among the rest.
        for attempt in range(4):
            for k in range(count):
                wish = int(live[k, WISH])
                if attempt and (wish < 0 or seen[wish, OWNER] == k):
                    continue
                wish, best = -1, -3.0
                for i in range(n):
                    apart = (u[first + i] - live[k, X]) ** 2 + (v[first + i] - live[k, Y]) ** 2
                    spread = live[k, PP] + sigma[first + i] ** 2
                    if apart > GATE * spread or seen[i, TAKEN]:
                        continue
                    unlike = ((seen[i, LOG_SIZE] - live[k, SIZE]) / SIZE_SPREAD) ** 2
                    unlike += ((seen[i, LOG_LEVEL] - live[k, LEVEL]) / LEVEL_SPREAD) ** 2
                    gain = -apart / spread / 2 - np.log(2 * np.pi * spread) - seen[i, CROWD]
                    gain -= 2 * np.log(1 + unlike / 4)
                    if gain > best:
                        wish, best = i, gain
                live[k, WISH], live[k, GAIN] = wish, best
                if wish >= 0:
                    # An echo that is too large for two chains that want it may hold both.
                    grown = seen[wish, LOG_SIZE] > live[k, SIZE] + 0.1
                    if not attempt and grown and live[k, EVIDENCE] > ESTABLISHED:
                        seen[wish, CLAIMS] += 1
                        live[k, FIRST_WISH] = wish
                    bid = best + min(max(live[k, EVIDENCE], 0.0), ESTABLISHED) / 2
                    if bid > seen[wish, BID]:
                        seen[wish, OWNER], seen[wish, BID] = k, bid
            for i in range(n):
                seen[i, TAKEN] = seen[i, OWNER] >= 0

        kept = 0
        for k in range(count):
            i, shared = int(live[k, WISH]), int(live[k, FIRST_WISH])
            merged = shared >= 0 and seen[shared, CLAIMS] > 1 and live[k, HIDDEN] < MAX_HIDDEN
            live[k, HIDDEN] += merged
            if i >= 0 and seen[i, OWNER] == k:
                # The merged echo of two crossing objects must deflect neither.
                merged = merged and i == shared
                live[k, HIDDEN] *= merged
                rate = 0.0 if merged else 0.2
                spread = live[k, PP] + sigma[first + i] ** 2 * (30 if merged else 1)
                to_place, to_speed = live[k, PP] / spread, live[k, PV] / spread
                du, dv = u[first + i] - live[k, X], v[first + i] - live[k, Y]
                live[k, X] += to_place * du
                live[k, Y] += to_place * dv
                live[k, VX] += to_speed * du
                live[k, VY] += to_speed * dv
                live[k, VV] -= to_speed * live[k, PV]
                live[k, PV] *= 1 - to_place
                live[k, PP] *= 1 - to_place
                live[k, DRIFT_X] += rate * (du / np.sqrt(spread) - live[k, DRIFT_X])
                live[k, DRIFT_Y] += rate * (dv / np.sqrt(spread) - live[k, DRIFT_Y])
                turning = live[k, DRIFT_X] ** 2 + live[k, DRIFT_Y] ** 2 > 0.6
                turning &= not merged and seen[i, LOG_SIZE] < live[k, SIZE] + 0.15
                live[k, AGILITY] = min(max(live[k, AGILITY] * (2 if turning else 0.9), CALM), WILD)
                live[k, SIZE] += rate * (seen[i, LOG_SIZE] - live[k, SIZE])
                live[k, LEVEL] += rate * (seen[i, LOG_LEVEL] - live[k, LEVEL])
                live[k, EVIDENCE] += live[k, GAIN] - MISS * live[k, MISSED]
                live[k, HITS] += 1
                live[k, MISSED] = 0
                name = int(live[k, NAME])
                chain[first + i], evidence[name] = name, max(evidence[name], live[k, EVIDENCE])
            elif not merged:
                live[k, MISSED] += 1
            if live[k, MISSED] <= min(live[k, HITS], MAX_MISSED) and live[k, EVIDENCE] > -4:
                for column in range(WISH):
                    live[kept, column] = live[k, column]
                kept += 1
        count = kept
        for i in range(n):
            if seen[i, OWNER] < 0:
                for column in range(WISH):
                    live[count, column] = 0
                live[count, X], live[count, Y] = u[first + i], v[first + i]
                live[count, PP], live[count, VV] = sigma[first + i] ** 2, pace**2
                live[count, SIZE], live[count, LEVEL] = seen[i, LOG_SIZE], seen[i, LOG_LEVEL]
                live[count, HITS], live[count, NAME], live[count, AGILITY] = 1, first + i, NEW
                chain[first + i] = first + i
                count += 1
