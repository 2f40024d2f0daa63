"""Text for pictures, as small images that are drawn once."""

from functools import lru_cache
from importlib.metadata import distribution

from PIL import Image, ImageDraw, ImageFont

_LONGEST = 200  # characters; more would fit in no picture


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font lacks most accents and all Greek and Cyrillic. This imports no matplotlib.
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), size)


@lru_cache(maxsize=1024)
def lettering(text: str, size: int, colour: str, widest: int) -> Image.Image:
    """One line with a dark edge, cut with an ellipsis to `widest` pixels. Shared: do not edit."""
    font, text = _font(size), " ".join(text[:_LONGEST].split())
    while len(text) > 1 and (length := font.getlength(text) + 4) > widest:
        text = text[: min(len(text) - 2, int(len(text) * widest / length))] + "…"
    image = Image.new("RGBA", (int(font.getlength(text)) + 4, int(size * 1.2) + 3))
    ImageDraw.Draw(image).text((2, 1), text, colour, font, stroke_width=1, stroke_fill="black")
    return image


def write(picture: Image.Image, text: Image.Image, left: float, top: float) -> None:
    """Put lettering on a picture."""
    picture.paste(text, (round(left), round(top)), text)
