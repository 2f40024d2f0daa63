"""The insonification pattern as a picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fls_gpu.geometry import Floats, Geometry
from fls_gpu.render.colours import INK, PAPER, Tone
from fls_gpu.render.frames import draw_frame


def _profile(mean: NDArray[Any], axis: int) -> Floats:
    """The mean along an axis of the cells that hold data; NaN where none does."""
    counts = np.count_nonzero(mean, axis=axis)
    return np.asarray(mean.sum(axis=axis, dtype=np.float64) / np.where(counts, counts, np.nan))


def _charts(
    mean: NDArray[Any], geometry: Geometry, size: tuple[int, int], rows: int
) -> Image.Image:
    from matplotlib.figure import Figure

    from fls_gpu.render.figures import dark_axes, to_picture

    dpi = 110
    figure = Figure((size[0] / dpi, size[1] / dpi), dpi, layout="constrained")
    figure.get_layout_engine().set(w_pad=0.15, h_pad=0.15)  # type: ignore[union-attr, call-arg]
    profiles = (
        (geometry.ranges, _profile(mean, 1), f"Range ({geometry.unit})", "Mean over all beams"),
        (geometry.bearings, _profile(mean, 0), "Bearing (°)", "Mean over all bins"),
    )
    for number, (places, values, label, title) in enumerate(profiles, 1):
        axes = dark_axes(figure, label, "Sample value", rows, 2 // rows, number)
        axes.plot(places, values, color="#56b4e9", linewidth=1.3)
        axes.set_title(title, color=INK, loc="left", fontsize=11)
        axes.margins(x=0)
        axes.set_ylim(0, 1.08 * np.nan_to_num(values).max() or 1)
    return to_picture(figure)


def draw_pattern(
    mean: NDArray[Any], geometry: Geometry, title: str = "Insonification pattern"
) -> Image.Image:
    """A mean frame as a fan, with its profiles over range and bearing. 0 and NaN mean no data."""
    mean = np.nan_to_num(np.asarray(mean, np.float32))
    white = float(np.percentile(mean[mean > 0], 99.5)) if (mean > 0).any() else 1.0
    wide = geometry.fov > 60
    fan = draw_frame(mean, geometry, title=title, size=1400 if wide else 1100, tone=Tone(white))
    if wide:
        charts, corner = _charts(mean, geometry, (fan.width, 330), 1), (0, fan.height)
    else:
        charts, corner = _charts(mean, geometry, (660, max(fan.height, 660)), 2), (fan.width, 0)
    picture = Image.new("RGB", (corner[0] + charts.width, corner[1] + charts.height), PAPER)
    picture.paste(fan)
    picture.paste(charts, corner)
    return picture
