"""Matplotlib's charts in the pictures' dark colours."""

from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from fls_gpu.render.colours import FAINT_INK, PAPER


def dark_axes(figure: Any, x_label: str, y_label: str, *place: int) -> Any:
    figure.set_facecolor(PAPER)
    axes = figure.add_subplot(*place, facecolor=PAPER, axisbelow=True)
    axes.set_xlabel(x_label, color=FAINT_INK)
    axes.set_ylabel(y_label, color=FAINT_INK)
    axes.tick_params(colors=FAINT_INK, length=0)
    axes.grid(color="#2a323d")
    axes.spines[:].set_visible(False)
    return axes


def to_picture(figure: Any) -> Image.Image:
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return Image.frombytes("RGBA", size, pixels).convert("RGB")
