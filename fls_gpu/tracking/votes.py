"""A track's class, voted from its segments."""

from collections.abc import Iterable

import pandas as pd

# Any vote from an earlier source outranks all those from a later one.
SOURCES = ("person", "model", "label")
LEAST_MOBILITY = 0.2  # so motion can overturn a vote of 5 to 1 at most


def ballots(segments: pd.DataFrame) -> pd.DataFrame:
    """The votes of some rows with `track_id`, `class`, `confidence` and, optionally, labels."""
    rows = segments[segments["track_id"].notna()]
    cast = [rows[["track_id", "class"]].assign(source=1, weight=rows["confidence"].fillna(1))]
    if "label" in rows:
        source = (rows["label_origin"] != "person") * 2
        cast.append(
            rows[["track_id"]].assign(**{"class": rows["label"]}, source=source, weight=1.0)
        )
    return _tally(cast)


def elect(cast: Iterable[pd.DataFrame], moving: Iterable[int] = ()) -> pd.DataFrame:
    """By `track_id`: the `class`, its share of the `votes`, and where they came from.

    A model sees one frame at a time, and so no motion. On the tracks that are `moving`, its votes
    count less for a class whose votes mostly fall on still tracks.
    """
    tally = _tally(cast)
    modelled = tally["source"] == SOURCES.index("model")
    moves = modelled & tally["track_id"].isin(list(moving))
    on_moving, on_all = (
        (tally["weight"] * rows).groupby(tally["class"]).transform("sum")
        for rows in (moves, modelled)
    )
    tally["weight"] *= (on_moving / on_all).clip(LEAST_MOBILITY).where(moves, 1)
    total = tally.groupby(["track_id", "source"])["weight"].transform("sum")
    tally = tally.assign(votes=tally["weight"] / total)
    won = tally.sort_values(["source", "weight"], ascending=[True, False], kind="stable")
    won = won.drop_duplicates("track_id").astype({"track_id": "int64"}).set_index("track_id")
    origin = won["source"].map(dict(enumerate(SOURCES))).astype("str")
    return won[["class", "votes"]].assign(class_origin=origin)


def _tally(cast: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(cast).groupby(["track_id", "source", "class"])["weight"].sum().reset_index()
