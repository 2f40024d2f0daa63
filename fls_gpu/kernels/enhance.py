"""Insonification correction in fixed point, so that every device gives the same integers."""

import numpy as np

from fls_gpu.kernels.jit import Array, shared, widened

# Fractional bits of a gain, by bytes per sample: either way the error is far below one count.
GAIN_BITS = (0, 12, 20)


@shared
def apply_gain(f: int, lo: int, hi: int, frames: Array, gain: Array, out: Array) -> None:
    """`out = round(frames * gain)`, clipped to the sample type."""
    top = (1 << 8 * frames.itemsize) - 1
    shift = GAIN_BITS[frames.itemsize]
    for b in range(frames.shape[1]):
        row, gains, result = frames[f, b, lo:hi], gain[b, lo:hi], out[f, b, lo:hi]
        for j in range(hi - lo):
            product = widened(row[j]) * widened(gains[j]) + (1 << shift - 1)
            result[j] = min(np.int32(product >> shift), np.int32(top))


@shared
def apply_offset(f: int, lo: int, hi: int, frames: Array, offset: Array, out: Array) -> None:
    """`out = frames + offset`, clipped to the sample type."""
    narrow = offset.dtype.type
    top = narrow((1 << 8 * frames.itemsize) - 1)
    for b in range(frames.shape[1]):
        row, offsets, result = frames[f, b, lo:hi], offset[b, lo:hi], out[f, b, lo:hi]
        for j in range(hi - lo):
            result[j] = min(max(narrow(narrow(row[j]) + offsets[j]), narrow(0)), top)


@shared
def blank(f: int, lo: int, hi: int, images: Array, valid: Array) -> None:
    """Zero the cells outside each beam's valid bins. Levels are at least 1, so none joins them."""
    for j in range(lo, hi):
        for b in range(valid[f, 0, j]):
            images[f, b, j] = 0
        for b in range(valid[f, 1, j], images.shape[1]):
            images[f, b, j] = 0
