"""Pictures of scores and of feature space."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import schema
from fls_gpu.classifiers.model import Model
from fls_gpu.classifiers.scores import Scores
from fls_gpu.errors import SettingsError
from fls_gpu.replacing import replacing

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
MAP_CELLS = 300  # along each side of a decision map
MAP_POINTS = 500  # drawn for each class


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=120, layout="constrained")


def _save(figure: Any, path: str | Path) -> None:
    suffix = Path(path).suffix.lower().lstrip(".") or "png"
    if suffix not in FORMATS:
        raise SettingsError(f"Cannot draw to {path}. End its name in .{', .'.join(FORMATS)}.")
    with replacing(Path(path)) as partial:
        figure.savefig(partial, format=suffix)


def _plain(names: Any) -> list[str]:
    """Names that matplotlib will not read as mathematics, cut to fit."""
    short = (name if len(name) <= 30 else name[:29] + "…" for name in map(str, names))
    return [name.replace("$", r"\$") for name in short]


def draw_matrix(
    shades: pd.DataFrame,
    numbers: pd.DataFrame,
    path: str | Path,
    title: str,
    meaning: str,
    *,
    limits: tuple[float, float] | None = None,
    axis_labels: tuple[str, str] = ("", ""),
) -> None:
    """A grid coloured by `shades`, with `numbers` written in if it has room."""
    rows, columns = shades.shape
    cell = float(np.clip(7 / columns, 0.2, 0.6))
    figure = _figure(max(3 + cell * columns, 6.5), 2 + cell * rows)
    axes = figure.subplots()
    low, high = limits or (None, None)
    colours = "RdBu_r" if low and low < 0 else "Blues"
    image = axes.imshow(shades.to_numpy(float), cmap=colours, vmin=low, vmax=high)
    axes.set_xticks(range(columns), _plain(shades.columns), rotation=45, ha="right")
    axes.set_yticks(range(rows), _plain(shades.index))
    axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
    figure.suptitle(title, fontsize=10)
    figure.colorbar(image, label=meaning, shrink=0.8)
    if columns <= 20:
        dark = image.to_rgba(image.get_array())[..., :3].mean(2) < 0.55
        for (row, column), number in np.ndenumerate(numbers.to_numpy(float)):
            if np.isfinite(number):
                style = {"color": "white" if dark[row, column] else "black", "fontsize": 8}
                axes.text(column, row, round(number), ha="center", va="center", **style)
    _save(figure, path)


def draw_confusion(scores: Scores, path: str | Path) -> None:
    """The confusion matrix: counts, shaded by their share of each label's rows."""
    counts, found = scores.confusion, scores.to_dict()
    draw_matrix(
        100 * counts.div(counts.sum(axis=1), axis=0),
        counts.where(counts > 0),
        path,
        f"{scores.method}: accuracy {found['accuracy']:.1%}, macro-F1 {found['macro_f1']:.1%}\n"
        f"Held out: {scores.held_out}",
        "% of the label's rows",
        limits=(0, 100),
        axis_labels=("the model's class", "label"),
    )


def _axis(values: Any) -> tuple[dict[str, Any], Any]:
    """A scale that suits the values, and a grid along it that is a little wider than they are."""
    low, high = float(values.min()), float(values.max())
    if low > 0 and high > 20 * low:
        return {"value": "log"}, np.geomspace(low / 1.3, high * 1.3, MAP_CELLS)
    if low == 0 and high > 20 * (knee := float(np.quantile(values, 0.1))) > 0:
        grid = knee * np.sinh(np.linspace(-0.1, np.arcsinh(1.3 * high / knee), MAP_CELLS))
        return {"value": "symlog", "linthresh": 10 ** np.round(np.log10(knee))}, grid
    room = (high - low) * 0.05 or 1
    return {"value": "linear"}, np.linspace(low - room, high + room, MAP_CELLS)


def draw_ranges(table: pd.DataFrame, features: Sequence[str], path: str | Path) -> None:
    """Each feature's least, quartiles and greatest value in each class."""
    by_class = dict(list(table.groupby("label")))
    columns = min(len(features), 5)
    rows = -(-len(features) // columns)
    figure = _figure(1.5 + 2.6 * columns, rows * (0.8 + 0.24 * len(by_class)))
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    for number, (axes, name) in enumerate(zip(grid, features, strict=False)):
        for place, part in enumerate(by_class.values()):
            least, lower, median, upper, most = part[name].quantile([0, 0.25, 0.5, 0.75, 1])
            axes.hlines([place] * 2, [least, lower], [most, upper], linewidths=[1, 7])
            axes.plot(median, place, "k|")
        axes.set_xscale(**_axis(table[name])[0])
        axes.set(title=name, ylim=(len(by_class) - 0.5, -0.5))
        axes.set_yticks(range(len(by_class)), _plain(by_class))
        axes.tick_params(labelleft=number % columns == 0)
    for axes in grid[len(features) :]:
        axes.remove()
    _save(figure, path)


def draw_decision_map(model: Model, table: pd.DataFrame, path: str | Path) -> None:
    """The class that a model of two features gives each point, under the labelled rows."""
    from matplotlib import colormaps

    across, up = model.features
    (xscale, xs), (yscale, ys) = _axis(table[across]), _axis(table[up])
    grid = pd.DataFrame({across: np.tile(xs, len(ys)), up: np.repeat(ys, len(xs))})
    codes = pd.Index(model.classes).get_indexer(pd.Index(model.predict(grid, "cpu")["class"]))
    palette = colormaps["tab10" if len(model.classes) <= 10 else "tab20"]
    colours = palette(np.arange(len(model.classes)) % palette.N)
    shades = np.vstack([0.3 * colours + 0.7, np.ones(4)])  # the last, white, is for code -1
    figure = _figure(8, 5.5)
    axes = figure.subplots()
    axes.pcolormesh(xs, ys, shades[codes].reshape(len(ys), len(xs), 4), rasterized=True)
    marks = []
    for number, name in enumerate(model.classes):
        part = table[table["label"] == name]
        part = part.iloc[:: 1 + len(part) // MAP_POINTS]
        style = {"color": colours[number], "marker": "os^D"[number % 4], "linewidths": 0.3}
        marks.append(axes.scatter(part[across], part[up], 14, edgecolors="black", **style))
    axes.set_xscale(**xscale)
    axes.set_yscale(**yscale)
    axes.set(xlabel=across, ylabel=up, xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    axes.set_title(f"Classes by {model.method}; white is {schema.UNKNOWN}", fontsize=10)
    legend = figure.legend(marks, ["class"] * len(marks), loc="outside right upper")
    # Set afterwards, since a legend drops names that start with an underscore.
    for text, name in zip(legend.get_texts(), _plain(model.classes), strict=True):
        text.set_text(name)
    _save(figure, path)
