"""Give every image of a recording the outline that a fixed sample of its images shows.

Fitting each image alone would make outlines jitter, and finds none in a black image.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from fls_gpu.geometry import Floats
from fls_gpu.readers.fan import Fan
from fls_gpu.readers.intensity import Pixels
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.outline import (
    Mask,
    background,
    contrast,
    fit_envelope,
    fit_sharp,
    inscribed,
    is_square,
    probe,
)

Fans = tuple[Fan, ...]


def sample_positions(count: int) -> list[int]:
    """Which images to survey. Those that come first stay the same as a recording grows."""
    early = [0, 1, 2, 3, *(4**power for power in range(1, 12))]
    spread = [(count - 1) * step // 11 for step in range(12)]
    return [position for position in dict.fromkeys(early + spread) if 0 <= position < count]


def survey(images: Iterable[Pixels], one_outline: bool = False) -> Fans:
    """The outlines among grey images. `one_outline` says that they are frames of one clip."""
    by_shape: dict[tuple[int, ...], list[Pixels]] = {}
    for image in images:
        if (blank := background(image)) is not None:
            by_shape.setdefault(image.shape, []).append(contrast(image, blank))
    found: list[Fan] = []
    for lits in by_shape.values():
        found += (not one_outline and _apart(lits)) or _together(lits)
    return tuple(found)


def choose(image: Pixels, fans: Fans, options: ReadOptions) -> Fan | None:
    """The outline of a grey image, from those surveyed if one fits; None if it is polar."""
    fans = tuple(fan for fan in fans if fan.shape == image.shape)
    blank = background(image)
    if blank is not None:
        if shown := next((fan for fan in fans if _shows(image, blank, fan)), None):
            return shown
        lit = contrast(image, blank)
        own = fit_sharp(lit)
        if own and is_square(own):
            return next((_widened(fan, own) for fan in fans if _same_edges(fan, own)), own)
        spills = [_spill(image, blank, fan) for fan in fans]
        if spills and min(spills) < 0.25:
            return fans[int(np.argmin(spills))]
        if own:  # askew, and not merely a known fan with one side in shadow
            return own
        if options.fov and _shows(image, blank, guess := inscribed(image.shape, options.fov)):
            return guess
    if options.layout == "fan":
        return fans[0] if fans else None
    return None


def _apart(lits: Sequence[Pixels]) -> list[Fan]:
    """The outlines that single images show, each fitted again to the first few that share it."""
    fans: list[Fan] = []
    members: list[list[Pixels]] = []
    for lit in lits:
        same = next((i for i, fan in enumerate(fans) if _shows(lit, 0, fan)), None)
        if same is None and (own := fit_sharp(lit)):
            same = next((i for i, fan in enumerate(fans) if _same_edges(fan, own)), len(fans))
            if same == len(fans):
                fans.append(own)
                members.append([])
            fans[same] = _widened(fans[same], own)
        if same is not None:
            members[same].append(lit)
    for index, shared in enumerate(members):
        refit = fit_sharp(_mean(shared[:6])) if len(shared) > 1 else None
        if refit and _same_edges(refit, fans[index]):
            fans[index] = replace(_widened(refit, fans[index]), level=fans[index].level)
    return [fan for fan in fans if is_square(fan)] or fans


def _mean(lits: Sequence[Pixels]) -> Pixels:
    """Rounded up, so that a pixel is lit if it is in any image."""
    total = reduce(np.add, lits[1:], lits[0].astype(np.uint32))
    return (total + len(lits) - 1) // len(lits)


def _together(lits: Sequence[Pixels]) -> list[Fan]:
    """The outline of images that show it only between them."""
    brightest, darkest = reduce(np.maximum, lits), reduce(np.minimum, lits)
    step = max(1.0, int(brightest.max()) / 255)
    sharp = fit_sharp(_mean(lits)) or fit_sharp(brightest)
    if sharp:
        return [sharp]
    for level in (0, 16 * step):
        echoes = _without_labels(brightest > level, darkest > 100 * step)
        # Echoes vary, where a mask or a drawing has few values.
        if (
            echoes is not None
            and len(np.unique(brightest[echoes])) > 12
            and (fan := fit_envelope(echoes))
        ):
            return [replace(fan, level=level)]
    return []


def _without_labels(lit: Mask, always_bright: Mask) -> Mask | None:
    """Lit pixels less small patches that stay bright; None if too little is left to outline."""
    from scipy import ndimage

    patches, count = ndimage.label(lit, np.ones((3, 3)))
    keep = np.arange(count + 1) > 0
    boxes = ndimage.find_objects(patches)
    for patch in np.unique(patches[always_bright & lit]):
        keep[patch] = min(patches[boxes[patch - 1]].shape) > max(24, len(lit) // 25)
    echoes: Mask = keep[patches]
    return echoes if keep.sum() >= 30 or echoes.mean() > 0.08 else None


def _lit_share(image: Pixels, blank: int, fan: Fan, angles: Floats, radii: Floats) -> float | None:
    """How many of some points are lit, or None if the image holds too few of them."""
    values = probe(image, fan, angles, radii)
    return float((abs(values - blank) > fan.level).mean()) if len(values) > 4 else None


def _edge_shares(image: Pixels, blank: int, fan: Fan, outside: float) -> list[float | None]:
    radii = np.linspace(fan.near + 4, fan.far - 2, 96)
    angles = fan.half + outside / radii
    return [_lit_share(image, blank, fan, side * angles, radii) for side in (-1, 1)]


def _spill(image: Pixels, blank: int, fan: Fan) -> float:
    """How much is lit just outside the fan, along its worst edge or arc."""
    angles = np.linspace(-fan.half, fan.half, 96)
    arcs = [_lit_share(image, blank, fan, angles, np.full(96, fan.far + 2.5))]
    if fan.near > 6:  # only its middle, which holds however the image was squeezed
        arcs.append(_lit_share(image, blank, fan, angles / 3, np.full(96, fan.near - 2.5)))
    return max(share or 0.0 for share in arcs + _edge_shares(image, blank, fan, 2))


def _shows(image: Pixels, blank: int, fan: Fan) -> bool:
    """Whether the image is lit up to both edges of the fan and no farther."""
    inside = min(share or 0.0 for share in _edge_shares(image, blank, fan, -1.5))
    return inside > 0.4 and _spill(image, blank, fan) < 0.15


def _same_edges(one: Fan, other: Fan) -> bool:
    ends = other.points([[-other.half], [other.half]], [max(other.near, other.far / 10), other.far])
    angles, radii = one.polar(*ends)
    return bool((abs(angles - [[-one.half], [one.half]]) * radii < 2.5).all())


def _widened(fan: Fan, other: Fan) -> Fan:
    """The fan, reaching as near and as far as another with the same edges clearly does."""
    _, (near, far) = fan.polar(*other.points(0, [other.near, other.far]))
    near = round(near * 4) / 4 if near < fan.near - 3 else fan.near
    return replace(fan, near=near, far=round(far * 4) / 4 if far > fan.far + 3 else fan.far)
