"""Sums of the gradients at some of a segment's cells, on the grid of bins and beams."""

import numpy as np

from fls_gpu.kernels.extras import COUNT, LEFT, RIGHT
from fls_gpu.kernels.extras.surroundings import sample
from fls_gpu.kernels.jit import Array, index, shared, summing, widened

MOST_CELLS = 256
SCALES = ("fine", "medium", "coarse")  # the neighbours are 2, 4 and 8 cells away
# With the gradient as the complex number g = along + i across: |g|^2, g^2, g^4 / |g|^2; and the
# size of the second difference across the beams.
SCALE = [(name, "f8") for name in ("energy", "real2", "imag2", "real4", "imag4", "ridge")]
SUMS = np.dtype([("speckle", "f8"), *((name, SCALE) for name in SCALES)])


@shared
def _add_gradient(
    image: Array, valid: Array, b: int, j: int, reach: int, clear: bool, sums: Array, at: int
) -> None:
    """Prewitt's operator, spread out. A cell that is not valid counts as the centre does.

    `clear` says that all nine are valid.
    """
    centre = widened(image[index(b), index(j)])
    along = across = ridge = 0
    for down in range(-1, 2):
        for right in range(-1, 2):
            if clear:
                value = widened(image[index(b + down * reach), index(j + right * reach)]) - centre
            else:
                value = widened(sample(image, valid, b + down * reach, j + right * reach))
                value = value - centre if value >= 0 else 0
            along += down * value
            across += right * value
            ridge += (2 - 3 * right * right) * value
    x, y = along / 3, across / 3
    energy, real, imag = x * x + y * y, x * x - y * y, 2 * x * y
    sums[at] += energy
    sums[at + 1] += real
    sums[at + 2] += imag
    sums[at + 3] += (real * real - imag * imag) / (energy + 1)
    sums[at + 4] += 2 * real * imag / (energy + 1)
    sums[at + 5] += abs(ridge) / 3


@summing
def texture(
    f: int,
    lo: int,
    hi: int,
    firsts: Array,
    spans: Array,
    bounds: Array,
    known: Array,
    images: Array,
    valids: Array,
    rows: Array,
) -> None:
    """SUMS over a cell from each of MOST_CELLS equal shares of the cells, or over all of them."""
    image, valid = images[f], valids[f]
    for s in range(firsts[f] + lo, min(firsts[f] + hi, firsts[f + 1])):
        sums, count = rows[s], int(known[s, COUNT])
        shares, i, passed = min(count, MOST_CELLS), bounds[s], 0
        near, far, beams = 0, len(image), image.shape[1]
        for j in range(max(int(known[s, LEFT]) - 8, 0), min(int(known[s, RIGHT]) + 9, beams)):
            near, far = max(near, valid[0, j]), min(far, valid[1, j])
        for k in range(shares):
            # An even stride would stay on one beam of a segment that is a stride wide.
            spread = (k * count + k * 157 % MOST_CELLS * count // MOST_CELLS) // MOST_CELLS
            cell = k if shares == count else spread
            while cell >= passed + int(spans[i, 2] - spans[i, 1]):
                passed += int(spans[i, 2] - spans[i, 1])
                i += 1
            b, j = int(spans[i, 0]), int(spans[i, 1]) + cell - passed
            behind = sample(image, valid, b + 1, j)
            sums[0] += abs(behind - int(image[b, j])) if behind >= 0 else 0
            clear = near + 8 <= b < far - 8 and 8 <= j < beams - 8
            for scale in range(3):
                _add_gradient(image, valid, b, j, 2 << scale, clear, sums, 1 + 6 * scale)
