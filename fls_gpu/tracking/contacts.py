"""Still tracks at one place on the map, merged into one contact."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from fls_gpu.tracking.counts import objects

MERGE_METRES = 1.5


def contacts(tracks: pd.DataFrame, radius: float = MERGE_METRES) -> pd.DataFrame:
    """A row for each still object that has a position.

    From the longest track down, each gathers those within `radius` or half its length. Two tracks
    that were in view together are two objects, unless one lies within the other's length.
    """
    rows = objects(tracks)
    rows = rows[~rows["moving"] & rows["east"].notna()]
    rows = rows.sort_values("frames", ascending=False, kind="stable").reset_index(drop=True)
    places, half = rows[["east", "north"]].to_numpy(), rows["length"].to_numpy() / 2
    first, last = rows["first_frame"].to_numpy(), rows["last_frame"].to_numpy()
    tree, leader = KDTree(places), np.full(len(rows), -1)
    for row in range(len(rows)):
        if leader[row] < 0:
            near = np.array(tree.query_ball_point(places[row], max(radius, half[row])))
            near = near[leader[near] < 0]
            together = (first[near] <= last[row]) & (last[near] >= first[row])
            inside = np.hypot(*(places[near] - places[row]).T) <= half[row]
            leader[near[inside | ~together]] = row
    rows = rows.assign(leader=leader, person=rows["class_origin"] == "person")
    merged = rows.groupby("leader")
    tally = rows.groupby(["leader", "person", "class"])["frames"].sum().reset_index()
    won = tally.sort_values(["person", "frames"], kind="stable").groupby("leader")["class"].last()
    # Longitudes are averaged as offsets, which holds across the antimeridian.
    measures = ["latitude", "longitude", "east", "north", "length"]
    own = rows[measures].to_numpy()
    offsets = pd.DataFrame(own - own[leader], columns=measures)
    offsets["longitude"] = (offsets["longitude"] + 180) % 360 - 180
    frames = merged["frames"].sum()
    shift = offsets.mul(rows["frames"], axis=0).groupby(leader).sum().div(frames, axis=0)
    table = (rows.loc[frames.index, measures] + shift).assign(
        frames=frames,
        tracks=merged.size(),
        start=merged["start"].min(),
        end=merged["end"].max(),
        track_ids=(rows["track_id"].astype("str") + " ").groupby(leader).sum().str.strip(),
    )
    table.insert(0, "class", won)
    table = table.sort_values("start", kind="stable").reset_index(drop=True)
    table.insert(0, "contact_id", table.index + 1)
    return table
