"""The extra features from the stages' sums, for all segments at once on the host."""

from math import comb

import numpy as np

from fls_gpu.kernels.extras import shape, texture
from fls_gpu.kernels.jit import Array

Columns = dict[str, Array]
SOFT = 0.01  # of the area: what a zone or ring is padded with, so that an empty one gives 0


def deviation(columns: Columns) -> Array:
    """The unit of z. One count more than the deviation keeps it finite in an even segment."""
    return np.asarray(columns["std_intensity"] + 1)


def of_shape(sums: Array, columns: Columns, step: Array) -> Columns:
    """The features of size, shape and the layout of brightness."""
    area, count = columns["area"], columns["pixel_count"]
    extents = sums["reach"].sum(1)
    length, across = extents.max(1), extents[:, len(shape.ANGLES) // 2]
    depth = (columns["bin_max"] - columns["bin_min"] + 1) * step
    grain_u, grain_v = sums["grain_u"] / area, sums["grain_v"] / area
    m = _means(sums["moments"])
    uu, vv = m[2, 0] + grain_u, m[0, 2] + grain_v
    rr, su, sv = uu + vv, np.sqrt(uu), np.sqrt(vv)
    bright = _means(sums["highlight"])
    h = _centred(bright)
    hh = h[2, 0] + h[0, 2] + grain_u + grain_v
    found = {
        "length": length,
        "range_extent": depth,
        "cross_extent": across,
        "box_fill": area / (depth * across),
        "disc_fill": area / (np.pi / 4 * length**2),
        "roundness": 4 * np.pi * area / columns["perimeter"] ** 2,
        "alignment": (uu - vv) / rr,
        "cross_skew": abs(m[0, 3]) / (vv * sv),
        "taper": m[1, 2] / (su * vv),
        "range_kurtosis": m[4, 0] / uu**2,
        "radial_kurtosis": (m[4, 0] + 2 * m[2, 2] + m[0, 4]) / rr**2,
        "threefold": np.hypot(m[3, 0] - 3 * m[1, 2], 3 * m[2, 1] - m[0, 3]) / rr**1.5,
        "fourfold": np.hypot(m[4, 0] - 6 * m[2, 2] + m[0, 4], 4 * (m[3, 1] - m[1, 3])) / rr**2,
        "max_intensity": sums["brightest"],
        "intensity_skew": sums["cubes"] / count,
        "highlight_shift": bright[1, 0] / su,
        "highlight_spread": np.sqrt(hh / rr),
        "highlight_taper": h[1, 2] / hh**1.5,
        "highlight_kurtosis": (h[4, 0] + 2 * h[2, 2] + h[0, 4]) / hh**2,
    }

    def mean(part: Array, power: int) -> Array:
        return np.asarray(part[:, power] / (part[:, 0] + SOFT * area))

    zones, rings = sums["zones"], sums["rings"]
    for k, band in enumerate(("near", "middle", "far")):
        found[f"{band}_centre"] = mean(zones[:, k, 0], 1)
        found[f"{band}_flanks"] = mean(zones[:, k, 1], 1)
    return found | {
        "near_variation": mean(zones[:, 0].sum(1), 2),
        "middle_variation": mean(zones[:, 1].sum(1), 2),
        "core_brightness": mean(rings[:, 0], 1),
        "outer_brightness": mean(rings[:, 2], 1),
        "core_variation": mean(rings[:, 0], 2),
        "core_share": rings[:, 0, 0] / area,
        "inner_share": rings[:, 1, 0] / area,
    }


def _means(sums: Array) -> dict[tuple[int, int], Array]:
    """The mean of u^p v^q at [p, q]."""
    return dict(zip(shape.POWERS, (sums / sums[:, :1]).T, strict=True))


def _centred(m: dict[tuple[int, int], Array]) -> dict[tuple[int, int], Array]:
    """The same means with u and v counted from their own means, by the binomial theorem."""
    u, v = (np.vander(-mean, 5, increasing=True).T for mean in (m[1, 0], m[0, 1]))
    m = {(p, q): np.sum([comb(p, k) * u[p - k] * m[k, q] for k in range(p + 1)], 0) for p, q in m}
    return {
        (p, q): np.sum([comb(q, k) * v[q - k] * m[p, k] for k in range(q + 1)], 0) for p, q in m
    }


def of_texture(sums: Array, columns: Columns) -> Columns:
    """The features of the gradients."""
    cells, unit = np.minimum(columns["pixel_count"], texture.MOST_CELLS), deviation(columns)
    fine, medium, coarse = sums["fine"], sums["medium"], sums["coarse"]

    def share(scale: Array, part: Array) -> Array:
        """A count of noise is added to each gradient's energy, so an even segment has no grain."""
        return np.asarray(part / (scale["energy"] + cells))

    return {
        "speckle": sums["speckle"] / cells / unit,
        "fine_gradient": np.sqrt(fine["energy"] / cells) / unit,
        "fine_banding": share(fine, fine["real2"]),
        "fine_squareness": share(fine, np.hypot(fine["real4"], fine["imag4"])),
        "medium_coherence": share(medium, np.hypot(medium["real2"], medium["imag2"])),
        "medium_banding": share(medium, medium["real2"]),
        "medium_ridges": medium["ridge"] / cells / unit,
        "coarse_step": np.sqrt(coarse["energy"] / cells),
        "coarse_gradient": np.sqrt(coarse["energy"] / cells) / unit,
        "coarse_coherence": share(coarse, np.hypot(coarse["real2"], coarse["imag2"])),
        "coarse_banding": share(coarse, coarse["real2"]),
        "coarse_ridges": coarse["ridge"] / cells / unit,
    }


def of_surroundings(sums: Array, columns: Columns) -> Columns:
    """The features of contrast and shadow. A side with no valid cell takes the others' mean."""
    own, sides = columns["mean_intensity"], sums["sides"]
    count, total, squares = sides.sum(1).T
    level = np.where(count > 0, total / np.maximum(count, 1), own)
    noise = np.sqrt(count * squares - total * total) / np.maximum(count, 1) + 1
    counts, totals, _ = sides.T
    _, behind, beside = np.where(counts > 0, totals / np.maximum(counts, 1), level)
    darkness, rows = sums["shadows"].T
    near, far = darkness / np.maximum(rows, 1)
    return {
        "contrast": own - level,
        "contrast_to_noise": (own - level) / noise,
        "back_contrast": own - behind,
        "side_contrast": own - beside,
        "near_shadow": near,
        "far_shadow": far,
    }
