"""One frame on its way from a recording into an archive."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fls_gpu.geometry import Geometry, PixelMap
from fls_gpu.schema import Scale


@dataclass(frozen=True)
class Link:
    """A user's own Zarr array of frames, which the archive reads in place."""

    url: str  # of the array itself; an absolute path or an fsspec URL
    transpose: bool = False  # applied first, to reach [bin, beam]
    flip_bins: bool = False
    flip_beams: bool = False


@dataclass(frozen=True)
class Frame:
    """Samples `[bin, beam]`, uint8 or uint16, with bin 0 nearest and beam 0 leftmost.

    Cells outside the source image (see `geometry.valid_bins`) hold 0.
    """

    samples: NDArray[Any]
    geometry: Geometry
    position: int = 0  # in the source, from 0
    scale: Scale = "unknown"
    time: int | None = None  # nanoseconds since 1970, UTC
    sonar: str = ""  # the model and its mode, where known; frames that differ never share a group
    gain: float = 0.0  # in the sonar's own unit; frames that differ never share a group
    pixel_map: PixelMap | None = None  # for frames that came from images
    link: Link | None = None  # set if `position` in this array can be read again later


@dataclass(frozen=True)
class Skipped:
    """A file, or a part of one, that gave no frame."""

    path: str
    reason: str
