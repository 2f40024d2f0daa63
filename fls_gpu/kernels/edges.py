"""A table of the beams' edges, from which cells are measured in the x-y plane.

A cell is the triangle from the sonar to its two far corners, less that to its two near corners.
A triangle's area and moments are a power of its range times a term of its beam, so those of a
span are a difference of powers times a difference of running sums over the beams.
"""

import numpy as np

from fls_gpu.kernels.jit import Array

AREA, X, Y, XX, XY, YY, CHORDS, CHORD, SIN, COS = range(10)  # columns of the table of edges


def edge_table(bearing_edges: Array) -> Array:
    """For each beam edge: sums over the beams to its left, the next chord, and its direction."""
    angles = np.radians(bearing_edges)
    x, y, turn = np.sin(angles), np.cos(angles), np.diff(angles)
    x0, x1, y0, y1 = x[:-1], x[1:], y[:-1], y[1:]
    area, chord = np.sin(turn) / 2, 2 * np.sin(turn / 2)
    terms = [
        area,
        area * (x0 + x1) / 3,
        area * (y0 + y1) / 3,
        area * (x0 * x0 + x0 * x1 + x1 * x1) / 6,
        area * (2 * x0 * y0 + x0 * y1 + x1 * y0 + 2 * x1 * y1) / 12,
        area * (y0 * y0 + y0 * y1 + y1 * y1) / 6,
        chord,
    ]
    table = np.zeros((len(angles), 10))
    table[1:, :CHORD] = np.cumsum(terms, axis=1).T
    table[:-1, CHORD], table[:, SIN], table[:, COS] = chord, x, y
    return table
