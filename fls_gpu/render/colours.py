"""How samples and classes become colours."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from fls_gpu.schema import BACKGROUND, UNKNOWN

PAPER = "#14181f"  # around the fan
INK = "#e6e9ee"
FAINT_INK = "#9aa5b4"

_UNCLASSIFIED = "#fff3c4"
_NAMED = {  # the five classes are from Okabe and Ito's palette
    "pole": "#f0e442",
    "hull": "#56b4e9",
    "stone": "#d55e00",
    "fish": "#009e73",
    "swimmer": "#cc79a7",
    BACKGROUND: "#8c8c8c",
    UNKNOWN: "#8c8c8c",
}
_OTHERS = (  # spread in lightness as well as in hue, and all readable on black
    *("#e69f00", "#3d7eff", "#44ddbb", "#ee3377", "#bbcc33", "#aa66ff"),
    *("#ffaabb", "#99ddff", "#ff7755", "#33aa44", "#b08850", "#00a5c0"),
)
_MEDIAN_GREY = 0.18
_GAMMAS = (0.7, 1.15)  # least and greatest


def class_colour(name: str | None, classes: Iterable[str] = ()) -> str:
    """A class's colour as `#rrggbb`, the same in every process; no name means unclassified.

    Two of a user's own names can fall on one colour. Given all `classes`, up to 12 never do.
    """
    if not name:
        return _UNCLASSIFIED
    if name.casefold() in _NAMED:
        return _NAMED[name.casefold()]
    free: list[str] = []
    for other in sorted({c for c in classes if c < name and c.casefold() not in _NAMED} | {name}):
        free = free or list(_OTHERS)
        colour = free.pop(crc32(other.encode(errors="replace")) % len(free))
    return colour


@dataclass(frozen=True)
class Tone:
    """The display curve, `255 * (sample / white) ** gamma`."""

    white: float
    gamma: float = _GAMMAS[0]

    @staticmethod
    def of(samples: NDArray[Any]) -> "Tone":
        """The curve for a frame. A video should keep the first frame's.

        White is the top of the 8, 10, 12, 14 or 16 bits in use, a few stray samples aside. Gamma
        brings the median near a dark grey: it lifts a linear seabed and darkens a logarithmic one.
        """
        some = np.sort(samples[:: len(samples) // 48 + 1, :: samples.shape[1] // 48 + 1], None)
        bits = int(some[len(some) * 998 // 1000]).bit_length()
        white = 2 ** max(8, bits + bits % 2) - 1
        median = min(max(float(some[len(some) // 2]) / white, 0.01), 0.99)
        return Tone(white, min(max(log(_MEDIAN_GREY) / log(median), _GAMMAS[0]), _GAMMAS[1]))

    def __call__(self, samples: NDArray[Any]) -> NDArray[np.uint8]:
        """Samples as grey levels."""
        if samples.dtype.kind == "u" and samples.size > 256**samples.itemsize:
            return self(np.arange(256**samples.itemsize)).take(samples)
        share = (samples.astype(np.float32) / np.float32(self.white)).clip(0, 1)
        return np.asarray(share ** np.float32(self.gamma) * 255 + 0.5).astype(np.uint8)
