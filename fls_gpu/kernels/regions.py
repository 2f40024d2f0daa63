"""From peaks to segments: the regions that fit `max_size` and lie inside no other that does."""

import numpy as np

from fls_gpu.kernels.bits import NONE
from fls_gpu.kernels.fill import (
    FAILED,
    FITTED,
    FLOODED,
    SEEN,
    STAMP,
    STRONG,
    TAKEN,
    TOO_LARGE,
    fill,
    holds,
    move_seen,
    write_spans,
)
from fls_gpu.kernels.jit import Array, shared
from fls_gpu.kernels.peaks import scan_level
from fls_gpu.kernels.seeds import at_corners, of_peaks, sort_by_level, unpack

OPEN, FITS, FLOODS = range(3)  # verdicts on a seed


@shared
def _clear(bitmap: Array) -> None:
    for w in range(bitmap.shape[0]):
        column = bitmap[w]
        for b in range(len(column)):
            column[b] = NONE


@shared
def _judge(
    cells: Array,
    beams: int,
    seeds: Array,
    verdicts: Array,
    reach: int,
    max_size: int,
    maps: Array,
    queue: Array,
    read: Array,
    stack: Array,
) -> None:
    """Say of each of the sorted seeds whether its region FITS or FLOODS.

    A trial fills a run of seeds at the lowest of their levels. What fits there fits higher up;
    what does not is tried again in two halves, the higher first. So every known flood is at a
    higher level than the trial, and a fill may stop on meeting one. A cell is filled about once
    per halving, however deeply the floods are nested.
    """
    _clear(maps[FLOODED])
    _clear(maps[STAMP])
    for i in range(len(seeds)):
        verdicts[i] = OPEN
    stack[0], stack[1] = 0, len(seeds)
    depth, trial = 2, 0
    while depth:
        depth -= 2
        first, stop = stack[depth], stack[depth + 1]
        while first < stop and verdicts[first] != OPEN:
            first += 1
        while first < stop and verdicts[stop - 1] != OPEN:
            stop -= 1
        if first == stop:
            continue
        trial += 1
        low, high = seeds[first] >> 32, seeds[stop - 1] >> 32
        split = first
        for i in range(first, stop):
            level, b, j = unpack(seeds[i])
            split += level <= (low + high) >> 1
            if verdicts[i] != OPEN:
                continue
            tried = maps[STAMP, j >> 6, b] == np.uint64(trial)
            if holds(maps[FLOODED], b, j):
                verdicts[i] = FLOODS
                continue
            fits = tried and holds(maps[FITTED], b, j)
            if not (fits or (tried and holds(maps[FAILED], b, j))):
                size, box = fill(cells, beams, b, j, low, reach, max_size, trial, maps, queue, read)
                fits = size != TOO_LARGE
                move_seen(maps, box, FITTED if fits else FAILED if low < high else FLOODED, trial)
            verdicts[i] = FITS if fits else FLOODS if low == high else OPEN
        if low < high:
            stack[depth], stack[depth + 1] = first, split
            stack[depth + 2], stack[depth + 3] = split, stop
            depth += 4


@shared
def grow(
    f: int,
    lo: int,
    hi: int,
    images: Array,
    flat: Array,
    peaks: Array,
    counts: Array,
    start_bin: int,
    levels: tuple[int, int],
    gap: int,
    min_size: int,
    max_size: int,
    all_seeds: Array,
    all_maps: Array,
    queues: Array,
    reads: Array,
    scratch: Array,
    spans: Array,
    bounds: Array,
    totals: Array,
) -> None:
    """Grow a frame's peaks, in one lane. `flat` is `images` as `[frame, cell]`.

    If `levels` are not 0, the peaks are the cells that `mark_strong` found at the first, and they
    grow down to the second. Only if that floods are they scanned, each for the region at its own.

    Segment s is `spans[f, bounds[f, s] : bounds[f, s + 1]]`, and `totals[f]` counts the segments
    and spans. Going from the lowest level up, a seed in a kept region can only give a region
    nested in it, so each cell is filled once. Floods would break that: the first one found has
    the remaining seeds judged.
    """
    cells, beams, maps, queue = flat[f], counts.shape[1], all_maps[f], queues[f]
    reach, read = gap + 1, reads[f]
    _clear(maps[TAKEN])
    segments = written = bounds[f, 0] = 0
    for own_levels in range(int(not levels[0]), 2):
        if own_levels:
            if levels[0]:
                scan_level(f, 0, beams, images, start_bin, levels[0], peaks, counts)
            n = of_peaks(cells, peaks[f], counts[f], all_seeds[f, 0])
            sort_by_level(all_seeds[f], n, scratch[f])
        else:
            n = at_corners(maps[STRONG], levels[1], all_seeds[f, 0])
        seeds, verdicts, judged = all_seeds[f, 0, :n], all_seeds[f, 1, :n], False
        for i in range(n):
            level, b, j = unpack(seeds[i])
            if holds(maps[TAKEN], b, j) or (judged and verdicts[i] == FLOODS):
                continue
            size, box = fill(cells, beams, b, j, level, reach, max_size, 0, maps, queue, read)
            if size == TOO_LARGE:
                move_seen(maps, box, SEEN, 0)
                _judge(
                    cells,
                    beams,
                    seeds[i:],
                    verdicts[i:],
                    reach,
                    max_size,
                    maps,
                    queue,
                    read,
                    scratch[f],
                )
                judged = True
                continue
            if size >= min_size:
                written = write_spans(maps, box, spans[f], written)
                segments += 1
                bounds[f, segments] = written
            move_seen(maps, box, TAKEN, 0)
        if not judged:
            break
    totals[f, 0], totals[f, 1] = segments, written
