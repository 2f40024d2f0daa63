"""A track's segments as one sighting a frame, and its sightings as a smooth path."""

import numpy as np
import pandas as pd

from fls_gpu.tracking.clock import Array

KNOT = 6  # sightings that are averaged into one point of a path


def sightings(marks: pd.DataFrame, track: Array) -> pd.DataFrame:
    """A row for each track and frame, in that order, with the pieces of an object put together.

    Segments whose `track` is negative are left out.
    """
    rows = np.flatnonzero(track >= 0)
    rows = rows[np.argsort(track[rows], kind="stable")]
    track, frame = track[rows], marks["frame"].to_numpy()[rows]
    new = (np.diff(track, prepend=-1) != 0) | (np.diff(frame, prepend=-1) != 0)
    own, area = new.cumsum() - 1, marks["area"].to_numpy()[rows] + np.float32(1e-12)
    total = np.bincount(own, area)

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(own, values * area) / total, np.float32)

    x, y, height, score = (marks[name].to_numpy()[rows] for name in ("x", "y", "height", "score"))
    columns = {"track": track[new], "frame": frame[new], "x": mean(x), "y": mean(y)}
    apart = (x - columns["x"][own]) ** 2 + (y - columns["y"][own]) ** 2
    columns |= {"height": np.sqrt(mean(height**2 + 9 * apart)), "score": mean(score)}
    columns["level"] = mean(levels(marks, rows))
    return pd.DataFrame(columns, copy=False)


def levels(segments: pd.DataFrame, rows: Array | slice = slice(None)) -> Array:
    """How far a segment's mean cell stands above the noise, which its size does not change."""
    score, cells = (segments[name].to_numpy()[rows] for name in ("score", "pixel_count"))
    return np.asarray(np.maximum(score / np.sqrt(cells), 1e-3), np.float32)


def knots(seen: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    """The means of runs of sightings: two or more for each track, in order.

    `u` and `v` are the place over the bed; `east` and `north` are NaN without navigation.
    """
    track, frame = seen["track"].to_numpy(), seen["frame"].to_numpy()
    sizes = np.bincount(track)
    counts = np.maximum(sizes // KNOT, 2)
    rank = np.arange(len(track)) - (sizes.cumsum() - sizes)[track]
    knot = (counts.cumsum() - counts)[track] + rank * counts[track] // sizes[track]
    weights = np.bincount(knot)

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(knot, values) / weights)

    columns = {"track": np.repeat(np.arange(len(sizes)), counts)}
    columns |= {
        name: mean(seen[name].to_numpy()) for name in ("frame", "x", "y", "height", "level")
    }
    columns["tick"] = mean(frames["tick"].to_numpy()[frame])
    for prefix, names in (("", ("u", "v")), ("map_", ("east", "north"))):
        points = placed(seen, frames, prefix)
        columns |= {names[0]: mean(points.real), names[1]: mean(points.imag)}
    return pd.DataFrame(columns)


def placed(rows: pd.DataFrame, frames: pd.DataFrame, prefix: str = "") -> Array:
    """Rows with `frame`, `x` and `y` as complex points over the bed or, with "map_", on the map."""
    frame = rows["frame"].to_numpy()
    points = frames[f"{prefix}turn"].to_numpy()[frame]
    points *= rows["x"].to_numpy() + 1j * rows["y"].to_numpy()
    points += frames[f"{prefix}place"].to_numpy()[frame]
    return np.asarray(points)


def ends(track: Array) -> tuple[Array, Array]:
    """The first and last row of each track, given rows in order of track."""
    sizes = np.bincount(track)
    return sizes.cumsum() - sizes, sizes.cumsum() - 1
