"""The region that one seed reaches, found 64 cells at a time.

Bitmaps are `maps[kind, word, bin]`, so that a word's neighbours in range are next to it in memory.
A `Box` is (first bin, last bin, first word, last word).
"""

import numpy as np

from fls_gpu.kernels.bits import (
    ALL,
    NONE,
    ONE,
    Word,
    at_least,
    first_bits,
    highest,
    lowest,
    population,
)
from fls_gpu.kernels.jit import Array, index, shared, widened

Box = tuple[int, int, int, int]

# The region being filled, and those of its cells that have not been hopped from: both are zero
# between fills. Then the cells of kept regions, and those known to be in a flood.
SEEN, FRESH, TAKEN, FLOODED = range(4)
# What the fills of one trial found; a word counts only if its STAMP is that trial's number.
FITTED, FAILED, STAMP = range(4, 7)
STRONG = 7  # the cells of peaks, where regions do not start from the peaks' own levels
LEFT = 8  # the cells at the fill's level that it has not reached, in the bins that it has read
MAP_KINDS = 9
TOO_LARGE = 1 << 30


@shared
def holds(bitmap: Array, b: int, j: int) -> bool:
    return bool((bitmap[index(j >> 6), index(b)] >> np.uint64(j & 63)) & ONE)


@shared
def _widen(word: Word, reach: int) -> Word:
    """Every bit within `reach` of a set bit."""
    done = 0
    while done < reach:
        step = min(done + 1, reach - done)
        word |= (word << np.uint64(step)) | (word >> np.uint64(step))
        done += step
    return word


@shared
def _read(cells: Array, beams: int, w: int, first: int, stop: int, level: int, out: Array) -> None:
    for b in range(first, stop):
        out[index(b)] = at_least(cells, b * beams + 64 * w, beams - 64 * w, level)


@shared
def fill(
    cells: Array,
    beams: int,
    seed_bin: int,
    seed_beam: int,
    level: int,
    reach: int,
    max_size: int,
    trial: int,
    maps: Array,
    queue: Array,
    read: Array,
) -> tuple[int, Box]:
    """Mark in SEEN the cells of at least `level` that the seed reaches by hops of `reach`.

    Equals a breadth-first search cell by cell. Returns the region's size and box. The size is
    TOO_LARGE, and the region partial, once it passes `max_size` or, in a trial, meets a flood.
    `read[w]` holds the first and the stop of the bins for which LEFT is known.
    """
    words, bins = maps.shape[1:]
    seen, fresh, unreached = maps[SEEN], maps[FRESH], maps[LEFT]
    near = far = seed_bin
    left = right = leftmost = rightmost = seed_beam >> 6
    fresh[left, near] = ONE << np.uint64(seed_beam & 63)
    read[left, 0], read[left, 1] = near, near + 1
    _read(cells, beams, left, near, near + 1, level, unreached[left])
    unreached[left, near] &= ~fresh[left, near]
    queue[0] = left << 16 | near
    head, tail, wrap, size = 0, 1, len(queue) - 1, 0
    while head != tail:
        entry = widened(queue[index(head & wrap)])
        head += 1
        w, b = entry >> 16 & 0xFF, entry & 0xFFFF
        bits, rest = fresh[w, b], unreached[w, b]
        fresh[w, b] = NONE
        # First along the word itself, which saves visiting its neighbours once for every hop.
        wide = _widen(bits, reach)
        while wide & rest:
            bits |= wide & rest
            rest &= ~wide
            wide = _widen(bits, reach)
        unreached[w, b] = rest
        seen[w, b] |= bits
        near, far, left, right = min(near, b), max(far, b), min(left, w), max(right, w)
        size += population(bits)
        if trial:
            failed = maps[FAILED, w, b] if maps[STAMP, w, b] == np.uint64(trial) else NONE
            if bits & (maps[FLOODED, w, b] | failed):
                size = TOO_LARGE
        if size > max_size:
            continue  # only to empty the queue
        spill_left, spill_right = reach - lowest(bits), reach + highest(bits) - 63
        first = w - 1 if spill_left > 0 and w > 0 else w
        last = w + 1 if spill_right > 0 and w + 1 < words else w
        top, stop = max(b - reach, 0), min(b + reach + 1, bins)
        for v in range(first, last + 1):
            if v == w:
                within = wide
            elif v < w:
                within = ALL << np.uint64(64 - spill_left)
            else:
                within = first_bits(spill_right)
            column, new, known = unreached[index(v)], fresh[index(v)], read[index(v)]
            if v < leftmost or v > rightmost:
                leftmost, rightmost = min(leftmost, v), max(rightmost, v)
                known[0] = known[1] = top
            if top < known[0]:
                _read(cells, beams, v, top, known[0], level, column)
                known[0] = top
            if stop > known[1]:  # and some more, since regions mostly go on outward
                end = min(stop + reach, bins)
                _read(cells, beams, v, known[1], end, level, column)
                known[1] = end
            # Few of the bins gain cells, and finding those first takes no branch.
            gaining = NONE
            for k in range(stop - top):
                gaining |= np.uint64(column[index(top + k)] & within != NONE) << np.uint64(k)
            while gaining:
                a = top + lowest(gaining)
                gaining &= gaining - ONE
                queue[index(tail & wrap)] = v << 16 | a  # kept only if the tail moves
                tail += int(new[index(a)] == NONE)
                new[index(a)] |= column[index(a)] & within
                column[index(a)] &= ~within
    return (size if size <= max_size else TOO_LARGE), (near, far, left, right)


@shared
def move_seen(maps: Array, box: Box, kind: int, trial: int) -> None:
    """Add the filled region to the bitmap `kind`, and clear it from SEEN."""
    near, far, left, right = box
    for w in range(max(left, 0), right + 1):
        for b in range(max(near, 0), far + 1):
            if trial and maps[STAMP, w, b] != np.uint64(trial):
                maps[STAMP, w, b] = trial
                maps[FITTED, w, b] = maps[FAILED, w, b] = NONE
            maps[kind, w, b] |= maps[SEEN, w, b]
            maps[SEEN, w, b] = NONE


@shared
def write_spans(maps: Array, box: Box, spans: Array, count: int) -> int:
    """Append the filled region to `spans[:count]`, and return the new count."""
    near, far, left, right = box
    for b in range(near, far + 1):
        carry, inside = NONE, 0
        for w in range(left, right + 1):
            word = maps[SEEN, index(w), index(b)]
            edges = word ^ (word << ONE | carry)
            carry = word >> np.uint64(63)
            while edges:
                spans[index(count), 0] = b
                spans[index(count), 1 + inside] = 64 * w + lowest(edges)
                count += inside
                inside ^= 1
                edges &= edges - ONE
        if inside:
            spans[count, 2] = 64 * right + 64
            count += 1
    return count
