"""The peaks along each beam.

`peaks[frame, k, beam]` is the beam's k-th peak and `counts[frame, beam]` how many it has. A beam
of n bins has at most (n + 1) // 2 peaks, and there is room for all of them.
"""

import numpy as np

from fls_gpu.kernels.bits import NONE, ONE, at_least, first_bits, lowest
from fls_gpu.kernels.jit import Array, shared

START, STOP, SEED, LEVEL = range(4)  # the fields of a peak; all but LEVEL are bins


@shared
def _close(image: Array, j: int, stop: int, peaks: Array, counts: Array) -> None:
    """End the beam's open peak, noting its first brightest cell and its lowest intensity."""
    peak = peaks[counts[j], j]
    seed, brightest, level = 0, -1, 1 << 16
    for b in range(np.int64(peak[START]), stop):
        sample = int(np.int64(image[b, j]))
        seed = b if sample > brightest else seed
        brightest, level = max(brightest, sample), min(level, sample)
    peak[STOP], peak[SEED], peak[LEVEL] = stop, seed, level
    counts[j] += 1


@shared
def _oldest_bin(b: int, j: int, window: int, peaks: Array, counts: Array) -> int:
    """Where the window that ends before bin `b` begins, once it has stepped over the peaks."""
    oldest = b - window
    for k in range(counts[j] - 1, -1, -1):
        start, stop = int(np.int64(peaks[k, j, START])), int(np.int64(peaks[k, j, STOP]))
        if stop <= oldest:
            break
        oldest -= stop - start
    return oldest


@shared
def scan_window(
    f: int,
    lo: int,
    hi: int,
    images: Array,
    valid: Array,
    start_bin: int,
    window: int,
    height: int,
    kept: Array,
    state: Array,
    events: Array,
    all_peaks: Array,
    all_counts: Array,
) -> None:
    """The paper's scan. Equals a loop over one beam with a queue of its last non-peak samples.

    The vector loop sums the non-peak samples of the last `window` bins. That is a lower bound on
    the true window's sum, so it finds every place where a peak may start; only there is the sum
    completed with the older samples. Inside a peak the window is frozen, and so is `limit`, the
    lowest sample that continues it. `kept` is the image with its peaks zeroed, and one zero row.
    """
    image, peaks, counts = images[f], all_peaks[f], all_counts[f]
    bins = image.shape[0]
    total, limit, event = state[f, 0, lo:hi], state[f, 1, lo:hi], events[f, lo:]
    for j in range(hi - lo):
        total[j] = limit[j] = counts[lo + j] = kept[f, bins, lo + j] = 0
    for b in range(start_bin, bins):
        row, new = image[b, lo:hi], kept[f, b, lo:hi]
        old = kept[f, b - window if b - window >= start_bin else bins, lo:hi]
        most = np.int32(min(window, b - start_bin))
        for j in range(hi - lo):
            sample = np.int32(row[j])
            inside = limit[j] > 0
            continues = inside & (sample >= limit[j])
            may_start = np.int32(np.int32(sample - height) * most) > total[j]
            event[j] = (inside | may_start) & (not continues)
            entering = np.int32(0) if continues else sample
            new[j] = entering
            total[j] += entering - np.int32(old[j])
        for base in range(0, hi - lo, 64):
            pending = at_least(event, base, first_bits(hi - lo - base), 1)
            while pending:
                j = base + lowest(pending)
                pending &= pending - ONE
                beam = lo + j
                if limit[j] > 0:
                    _close(image, beam, b, peaks, counts)
                    limit[j] = 0
                    continue
                first = max(start_bin, int(valid[f, 0, beam]))
                oldest = _oldest_bin(b, beam, window, peaks, counts)
                n = window - max(first - oldest, 0)
                bright = np.int64(row[j])
                whole = np.int64(total[j]) - bright + np.int64(old[j])
                for older in range(max(oldest, first), b - window):
                    whole += np.int64(kept[f, older, beam])
                if n > 0 and (bright - height) * n > whole:
                    limit[j] = height + np.uint32(whole) // np.uint32(n) + 1
                    peaks[counts[beam], beam, START] = b
                    new[j] = 0
                    total[j] -= bright
    for j in range(hi - lo):
        if limit[j] > 0:
            _close(image, lo + j, bins, peaks, counts)


@shared
def scan_level(
    f: int,
    lo: int,
    hi: int,
    images: Array,
    start_bin: int,
    level: int,
    all_peaks: Array,
    all_counts: Array,
) -> None:
    """The runs of samples of at least `level`, in an image whose background is already removed."""
    image, peaks, counts = images[f], all_peaks[f], all_counts[f]
    bins = image.shape[0]
    for j in range(lo, hi):
        counts[j] = 0
    for base in range(lo, hi, 64):
        inside = NONE
        for b in range(start_bin, bins + 1):
            now = at_least(image[b], base, first_bits(hi - base), level) if b < bins else NONE
            changed = now ^ inside
            while changed:
                bit = lowest(changed)
                changed &= changed - ONE
                if (inside >> np.uint64(bit)) & ONE:
                    _close(image, base + bit, b, peaks, counts)
                else:
                    peaks[counts[base + bit], base + bit, START] = b
            inside = now
