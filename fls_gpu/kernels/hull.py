"""The area of a segment's convex hull, from its nearest and farthest corner on each beam edge."""

import numpy as np

from fls_gpu.kernels.edges import COS, SIN
from fls_gpu.kernels.jit import Array, index, shared, widened

NEAR, FAR, HULL_EDGE, HULL_BIN = range(4)  # rows of a lane's scratch
UNSET = -1


@shared
def _corner(edges: Array, start: float, step: float, edge: int, b: int) -> tuple[float, float]:
    range_ = start + b * step
    return range_ * edges[index(edge), SIN], range_ * edges[index(edge), COS]


@shared
def _outliers(
    edges: Array, start: float, step: float, left: int, right: int, side: int, scratch: Array
) -> int:
    """List in HULL_EDGE the beam edges whose corner may be on this side of the hull.

    A corner is inside if there is one to its left and one to its right that lie farther out in
    the direction that the segment faces. This takes no branch, unlike the monotone chain.
    """
    listed, extreme, outward = scratch[HULL_EDGE], scratch[side], 1.0 if side == FAR else -1.0
    last = right + 1
    ahead_x = outward * (edges[left, COS] - edges[last, COS])
    ahead_y = outward * (edges[last, SIN] - edges[left, SIN])
    n, best = 0, -np.inf
    for edge in range(left, last):
        x, y = _corner(edges, start, step, edge, extreme[index(edge)])
        out = x * ahead_x + y * ahead_y if extreme[index(edge)] != UNSET else -np.inf
        listed[index(n)] = edge
        n, best = n + int(out > best), max(out, best)
    back, summit, best = len(listed) - 1, widened(listed[index(n - 1)]), -np.inf
    for edge in range(last, summit, -1):
        x, y = _corner(edges, start, step, edge, extreme[index(edge)])
        out = x * ahead_x + y * ahead_y if extreme[index(edge)] != UNSET else -np.inf
        listed[index(back)] = edge
        back, best = back - int(out > best), max(out, best)
    for k in range(back + 1, len(listed)):
        listed[index(n)] = listed[index(k)]
        n += 1
    return n


@shared
def hull_side(
    edges: Array, start: float, step: float, left: int, right: int, side: int, scratch: Array
) -> float:
    """The area between the sonar and the NEAR or FAR side of the convex hull.

    Only the nearest and farthest corner on each beam edge can be on the hull, and they are
    already in order of bearing, so one pass of the monotone chain finds a side.
    """
    chain_edge, chain_bin, extreme = scratch[HULL_EDGE], scratch[HULL_BIN], scratch[side]
    n, outward = 0, 1.0 if side == FAR else -1.0
    x0 = y0 = x1 = y1 = 0.0  # the chain's last two corners
    for k in range(_outliers(edges, start, step, left, right, side, scratch)):
        edge = chain_edge[index(k)]
        b = extreme[index(edge)]
        x, y = _corner(edges, start, step, edge, b)
        while n >= 2 and outward * ((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) >= 0:
            n -= 1
            x1, y1, last = x0, y0, index(max(n - 2, 0))
            x0, y0 = _corner(edges, start, step, chain_edge[last], chain_bin[last])
        chain_edge[index(n)], chain_bin[index(n)] = edge, b
        x0, y0, x1, y1, n = x1, y1, x, y, n + 1
    area = x0 = y0 = 0.0
    for i in range(n):
        x1, y1 = _corner(edges, start, step, chain_edge[i], chain_bin[i])
        area, x0, y0 = area + x1 * y0 - x0 * y1, x1, y1
    return area / 2
