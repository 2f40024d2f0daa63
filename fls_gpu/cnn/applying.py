"""Applies trained networks to frames."""

from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import schema
from fls_gpu.cnn import boxes, views
from fls_gpu.cnn.network import Network, require
from fls_gpu.errors import ModelError, SettingsError
from fls_gpu.spans import SpanLists
from fls_gpu.store.archive import Archive

SEGMENTS_AT_ONCE = 256


def find_boxes(network: Network, samples: Any, device: str = "auto") -> tuple[Any, Any, Any]:
    """One frame's best boxes, their scores, and their probabilities of each class, best first.

    `samples` is `[bin, beam]`, or `[2 * neighbours + 1, bin, beam]` in order of time. A box is its
    centre's bin and beam, then its extent in bins and in beams.
    """
    require()
    from fls_gpu.cnn import centres, engine, patches

    if not network.finds:
        raise ModelError(f"A {network.method} only classifies segments. Use a detector.")
    samples, frames = np.array(samples, ndmin=3, copy=None), 2 * network.recipe.neighbours + 1
    if samples.shape[:-2] != (frames,):
        raise SettingsError(
            f"Give this network samples [{frames}, bin, beam], not {samples.shape}."
        )
    find = centres.find if network.method == "detector" else patches.find
    with engine.applied(network, device) as ask:
        return find(ask, samples, network.recipe)


def find_objects(
    network: Network, archive: Archive, rows: pd.DataFrame, device: str = "auto"
) -> tuple[dict[str, Any], SpanLists]:
    """The columns and cells of the boxes on the frames of some index rows, in their order.

    The columns are `frame`, `score`, `class` and `confidence`. A frame's go from best to worst.
    """
    found, cells = [], []
    for row, samples in views.stacks(archive, rows, network.recipe.neighbours):
        beams, image = samples.shape[2], archive.pixel_map(row)
        for box, score, chances in zip(*find_boxes(network, samples, device), strict=True):
            found.append(
                (row.frame, score, network.classes[chances.argmax()], score * chances.max())
            )
            cells.append(boxes.to_spans(box, row.bins, beams, image))
    types = {name: schema.COLUMNS[name].dtype for name in ("frame", "score", "class", "confidence")}
    table = pd.DataFrame(found, columns=list(types)).astype(types)
    return {name: table[name].values for name in types}, SpanLists.join(cells)


def classify_segments(
    network: Network,
    archive: Archive,
    rows: pd.DataFrame,
    frames: Any,
    cells: SpanLists,
    device: str = "auto",
) -> pd.DataFrame:
    """`class` and `confidence` of segments, given the frame and the cells of each.

    `rows` are index rows that include those frames.
    """
    require()
    from fls_gpu.cnn import crops, engine

    extent, size = network.recipe.extent, network.recipe.size
    if extent is None:
        raise ModelError(f"A {network.method} finds its own objects. Use `fls run --model`.")
    on_frame = pd.Series(np.asarray(frames)).groupby(np.asarray(frames)).indices
    chances = np.full((len(cells), len(network.classes)), np.nan)
    waiting: dict[int, Any] = {}
    with engine.applied(network, device) as ask:

        def answer() -> None:
            chances[list(waiting)] = crops.probabilities(ask, np.stack(list(waiting.values())))
            waiting.clear()

        for row, samples in views.stacks(archive, rows[rows["frame"].isin(on_frame)]):
            geometry = archive.geometry(row)
            network.check(geometry.unit)
            for n in np.asarray(on_frame[row.frame]).tolist():
                waiting[n] = views.crop(samples[0], geometry, cells[n], extent, size)
                if len(waiting) == SEGMENTS_AT_ONCE:
                    answer()
        if waiting:
            answer()
    if np.isnan(chances).any():
        raise SettingsError("Some segments' frames are not among the index rows. Give them all.")
    names = pd.Index(network.classes).take(chances.argmax(1))
    return pd.DataFrame({"class": names.array, "confidence": chances.max(1)})
