"""Tracks counted by class, direction and time."""

import numpy as np
import pandas as pd

from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.schema import BACKGROUND

SIDES = {"away": 0, "right": 90, "toward": 180, "left": 270}  # as courses
ACROSS = 15  # degrees; a course this close to straight across the stream is neither up nor down
UNCLASSIFIED = "unclassified"


def check_side(upstream: str | None) -> None:
    if upstream not in (None, *SIDES):
        raise SettingsError(
            f"Upstream cannot be {upstream!r}. Use left, right, away or toward, as seen from the "
            "sonar."
        )


def with_directions(tracks: pd.DataFrame, upstream: str | None = None) -> pd.DataFrame:
    """Add `direction` in words, and whether the track `crossed` the sonar's axis."""
    check_side(upstream)
    course = tracks["course"].fillna(0).to_numpy()
    words = np.array(list(SIDES))[np.round(course / 90).astype(int) % 4]
    if upstream:
        off = abs((course - SIDES[upstream] + 180) % 360 - 180)
        words = np.select(
            [off < 90 - ACROSS, off > 90 + ACROSS], ["upstream", "downstream"], "across"
        )
    return tracks.assign(
        direction=pd.Series(np.where(tracks["moving"], words, "still"), tracks.index, "str"),
        crossed=tracks["moving"] & (tracks["start_x"] * tracks["end_x"] < 0),
    )


def objects(tracks: pd.DataFrame) -> pd.DataFrame:
    """The tracks that were not voted background, each with a name for its class."""
    return tracks[tracks["class"] != BACKGROUND].fillna({"class": UNCLASSIFIED})


def count(tracks: pd.DataFrame, interval: float | None = None) -> pd.DataFrame:
    """The `count` of tracks, and how many `crossed`, for each class and direction that has any.

    With `interval` in seconds, a track counts once, in the interval that holds its middle.
    """
    rows, keys = objects(tracks), ["class", "direction"]
    if interval is not None:
        if not 0.001 <= interval <= 1e9:
            raise SettingsError(f"The interval cannot be {interval:g} s. Use 0.001 to 1e9 seconds.")
        if rows["start"].isna().any():
            raise ArchiveError(
                "Some tracks are in frames without times, so they cannot be counted by interval. "
                "Leave out the interval, or ingest the frames again with --fps."
            )
        step = pd.Timedelta(seconds=interval)
        start = (rows["start"] + (rows["end"] - rows["start"]) / 2).dt.floor(step)
        rows, keys = rows.assign(start=start, end=start + step), ["start", "end", *keys]
    return rows.groupby(keys)["crossed"].agg(count="size", crossed="sum").reset_index()
