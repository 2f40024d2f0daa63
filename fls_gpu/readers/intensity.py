"""Turn pixels of any type or colour into 8- or 16-bit intensity, or refuse them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fls_gpu.errors import SourceError

Pixels = NDArray[Any]  # [row, column], or [row, column, channel] with RGB or BGR and perhaps alpha


def as_samples(values: Pixels, fractions: bool | None = None) -> Pixels:
    """Values as uint8 or uint16. Whole numbers are kept; fractions, 0 to 1, span 0 to 65,535.

    `fractions` says which of the two a floating-point source holds, where other frames tell.
    """
    kind = values.dtype.kind
    if kind == "b" or (kind == "u" and values.itemsize <= 2):
        return values.astype(f"u{values.itemsize}", copy=False)
    if kind not in "uif":
        raise SourceError(f"its values are of type {values.dtype}; save them as uint8 or uint16")
    if kind == "f":
        values = np.where(np.isnan(values), np.float32(0), values)
    low, high = values.min(), values.max()
    if kind == "f" and (high <= 1 if fractions is None else fractions):
        if low >= 0 and high <= 1:
            return np.rint(values * 65535.0).astype(np.uint16)
    elif low >= 0 and int(min(high, 1e9) if kind == "f" else high) <= 65535:
        whole = values.astype(np.uint16)
        if kind != "f" or (whole == values).all():
            return whole
    raise SourceError(
        f"its {values.dtype} values run from {low:g} to {high:g}, and only whole numbers from 0 to "
        "65,535 or fractions from 0 to 1 are read; scale the recording to one of these"
    )


def log_samples(values: Pixels) -> Pixels:
    """32-bit samples as 2048 * log2(1 + value), which keeps weak echoes and strong ones apart."""
    scaled = np.log2(values.astype(np.float32) + 1) * 2048
    samples: Pixels = np.minimum(np.rint(scaled), 65535).astype(np.uint16)
    return samples


def brightness(pixels: Pixels) -> Pixels:
    """The strongest colour channel, which undoes a tint. Transparent pixels are 0."""
    if pixels.ndim == 2:
        return pixels
    channels = pixels.shape[2]
    grey = pixels[..., 0]
    if channels >= 3:
        grey = np.maximum(np.maximum(grey, pixels[..., 1]), pixels[..., 2])
    if channels in (2, 4) and (opaque := pixels[..., -1] > 0).any():
        grey = grey * opaque
    return np.ascontiguousarray(grey)


def check_one_hue(colours: Pixels) -> None:
    """Refuse colours `[pixel, channel]` whose brightness does not stand for intensity."""
    if colours.shape[1] == 4:
        colours = colours[colours[:, 3] > 0]
    if colours.shape[1] < 3 or (colours[:, :2] == colours[:, 1:3]).all():
        return
    rgb = np.ascontiguousarray(colours[:, :3].T) * np.float32(255 / np.iinfo(colours.dtype).max)
    value, chroma = rgb.max(0), rgb - rgb.mean(0)
    strength = np.sqrt((chroma**2).sum(0))
    coloured = strength > 16  # less is the noise of lossy compression
    if coloured.sum() <= 0.02 * (value > 24).sum() and value.min() < 48:
        return  # grey, perhaps with a coloured grid or cursor
    if not coloured.any():
        return
    hues = chroma[:, coloured] / strength[coloured]
    usual = hues.mean(1)
    other_hues = (usual @ hues <= np.cos(np.radians(25)) * np.linalg.norm(usual)).mean()
    # A tint rises from black, so its colour grows with its brightness; a map from white does not.
    fades = ((value - value.mean()) * strength).mean() < -0.3 * value.std() * strength.std() - 1
    if fades or other_hues > (0.01 if value.min() < 48 else 0):
        raise SourceError(
            "it is drawn with a colour map that cannot be turned back into intensity; "
            "export it in grey or in one hue on black"
        )
