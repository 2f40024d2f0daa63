"""The cells that regions grow from. A seed is one integer, `level << 32 | bin << 16 | beam`."""

from fls_gpu.kernels.bits import NONE, ONE, at_least, lowest
from fls_gpu.kernels.fill import (
    STRONG,
)
from fls_gpu.kernels.jit import Array, index, shared, widened
from fls_gpu.kernels.peaks import LEVEL, SEED, START, STOP


@shared
def unpack(seed: int) -> tuple[int, int, int]:
    return seed >> 32, seed >> 16 & 0xFFFF, seed & 0xFFFF


@shared
def of_peaks(cells: Array, peaks: Array, counts: Array, seeds: Array) -> int:
    """Write the peaks' seeds, and return how many.

    Excluded cells have been zeroed; a seed among them moves to what is left of its peak.
    """
    n = 0
    for j in range(len(counts)):
        for k in range(counts[j]):
            b, level = widened(peaks[k, j, SEED]), widened(peaks[k, j, LEVEL])
            if not cells[b * len(counts) + j]:
                b = widened(peaks[k, j, START])
                while b + 1 < peaks[k, j, STOP] and not cells[b * len(counts) + j]:
                    b += 1
            if cells[b * len(counts) + j]:
                seeds[n] = level << 32 | b << 16 | j
                n += 1
    return n


@shared
def mark_strong(
    f: int, lo: int, hi: int, flat: Array, beams: int, start_bin: int, level: int, maps: Array
) -> None:
    """Put the cells of at least `level` in STRONG; a lane is a bin."""
    cells, strong = flat[f], maps[f, STRONG]
    for b in range(lo, hi):
        for w in range(len(strong)):
            word = at_least(cells, b * beams + 64 * w, beams - 64 * w, level)
            strong[w, index(b)] = word if b >= start_bin else NONE


@shared
def at_corners(strong: Array, level: int, seeds: Array) -> int:
    """Write a seed for each strong cell with none before it or to its left, and return how many.

    Every other strong cell is joined to one of those.
    """
    n = 0
    for w in range(len(strong)):
        column, before = strong[w], NONE
        for b in range(len(column)):
            corners, before = column[b] & ~(before | column[b] << ONE), column[b]
            while corners:
                seeds[index(n)] = level << 32 | b << 16 | 64 * w + lowest(corners)
                n += 1
                corners &= corners - ONE
    return n


@shared
def sort_by_level(seeds: Array, n: int, tally: Array) -> None:
    """Radix sort `seeds[0, :n]`, lowest level first, by way of `seeds[1]`."""
    for byte in range(2):
        source, target, shift = seeds[byte], seeds[1 - byte], 32 + 8 * byte
        for digit in range(257):
            tally[digit] = 0
        for i in range(n):
            tally[(source[i] >> shift & 255) + 1] += 1
        if byte and tally[1] == n:  # every level has 8 bits
            for i in range(n):
                target[i] = source[i]
            return
        for digit in range(256):
            tally[digit + 1] += tally[digit]
        for i in range(n):
            digit = source[i] >> shift & 255
            target[index(tally[digit])] = source[i]
            tally[digit] += 1
