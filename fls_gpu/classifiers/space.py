"""The scaled feature space in which rows are compared.

Arrays of rows are [feature, row], on NumPy or CuPy, except stored points: [point, feature].
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, Any]
SCALINGS = ("log", "minmax")
BALLS = 256


def fit_scaling(values: NDArray[np.float32], scaling: str) -> Arrays:
    """`minmax` is the paper's. `log` standardises asinh(value / knee).

    Sizes span decades, so they compare best as ratios. asinh is a logarithm beyond its knee,
    and takes zero and negative values.
    """
    if scaling == "minmax":
        found = {"centre": values.min(1), "spread": np.ptp(values, axis=1)}
    else:
        values = values[:, :: 1 + values.shape[1] // 50_000]
        knee = np.array([_knee(row) for row in values], np.float32)
        bent = np.arcsinh(values / knee[:, None].astype(float))
        found = {"knee": knee, "centre": bent.mean(1), "spread": bent.std(1)}
    constant = found["spread"] <= 1e-6 * np.abs(found["centre"])
    found["spread"] = np.where(constant, 1, found["spread"])
    return {name: array.astype(np.float32) for name, array in found.items()}


def _knee(values: NDArray[np.float32]) -> float:
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 1.0
    # Near zero, a feature of both signs is noise, which a logarithm would stretch.
    return max(float(np.quantile(sizes, 0.5 if values.min() < 0 else 0.05)), 1e-20)


def scale(values: Any, scaling: Arrays, xp: Any = np) -> Any:
    """Rows in the scaled space, held within bounds that keep every kernel finite."""
    with np.errstate(over="ignore"):
        if "knee" in scaling:
            values = xp.arcsinh(values / scaling["knee"][:, None])
        scaled = (values - scaling["centre"][:, None]) / scaling["spread"][:, None]
    return xp.clip(scaled, -1e6, 1e6)


def squared_distances(points: Any, rows: Any, xp: Any = np) -> Any:
    """[point, row], as one matrix product: |p|^2 - 2 p.r + |r|^2."""
    left = xp.hstack([-2 * points, (points**2).sum(1, keepdims=True), xp.ones_like(points[:, :1])])
    right = xp.vstack([rows, xp.ones_like(rows[:1]), (rows**2).sum(0, keepdims=True)])
    return left @ right


def nearest(points: Any, rows: Any) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Each row's nearest point, and the distance to it."""
    index, squared = np.empty(rows.shape[1], np.intp), np.empty(rows.shape[1], np.float32)
    for start in range(0, rows.shape[1], 2048):
        part = slice(start, start + 2048)
        distances = squared_distances(points, rows[:, part])
        index[part], squared[part] = distances.argmin(0), distances.min(0)
    return index, np.sqrt(squared.clip(0))


def fit_cover(rows: NDArray[np.float32], margin: float) -> Arrays:
    """A few balls that hold everything within `margin` of any row.

    Each centre is the row farthest from the earlier ones, which keeps the balls small.
    """
    pool = np.ascontiguousarray(rows[:, :: 1 + rows.shape[1] // 10_000])
    distance = np.full(pool.shape[1], np.inf)
    chosen: list[int] = []
    while len(chosen) < BALLS and distance.max() > 0:
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, ((pool - pool[:, chosen[-1:]]) ** 2).sum(0))
    centres = np.ascontiguousarray(pool[:, chosen].T)
    radii = np.zeros(len(centres), np.float32)
    np.maximum.at(radii, *nearest(centres, rows))
    return {"centres": centres, "radii": radii + np.float32(margin)}


def covered(rows: Any, cover: Arrays, xp: Any = np) -> Any:
    """Whether each row lies in any ball."""
    return (squared_distances(cover["centres"], rows, xp) <= cover["radii"][:, None] ** 2).any(0)
