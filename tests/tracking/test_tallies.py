"""Votes, counts and contacts."""

import numpy as np
import pandas as pd
import pytest

from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.tracking.contacts import contacts
from fls_gpu.tracking.counts import count, with_directions
from fls_gpu.tracking.votes import ballots, elect

START = pd.Timestamp("2024-05-01 10:00")


def test_votes_weigh_confidence_and_a_persons_label_wins():
    columns = ["track_id", "class", "confidence", "label", "label_origin"]
    rows = pd.DataFrame(
        [
            (1, "pole", 0.3, None, None),
            (1, "pole", 0.3, "stone", "imported"),
            (2, "pole", 0.9, None, None),
            (1, "fish", 0.9, None, None),
            (2, "pole", 0.9, "eel", "person"),
            (3, None, None, "stone", "imported"),
            (None, "fish", 0.9, None, None),
        ],
        columns=columns,
    )
    won = elect([ballots(rows[:3]), ballots(rows[3:])]).sort_index()
    assert won["class"].to_dict() == {1: "fish", 2: "eel", 3: "stone"}
    assert won["class_origin"].tolist() == ["model", "person", "label"]
    assert won["votes"].tolist() == pytest.approx([0.6, 1, 1])


def test_a_moving_track_is_seldom_of_a_class_that_stays_still():
    votes = {1: (40, 0), 2: (6, 4), 3: (6, 4), 4: (0, 10), 5: (9, 1)}
    rows = [(n, name, 0.9) for n, (a, b) in votes.items() for name in ["pole"] * a + ["fish"] * b]
    cast = ballots(pd.DataFrame(rows, columns=["track_id", "class", "confidence"]))
    won = elect([cast], moving=[3, 4, 5]).sort_index()
    assert won["class"].tolist() == ["pole", "pole", "fish", "fish", "pole"]


@pytest.fixture
def tracks():
    start = START + pd.to_timedelta([0, 55, 70, 0, 0, 0], "s")
    return pd.DataFrame(
        {
            "class": ["fish", "fish", "fish", "fish", None, "background"],
            "course": [80, 100, 260, 5, np.nan, 90],
            "moving": [True, True, True, True, False, True],
            "start": start,
            "end": start + pd.Timedelta(seconds=20),
            "start_x": [-1, 1, 1, 1, -0.1, -1],
            "end_x": [1, 3, -1, 1, 0.1, 1],
        }
    )


def test_counts_follow_the_upstream_side(tracks):
    assert count(with_directions(tracks, "left")).to_numpy().tolist() == [
        ["fish", "across", 1, 0],
        ["fish", "downstream", 2, 1],
        ["fish", "upstream", 1, 1],
        ["unclassified", "still", 1, 0],
    ]
    with pytest.raises(SettingsError, match="left, right, away or toward"):
        with_directions(tracks, "north")


def test_a_track_counts_in_the_interval_of_its_middle(tracks):
    table = count(with_directions(tracks), 60).query("direction == 'right'")
    assert table["start"].tolist() == [START, START + pd.Timedelta(minutes=1)]
    assert table["count"].tolist() == [1, 1]
    with pytest.raises(SettingsError, match="interval"):
        count(with_directions(tracks), 0)
    with pytest.raises(ArchiveError, match="without times"):
        count(with_directions(tracks).assign(start=pd.NaT), 60)


def test_repeat_sightings_merge_but_neighbours_seen_together_do_not():
    rows = pd.DataFrame(
        {
            "track_id": [1, 2, 3, 4],
            "class": ["pole", "stone", "pole", "fish"],
            "east": [0, 0.4, 1, 0],
            "first_frame": [0, 500, 0, 900],
            "last_frame": [29, 509, 19, 950],
            "frames": [30, 10, 20, 50],
            "moving": [False, False, False, True],
        }
    )
    rows = rows.assign(north=0.0, latitude=0.0, longitude=rows.east * 1e-5, length=0.5)
    rows = rows.assign(start=START, end=START, class_origin="model")
    found = contacts(rows)
    assert found[["class", "track_ids"]].to_numpy().tolist() == [["pole", "1 2"], ["pole", "3"]]
    assert found["east"].tolist() == pytest.approx([0.1, 1])
    rows.loc[1, "class_origin"] = "person"
    assert contacts(rows)["class"].tolist() == ["stone", "pole"]
    assert contacts(rows[3:]).empty
