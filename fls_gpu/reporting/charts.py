"""The report's charts. Class names are users' text, so their legends are left to the page."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from fls_gpu.render.colours import INK
from fls_gpu.render.figures import dark_axes, to_picture
from fls_gpu.tracking.clock import Array

Colour = Callable[[str], str]

MAX_LINES = 3_000  # the longest tracks; more would hide one another
MAX_BARS = 48
SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400, 604800)


def _axes(x_label: str, y_label: str, height: float) -> Any:
    return dark_axes(Figure((11, height), 128, layout="constrained"), x_label, y_label)


def _whole(axis: Any) -> None:
    axis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{abs(value):,.0f}")


def _lines(
    axes: Any, tracks: pd.DataFrame, paths: pd.DataFrame, columns: list[str], colour: Colour
) -> tuple[Array, list[str]]:
    """Draw the tracks' paths, and return where each ends, with its colour."""
    names = tracks.nlargest(MAX_LINES, "frames").set_index("track_id")["class"]
    points = paths[paths["track_id"].isin(names.index)].dropna(subset=columns)
    numbers, starts = np.unique(points["track_id"], return_index=True)
    lines = np.split(points[columns].to_numpy(), starts)[1:]
    colours = names[numbers].map({name: colour(name) for name in names.unique()}).tolist()
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.1))
    return np.array([line[-1] for line in lines]).reshape(-1, 2), colours


def echogram(
    image: Array,
    frames: range,
    ranges: tuple[float, float],
    unit: str,
    tracks: pd.DataFrame | None,
    paths: pd.DataFrame,
    colour: Colour,
) -> Image.Image:
    """`image[range, column]` covers `frames` and `ranges`."""
    axes = _axes("Frame", f"Range ({unit})", 4.6)
    extent = frames.start - 0.5, frames.stop - 0.5, *ranges
    white = max(float(np.percentile(image, 99.7)), 1.0)
    white *= 1 if tracks is None else 1.8  # dimmer than the tracks
    axes.imshow(image, "gray", vmin=0, vmax=white, origin="lower", extent=extent, aspect="auto")
    if tracks is not None:
        shown = (tracks["last_frame"] >= frames.start) & (tracks["first_frame"] < frames.stop)
        _lines(axes, tracks[shown & (tracks["unit"] == unit)], paths, ["frame", "range"], colour)
    axes.set(xlim=extent[:2], ylim=ranges)
    axes.grid(False)
    _whole(axes.xaxis)
    return to_picture(axes.figure)


def activity(per_frame: Array) -> Image.Image:
    """The number of segments in each frame, or its mean over runs of frames."""
    axes = _axes("Frame", "Segments in a frame", 2.2)
    edges = np.unique(np.linspace(0, len(per_frame), 601).astype(int))
    means = np.add.reduceat(per_frame, edges[:-1]) / np.diff(edges)
    axes.stairs(means, edges - 0.5, fill=True, color="#56b4e9")
    axes.margins(x=0)
    axes.set_ylim(0, max(1, means.max() * 1.05))
    _whole(axes.xaxis)
    return to_picture(axes.figure)


def counts(tracks: pd.DataFrame, colour: Colour) -> Image.Image:
    """Tracks by the time of their middles, stacked by class; those going downstream hang below."""
    if timed := bool(tracks["start"].notna().all()):
        middle = tracks["start"] + (tracks["end"] - tracks["start"]) / 2
        at = (middle - pd.Timestamp(0)).dt.total_seconds()
    else:
        at = (tracks["first_frame"] + tracks["last_frame"]) / 2
    least = max((at.max() - at.min()) / MAX_BARS, 1)
    steps = SECONDS if timed else [k * 10**power for power in range(9) for k in (1, 2, 5)]
    step = next((step for step in steps if step >= least), np.ceil(least / 86400) * 86400)
    bar = (at // step - at.min() // step).astype(int)
    left = (np.arange(bar.max() + 1) + at.min() // step) * step
    down = tracks["direction"] == "downstream"
    label = f"Tracks per {spoken(step) if timed else f'{step:,} frames'.removeprefix('1 ')}"
    axes = _axes("Time (UTC)" if timed else "Frame", label, 3.2)
    scale = 86400 if timed else 1  # Matplotlib counts days since 1970
    for sign, side in ((1, ~down), (-1, down)):
        base = np.zeros(len(left))
        for name, own in bar[side].groupby(tracks["class"]):
            height = sign * np.bincount(own, minlength=len(left))
            x, width, filled = (left + step / 2) / scale, 0.86 * step / scale, height != 0
            axes.bar(x[filled], height[filled], width, base[filled], color=colour(str(name)))
            base += height
    spare = max(12 - len(left), 0) / 2 * step
    axes.set_xlim((left[0] - spare) / scale, (left[-1] + step + spare) / scale)
    if down.any():
        axes.axhline(0, color=INK, linewidth=0.8)
    _whole(axes.yaxis)
    if timed:
        locator = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return to_picture(axes.figure)


def plan(
    route: Array,
    still: pd.DataFrame,
    moving: pd.DataFrame,
    paths: pd.DataFrame,
    labels: dict[str, str],
    colour: Colour,
) -> Image.Image:
    """From above: a `route[point, 2]`, still objects and paths. `labels` names the two columns."""
    columns = list(labels)
    axes = _axes(labels[columns[0]], labels[columns[1]], 7.5)
    axes.plot(*route.T, color=INK, linewidth=1, linestyle="--")
    axes.plot(*route[~np.isnan(route).any(axis=1)][:1].T, "s", color=INK, markersize=6)
    tips, colours = _lines(axes, moving, paths, columns, colour)
    axes.scatter(*tips.T, s=9, c=colours or None, linewidths=0)
    size = float(np.clip(20_000 / max(len(still), 1), 4, 46))
    for name, own in still.groupby("class"):
        axes.scatter(*own[columns].to_numpy().T, s=size, color=colour(str(name)), linewidths=0)
    axes.set_aspect("equal", "datalim")
    axes.autoscale()
    return to_picture(axes.figure)


def spoken(seconds: float) -> str:
    """A length of time in its two largest units."""
    for size, name, part, part_name in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "min"),
        (60, "min", 1, "s"),
    ):
        whole, rest = divmod(round(seconds / part) * part, size)
        if whole:
            return f"{whole:,.0f} {name}" + (f" {rest // part:.0f} {part_name}" if rest else "")
    return f"{seconds:.3g} s"
