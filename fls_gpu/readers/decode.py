"""Decode a still image to its pixels, with every bit of them."""

import io
from typing import Any

import numpy as np

from fls_gpu.errors import SourceError
from fls_gpu.readers.intensity import Pixels, as_samples
from fls_gpu.readers.picture import check_size


def open_image(file: Any) -> Any:
    """A Pillow image of which only the header has been read."""
    from PIL import Image, UnidentifiedImageError

    try:
        image = Image.open(file, formats=["PNG", "JPEG", "BMP", "PPM", "TIFF"])
    except UnidentifiedImageError:
        raise SourceError("it is not a PNG, JPEG, BMP, PGM or TIFF image") from None
    check_size(image.height, image.width)
    return image


def pillow_pixels(image: Any) -> Pixels:
    """The current page of a Pillow image."""
    check_size(image.height, image.width)
    # Pillow stretches a PGM whose greatest value is not 255 or 65,535.
    tile = image.tile[0] if image.tile else None
    top = tile.args[-1] if tile and tile.codec_name.startswith("ppm") and image.mode != "1" else 0
    if image.mode not in ("L", "LA", "RGB", "RGBA", "I", "F") and not image.mode.startswith("I;"):
        image = image.convert("RGBA")
    pixels = as_samples(np.asarray(image))
    if top and pixels.ndim == 2:
        return np.rint(pixels * (top / np.iinfo(pixels.dtype).max)).astype(pixels.dtype)
    return pixels


def decode(data: bytes) -> Pixels:
    """The pixels of an image file's first page."""
    image = open_image(io.BytesIO(data))
    if image.format == "PNG" and data[24] == 16 and data[25] != 0:  # Pillow would keep 8 bits
        import av

        with av.open(io.BytesIO(data), "r", format="png_pipe") as container:
            return next(container.decode(video=0)).to_ndarray(format="rgba64le")
    return pillow_pixels(image)
