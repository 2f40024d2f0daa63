"""Sums over a segment's own cells."""

from fls_gpu.kernels.jit import Array, shared


@shared
def inside(
    f: int,
    lo: int,
    hi: int,
    images: Array,
    valid: Array,
    ranges: Array,
    edges: Array,
    spans: Array,
    bounds: Array,
    firsts: Array,
    rows: Array,
) -> None:
    for s in range(firsts[f] + lo, min(firsts[f] + hi, firsts[f + 1])):
        row = rows[s]
        for i in range(bounds[s], bounds[s + 1]):
            b = int(spans[i, 0])
            for j in range(spans[i, 1], spans[i, 2]):
                row[0] = max(row[0], float(images[f, b, j]))
            for k in range(2):
                j = spans[i, 1 + k] - k
                other = b + 8
                if valid[f, 0, j] <= other < valid[f, 1, j]:
                    row[1] += images[f, other, j]
                    row[2] += 1
