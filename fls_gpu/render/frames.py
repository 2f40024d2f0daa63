"""A frame as an annotated picture."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from fls_gpu.geometry import Floats, Geometry
from fls_gpu.render.colours import INK, Tone, class_colour
from fls_gpu.render.fan import Fan, check_size
from fls_gpu.render.graticule import graticule
from fls_gpu.render.lettering import lettering, write
from fls_gpu.render.outlines import BRIDGE, bounds, surround
from fls_gpu.spans import Spans

Box = tuple[int, int, int, int]  # left, top, right, bottom

_LEGEND_ROWS = 2
_OUTLINED, _CAPTIONED = 10, 255


@dataclass(frozen=True, eq=False)
class Outline:
    """Cells to draw a line round. `name` is the class, if any; `caption` is written beside it."""

    spans: Spans
    name: str | None = None
    caption: str = ""


def _text_size(size: int) -> int:
    return max(10, round(size / 90))


def frame_fan(geometry: Geometry, size: int = 1400) -> Fan:
    """The view that `draw_frame` uses, for converting between its pixels and the grid."""
    check_size(size, 240)
    em = _text_size(size)
    return Fan.of(geometry, size, (4 * em, 9 * em // 2, 4 * em, 9 * em // 2))


def _draw_outline(picture: Image.Image, fan: Fan, spans: Spans, colour: str, width: int) -> Box:
    reach = np.array([-1, -1, 1, 1]) * (width + BRIDGE + 3)
    box = (bounds(spans, fan.to_pixels) + reach).clip(0, picture.size * 2)
    left, top, right, bottom = box.astype(int).tolist()

    def to_box(bin_: ArrayLike, beam: ArrayLike) -> tuple[Floats, Floats]:
        column, row = fan.to_pixels(bin_, beam)
        return column - left, row - top

    line, gap = surround(spans, fan.positions[:, top:bottom, left:right], to_box, width)
    picture.paste("black", (left, top), Image.fromarray(gap))
    picture.paste(colour, (left, top), Image.fromarray(line))
    return left + BRIDGE, top + BRIDGE, right - BRIDGE, bottom - BRIDGE


def _paler(colour: str) -> str:
    """Thin strokes of text need more light than a line to stand out from speckle."""
    return "#" + bytes((2 * part + 255) // 3 for part in bytes.fromhex(colour[1:])).hex()


def _draw_caption(
    picture: Image.Image, text: Image.Image, box: Box, taken: NDArray[np.uint8]
) -> None:
    """Write on the side of a box that covers least of the others, and never over a caption."""
    (left, top, right, bottom), (width, height) = box, text.size
    middle, level = (left + right - width) // 2, (top + bottom - height) // 2
    sides = [(middle, top - height), (right, level), (left - width, level), (middle, bottom)]
    places = [(min(max(x, 0), picture.width - width), max(y, 0)) for x, y in sides]
    areas = [taken[y : y + height, x : x + width] for x, y in places]
    costs = [np.inf if _CAPTIONED in area else area.sum() for area in areas]
    best = int(np.argmin(costs))
    if costs[best] < np.inf:
        write(picture, text, *places[best])
        areas[best][2:-2] = _CAPTIONED


def _draw_legend(picture: Image.Image, entries: list[tuple[str, str]], em: int) -> None:
    """Words with their colours, in rows along the bottom; those that do not fit are counted."""
    pen, step, room = ImageDraw.Draw(picture), round(em * 1.4), picture.width - 2 * em
    rows: list[list[tuple[int, Image.Image, str]]] = [[]]
    left = 0
    for shown, (words, colour) in enumerate(entries):
        text = lettering(words, em, INK, max(room // 2, 1))
        width = step + text.width
        last_row = len(rows) == _LEGEND_ROWS
        if left + width > room - (6 * em if last_row and shown < len(entries) - 1 else 0):
            if last_row:
                rows[-1].append((left, lettering(f"+{len(entries) - shown}", em, INK, room), ""))
                break
            rows.append([])
            left = 0
        rows[-1].append((left, text, colour))
        left += width + em
    for number, row in enumerate(rows):
        top = picture.height - em // 3 - (len(rows) - number) * step
        for left, text, colour in row:
            if colour:
                swatch = em + left, top + em // 4, 2 * em + left, top + em * 9 // 8
                pen.rounded_rectangle(swatch, em // 5, colour)
            write(picture, text, em + left + step, top)


def draw_frame(
    samples: NDArray[Any],
    geometry: Geometry,
    outlines: Iterable[Outline] = (),
    title: str = "",
    size: int = 1400,
    *,
    tone: Tone | None = None,
    classes: Sequence[str] = (),
) -> Image.Image:
    """A frame as an RGB fan with rings, ticks, outlines and a legend; the longer side is `size`.

    The sides are even and depend only on `geometry` and `size`, as video needs. `tone` fixes the
    display curve, and `classes` is passed to `class_colour`.
    """
    fan, em = frame_fan(geometry, size), _text_size(size)
    picture = Image.fromarray(fan.view(samples, tone)).convert("RGB")
    write(picture, graticule(fan, em), 0, 0)

    drawn = [outline for outline in outlines if len(outline.spans)]
    counts = Counter(outline.name or "" for outline in drawn)
    colours = {name: class_colour(name, classes) for name in counts}
    taken = (~fan.inside).astype(np.uint8)  # what it costs a caption to cover each pixel
    captions = []
    for outline in drawn:
        colour = colours[outline.name or ""]
        box = _draw_outline(picture, fan, outline.spans, colour, max(1, round(size / 700)))
        taken[box[1] : box[3], box[0] : box[2]] = _OUTLINED
        if outline.caption:
            captions.append(
                (lettering(outline.caption, em * 7 // 8 + 1, _paler(colour), 14 * em), box)
            )
    for text, box in captions:
        _draw_caption(picture, text, box, taken)

    legend = [
        (f"{name or 'unclassified'} ({counts[name]})", colours[name]) for name in sorted(counts)
    ]
    _draw_legend(picture, legend, em)
    write(picture, lettering(title, em * 5 // 4, INK, fan.width - 2 * em), em, em * 0.6)
    return picture
