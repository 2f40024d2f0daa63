"""The tracker on segments whose true objects are known."""

import numpy as np
import pandas as pd
import pytest

from fls_gpu.tracking.clock import clock
from fls_gpu.tracking.counts import with_directions
from fls_gpu.tracking.summary import summarise
from fls_gpu.tracking.tracker import COLUMNS, link

START = np.datetime64("2024-05-01T10:00:00", "ns")


def times(seconds):
    return START + (np.asarray(seconds) * 1e9).astype("timedelta64[ns]")


def frames(count, seconds=None, unit="m", scale=1):
    grid = {"reach": 50.0 * scale, "range_step": 0.05 * scale, "fov": 130.0, "beam_step": 0.15}
    time = times(np.arange(count) / 5 if seconds is None else seconds)
    pose = dict.fromkeys(("east", "north", "heading"), np.nan)
    return pd.DataFrame({"time": time, "unit": unit, **grid, **pose})


def thing(number, frame, points, height=0.6, score=120.0):
    points = np.broadcast_to(points, np.shape(frame))
    rows = {"frame": frame, "x": points.real, "y": points.imag, "height": height, "score": score}
    return pd.DataFrame({"object": number, **rows})


def follow(things, table, scale=1, **options):
    rows = pd.concat(things).sort_values("frame", kind="stable").reset_index(drop=True)
    rows[["x", "y"]] += np.random.default_rng(0).normal(0, 0.03, (len(rows), 2))
    range_, half = np.hypot(rows.x, rows.y), rows.height * 0.6
    beam, beams = np.degrees(np.arctan2(rows.x, rows.y)) / 0.15 + 433, half / range_ * 382
    rows = rows.assign(bin_min=range_ * 20 - 3, bin_max=range_ * 20 + 3, area=rows.height)
    rows = rows.assign(beam_min=beam - beams, beam_max=beam + beams, pixel_count=100, convexity=0.8)
    rows[["x", "y", "height"]] *= scale
    rows["track"], table = link(rows[list(COLUMNS)].astype(COLUMNS), table, **options)
    return rows, with_directions(summarise(rows, rows["track"].to_numpy(), table)[0])


def one_track_each(rows, objects):
    own = rows[rows.object >= 0]
    assert (own.track >= 0).mean() > 0.97
    pairs = own[own.track >= 0][["object", "track"]].drop_duplicates()
    assert len(pairs) == pairs.object.nunique() == pairs.track.nunique() == objects


def clutter(count, each):
    rng = np.random.default_rng(1)
    points = rng.uniform(5, 50, count * each) * 1j * np.exp(1j * rng.uniform(-1, 1, count * each))
    sizes, scores = rng.uniform(0.3, 2, len(points)), 30 + rng.exponential(25, len(points))
    return thing(-1, np.repeat(np.arange(count), each), points, sizes, scores)


F = np.arange(60)
FISH = thing(0, F, -6 + 0.2 * F + 20j)


def test_a_fish_is_measured():
    (fish,) = follow([FISH], frames(60), fixed=True)[1].itertuples()
    assert (fish.frames, fish.direction, fish.crossed, fish.speed_unit) == (
        60,
        "right",
        True,
        "m/s",
    )
    measured = fish.duration, fish.speed, fish.distance, fish.length, fish.course
    assert measured == pytest.approx((11.8, 1, 11.8, 0.8, 90), rel=0.02)


def test_without_times_or_range_speeds_are_pixels_a_frame():
    table = frames(60, unit="px", scale=20).assign(time=np.datetime64("NaT", "ns"))
    (fish,) = follow([FISH], table, scale=20)[1].itertuples()
    assert (fish.speed, fish.speed_unit) == (pytest.approx(4, rel=0.02), "px/frame")
    assert np.isnan(fish.duration)
    assert fish.relative_to == "sonar"


def test_fish_keep_their_tracks_through_a_merged_echo():
    apart, merged = F[abs(F - 30) > 4], F[abs(F - 30) <= 4]
    things = [
        thing(0, apart, -6 + 0.2 * apart + 20j),
        thing(1, apart, 6 - 0.2 * apart + 20.1j),
        thing(-1, merged, 20j, 0.7 + 0.5 * abs(merged - 30)),
    ]
    rows, tracks = follow(things, frames(60), fixed=True)
    one_track_each(rows, 2)
    assert sorted(tracks.direction) == ["left", "right"]


