"""Moves outlines between an image's pixels and a frame's cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fls_gpu.annotations.annotation import Annotation
from fls_gpu.geometry import Floats, PixelMap
from fls_gpu.spans import SpanLists, Spans, from_mask
from fls_gpu.store.label import Box

NOTHING = np.empty((0, 3), np.int16)


def image_of(bins: int, beams: int, pixel_map: PixelMap | None) -> PixelMap:
    """The frame's source image or, if it has none, the frame itself as an image."""
    return pixel_map or PixelMap(beams, bins, 0, 0, 1, 0, 1, 0)


def scaled_box(annotation: Annotation, image: PixelMap) -> Box | None:
    """The annotation's box in the pixels of `image`."""
    if annotation.box is None:
        return None
    width, height = annotation.size or (image.width, image.height)
    scales = (image.width / width, image.height / height) * 2
    left, top, right, bottom = (
        round(float(side * scale), 6) for side, scale in zip(annotation.box, scales, strict=True)
    )
    return left, top, right, bottom


def place(annotation: Annotation, bins: int, beams: int, pixel_map: PixelMap | None) -> Spans:
    """The cells whose centres lie in the annotation; none if it lies outside the frame.

    An object too small to hold a cell's centre gets the cells that it lies in.
    """
    if annotation.cells is not None and annotation.grid in (None, (bins, beams)):
        cells = np.minimum(annotation.cells, (bins, beams, beams))
        return np.asarray(cells[(cells[:, 0] < bins) & (cells[:, 1] < cells[:, 2])], np.int16)
    image = image_of(bins, beams, pixel_map)
    if annotation.box is None:
        return NOTHING
    size = np.array([image.width, image.height])
    scale = size / (annotation.size or size)
    corners = np.reshape(annotation.box, (2, 2)) * scale
    if (corners[0] >= size).any() or (corners[1] <= 0).any():
        return NOTHING
    (left, top), (right, bottom) = np.clip(corners, 0, size)

    # The box's edge, walked a pixel at a time, bounds its cells unless it holds the apex.
    walk = np.linspace(0, 1, int(max(right - left, bottom - top)) + 2)
    ends = np.zeros_like(walk), np.ones_like(walk)
    edge = image.from_pixels(
        left + np.concatenate([walk, walk, *ends]) * (right - left),
        top + np.concatenate([*ends, walk, walk]) * (bottom - top),
    )
    near, first = (max(int(axis.min()) - 1, 0) for axis in edge)
    far, stop = min(int(edge[0].max()) + 2, bins), min(int(edge[1].max()) + 2, beams)
    if image.fan and left - 2 < image.apex_x < right + 2 and top - 2 < image.apex_y < bottom + 2:
        near, first, stop = 0, 0, beams
    x, y = image.to_pixels(np.arange(near, far)[:, None] + 0.5, np.arange(first, stop) + 0.5)
    inside = (left <= x) & (x < right) & (top <= y) & (y < bottom)
    inside[inside] = _holds(annotation, x[inside] / scale[0], y[inside] / scale[1])
    if inside.any():
        return from_mask(inside) + np.array([near, first, first], np.int16)

    points = corners.mean(0, keepdims=True)
    if annotation.pixels is not None:
        points = corners[0] + (np.argwhere(annotation.pixels)[:, ::-1] + 0.5) * scale
    at = np.unique(np.floor(np.stack(image.from_pixels(*points.T), 1)), axis=0)
    at = at[((at >= 0) & (at < (bins, beams))).all(1)].astype(np.intp)
    inside = np.zeros((bins, beams), bool)
    inside[at[:, 0], at[:, 1]] = True
    return from_mask(inside)


def _holds(annotation: Annotation, x: Floats, y: Floats) -> NDArray[Any]:
    """Which of these points in the annotation's box lie in its outline."""
    if annotation.pixels is not None and annotation.box is not None:
        height, width = annotation.pixels.shape
        rows = np.clip((y - annotation.box[1]).astype(np.intp), 0, height - 1)
        columns = np.clip((x - annotation.box[0]).astype(np.intp), 0, width - 1)
        return annotation.pixels[rows, columns]
    inside = np.full(len(x), not annotation.polygons)
    for polygon in annotation.polygons:
        from matplotlib.path import Path

        inside |= Path(polygon).contains_points(np.stack([x, y], 1))
    return inside


def source_box(spans: Spans | Sequence[Spans] | SpanLists, pixel_map: PixelMap | None) -> Floats:
    """The left, top, right and bottom edges of the cells in the source image.

    One outline gives four numbers, and a sequence of outlines a row for each.
    """
    if isinstance(spans, np.ndarray) and spans.ndim == 2:
        box: Floats = source_box([spans], pixel_map)[0]
        return box
    outlines = spans if isinstance(spans, SpanLists) else SpanLists.join(spans)
    lengths = np.diff(outlines.bounds)
    boxes = np.full((len(lengths), 4), np.nan)
    if not lengths.any():
        return boxes
    bin_, first, stop = outlines.spans.astype(np.float64).T
    bins, beams = np.stack([bin_, bin_ + 1])[:, None], [first, stop]
    if pixel_map is None:
        x, y = np.stack(beams), bins[:, 0]
    else:
        if pixel_map.fan:  # an arc bulges farthest where it crosses an axis of the image
            for angle in np.arange(-4, 5) * np.pi / 2:
                beam = (angle - pixel_map.u0) / pixel_map.u_beam
                if first.min() < beam < stop.max():
                    beams.append(np.clip(beam, first, stop))
        x, y = (axis.reshape(-1, len(bin_)) for axis in pixel_map.to_pixels(bins, np.stack(beams)))
    starts = outlines.bounds[:-1][lengths > 0]
    boxes[lengths > 0] = np.stack(
        [
            extreme.reduceat(extreme.reduce(axis), starts)
            for extreme in (np.minimum, np.maximum)
            for axis in (x, y)
        ],
        axis=1,
    )
    if pixel_map is not None:
        np.clip(boxes, 0, (pixel_map.width, pixel_map.height) * 2, out=boxes)
    return boxes
