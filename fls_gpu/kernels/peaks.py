"""The peaks along each beam.

`peaks[frame, k, beam]` is the beam's k-th peak and `counts[frame, beam]` how many it has. A beam
of n bins has at most (n + 1) // 2 peaks, and there is room for all of them.
"""

import numpy as np

from fls_gpu.kernels.bits import NONE, ONE, at_least, lowest, prefetch
from fls_gpu.kernels.jit import Array, index, shared, widened

START, STOP, SEED, LEVEL = range(4)  # the fields of a peak; all but LEVEL are bins
# A beam's cursor: its samples in peaks so far; the peaks that the window has left behind, and
# their samples; and the sum of `kept` from the bin SINCE to the bin UNTIL.
SKIPPED, PASSED, PASSED_SAMPLES, SUM, SINCE, UNTIL = range(6)
CURSOR_FIELDS = 6
AHEAD = 4  # bins; the processor does not fetch a stream that is so often interrupted


@shared
def _close(image: Array, j: int, stop: int, peaks: Array, counts: Array) -> int:
    """End the beam's open peak with its seed and level, and return its length."""
    peak, beam = peaks[index(counts[j]), index(j)], image[:, index(j)]
    start = widened(peak[START])
    seed, brightest, level = 0, -1, 1 << 16
    for b in range(start, stop):
        sample = widened(beam[index(b)])
        seed = b if sample > brightest else seed
        brightest, level = max(brightest, sample), min(level, sample)
    peak[STOP], peak[SEED], peak[LEVEL] = stop, seed, level
    counts[index(j)] += 1
    return stop - start


@shared
def _oldest_bin(b: int, window: int, peaks: Array, count: int, cursor: Array) -> int:
    """Where the window that ends before bin `b` begins, given the beam's peaks."""
    k, passed = int(cursor[PASSED]), int(cursor[PASSED_SAMPLES])
    rank = b - int(cursor[SKIPPED]) - window
    while k < count and widened(peaks[index(k), START]) <= rank + passed:
        passed += int(widened(peaks[index(k), STOP]) - widened(peaks[index(k), START]))
        k += 1
    cursor[PASSED], cursor[PASSED_SAMPLES] = k, passed
    return rank + passed


@shared
def _sum(kept: Array, since: int, until: int, cursor: Array) -> int:
    """The sum of `kept[since:until]`, by moving the last one on if the two overlap."""
    if since >= cursor[UNTIL]:
        cursor[SUM], cursor[SINCE], cursor[UNTIL] = 0, since, since
    total = widened(cursor[SUM])
    for b in range(cursor[SINCE], since):
        total -= widened(kept[index(b)])
    for b in range(cursor[UNTIL], until):
        total += widened(kept[index(b)])
    cursor[SUM], cursor[SINCE], cursor[UNTIL] = total, since, until
    return total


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
    cursors: Array,
    events: Array,
    all_peaks: Array,
    all_counts: Array,
) -> None:
    """The paper's scan. Equals a loop over one beam with a queue of its last non-peak samples.

    The vector loop sums the non-peak samples of the last `window` bins. That is a lower bound on
    the true window's sum, so it finds every place where a peak may start; only there is the sum
    completed with the older samples. Inside a peak the window is frozen, and so is `limit`, the
    lowest sample that continues it. `kept` is the image with its peaks zeroed, and one zero row.
    The type of `state` must hold a window of the brightest samples.
    """
    image, peaks, counts = images[f], all_peaks[f], all_counts[f]
    bins, narrow = image.shape[0], state.dtype.type
    total, limit, event = state[f, 0, lo:hi], state[f, 1, lo:hi], events[f, lo:]
    for j in range(hi - lo):
        total[j] = limit[j] = counts[lo + j] = kept[f, bins, lo + j] = 0
        for field in range(CURSOR_FIELDS):
            cursors[f, lo + j, field] = 0
    for b in range(start_bin, bins):
        row, new = image[b, lo:hi], kept[f, b, lo:hi]
        old = kept[f, b - window if b - window >= start_bin else bins, lo:hi]
        most = narrow(min(window, b - start_bin))
        for j in range(hi - lo):
            sample = narrow(row[j])
            inside = limit[j] > 0
            continues = inside & (sample >= limit[j])
            may_start = narrow(narrow(sample - height) * most) > total[j]
            event[j] = (inside | may_start) & (not continues)
            entering = narrow(0) if continues else sample
            new[j] = entering
            total[j] += entering - narrow(old[j])
        for base in range(0, hi - lo, 64):
            prefetch(row, base + AHEAD * image.shape[1])
            pending = at_least(event, base, hi - lo - base, 1)
            while pending:
                j = index(base + lowest(pending))
                pending &= pending - ONE
                beam = lo + widened(j)
                cursor = cursors[f, index(beam)]
                if limit[j] > 0:
                    cursor[SKIPPED] += _close(image, beam, b, peaks, counts)
                    limit[j] = 0
                    continue
                first = max(start_bin, int(valid[f, 0, index(beam)]))
                oldest = _oldest_bin(b, window, peaks[:, index(beam)], counts[index(beam)], cursor)
                n = window - max(first - oldest, 0)
                bright = widened(row[j])
                whole = widened(total[j]) - bright + widened(old[j])
                if max(oldest, first) < b - window:
                    whole += _sum(kept[f, :, index(beam)], max(oldest, first), b - window, cursor)
                if n > 0 and (bright - height) * n > whole:
                    limit[j] = height + np.uint32(whole) // np.uint32(n) + 1
                    peaks[index(counts[index(beam)]), index(beam), START] = b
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
            now = at_least(image[b], base, hi - base, level) if b < bins else NONE
            changed = now ^ inside
            while changed:
                bit = lowest(changed)
                changed &= changed - ONE
                if (inside >> np.uint64(bit)) & ONE:
                    _close(image, base + bit, b, peaks, counts)
                else:
                    peaks[index(counts[index(base + bit)]), index(base + bit), START] = b
            inside = now