@pytest.mark.parametrize("missed", [3, 25])
def test_a_track_goes_through_missed_frames(missed):
    one_track_each(follow([FISH[~FISH.frame.between(18, 17 + missed)]], frames(60))[0], 1)


@pytest.mark.parametrize("height", [0.15, 0.6])
def test_a_fish_that_turns_sharply_after_a_straight_run_is_one_track(height):
    f = np.arange(100)
    points = 20j + np.cumsum(0.15 * np.exp(1j * np.clip((f - 50) * 0.2, 0, 3)))
    one_track_each(follow([thing(0, f, points, height)], frames(100), fixed=True)[0], 1)


def test_a_fish_that_enters_as_another_leaves_is_a_second_track():
    points = (30j + 0.2 * abs(F - 30)) * np.exp(1j * np.radians(64.5))
    tracks = follow([thing(0, F, points, 1.0)], frames(60), fixed=True)[1]
    assert len(tracks) == 2


@pytest.mark.parametrize("jump", [60, -60])
def test_no_track_spans_a_gap_in_time(jump):
    tracks = follow([thing(0, F, 20j)], frames(60, F / 5 + jump * (F >= 30)))[1]
    assert tracks[["first_frame", "last_frame"]].to_numpy().tolist() == [[0, 29], [30, 59]]


@pytest.mark.parametrize("seconds", [F // 5, F / 5 - 0.3 * (F % 20 == 10), F * 0])
def test_repeated_and_backward_times_break_nothing(seconds):
    rows, tracks = follow([FISH], frames(60, seconds))
    one_track_each(rows, 1)
    if seconds.any():
        assert tracks.speed[0] == pytest.approx(1, rel=0.1)


def test_dropped_frames_take_their_time():
    ticks = clock(times([0, 0.2, 0.4, 1.0, 1.2]), np.zeros(5))["tick"]
    assert np.diff(ticks) == pytest.approx([1, 1, 3, 1])


def test_flickers_and_unrelated_frames_get_no_track():
    rows, tracks = follow([clutter(60, 80), thing(-1, F[:4], 30j), FISH], frames(60))
    one_track_each(rows, 1)
    assert len(tracks) == 1


def test_pieces_make_one_track_but_fish_side_by_side_make_two():
    head, tail = thing(0, F, -6 + 0.2 * F + 20j, 1.0), thing(0, F[10:], -7.1 + 0.2 * F[10:] + 20j)
    rows, tracks = follow([head, tail, thing(1, F, -6 + 0.2 * F + 20.7j)], frames(60), fixed=True)
    one_track_each(rows, 2)
    assert tracks.length[0] > 2


@pytest.mark.parametrize("navigation", ["none", "exact", "noisy"])
def test_posts_stand_still_while_the_vehicle_turns(navigation):
    rng = np.random.default_rng(2)
    heading = np.radians(np.cumsum(np.where(F > 25, -1.5, 2.0)))
    place = np.cumsum(0.3j * np.exp(-1j * heading))
    posts = np.add.outer(np.arange(-5, 25, 6), 1j * np.arange(24, 42, 6)).ravel()
    world = [*(posts + rng.normal(0, 0.8, len(posts))), 10 + 20j - 0.15 * F]
    things = [thing(n, F, (at - place) * np.exp(1j * heading)) for n, at in enumerate(world)]
    table = frames(60)
    if navigation != "none":
        error = rng.normal(0, 0.3 * (navigation == "noisy"), (3, 60))
        table[["east", "north", "heading"]] = (
            error + np.stack([place.real, place.imag, np.degrees(heading)])
        ).T
    rows, tracks = follow([*things, clutter(60, 15)], table)
    one_track_each(rows, len(world))
    assert tracks.moving.sum() == 1
    assert set(tracks.relative_to) == {"ground"}
    assert tracks.speed.max() == pytest.approx(0.75, rel=0.15)
    if navigation == "exact":
        assert tracks.true_course.max() == pytest.approx(270, abs=2)


def test_fish_alone_are_not_taken_for_the_sonars_motion():
    speeds = [0.15, 0.2, 0.25, 0.3, -0.2, -0.3]
    things = [thing(n, F, v * (F - 30) + (12 + 4 * n) * 1j) for n, v in enumerate(speeds)]
    rows, tracks = follow(things, frames(60))
    one_track_each(rows, 6)
    assert tracks.speed.tolist() == pytest.approx(np.abs(speeds) * 5, rel=0.05)


def test_no_segments_make_no_tracks():
    assert follow([FISH[:0]], frames(3))[1].empty
