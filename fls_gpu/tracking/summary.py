"""What is measured of each track."""

import numpy as np
import pandas as pd

from fls_gpu.navigation.pose import Projection
from fls_gpu.tracking.clock import Array
from fls_gpu.tracking.paths import ends, knots, sightings

# A still object seems to wander by half its length. If the sonar moves, add as much again
# for the changing view, and for errors in the pose these shares of its range and of the travel.
RANGE_ERROR, TRAVEL_ERROR = 0.02, 0.1


def summarise(
    segments: pd.DataFrame, track: Array, frames: pd.DataFrame, projection: Projection | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each track, and the points of the tracks' paths. `frames` is as `link` gives it."""
    seen = sightings(segments, track)
    path = knots(seen, frames)
    first, last = ends(seen["track"].to_numpy())
    own = path["track"].to_numpy()
    head, tail = ends(own)
    start, stop = (frames.iloc[seen["frame"].to_numpy()[rows]] for rows in (first, last))
    start, stop = start.reset_index(names="frame"), stop.reset_index(names="frame")
    middle = (start["frame"] + stop["frame"]).to_numpy() // 2
    path["range"] = np.hypot(path["x"], path["y"])
    usual = path.groupby("track")[["x", "y", "range", "east", "north"]].median()
    length = seen.groupby("track")["height"].median().to_numpy(np.float64) * 4 / 3

    # Navigation, where it covers a whole track, cannot mistake a school of fish for the bed.
    turn = frames["map_turn"].to_numpy()[middle]
    mapped = (np.bincount(own, path["east"].isna()) == 0) & ~np.isnan(turn)
    turn = np.where(mapped, turn, frames["turn"].to_numpy()[middle])
    point = np.where(mapped[own], path["east"] + 1j * path["north"], path["u"] + 1j * path["v"])
    shift, tick = point[tail] - point[head], path["tick"].to_numpy()
    strayed = pd.Series(abs(point - point[head][own])).groupby(own).max().to_numpy()
    travel = abs(stop["place"] - start["place"]).to_numpy()
    error = np.where(
        travel > 0, length / 2 + RANGE_ERROR * usual["range"] + TRAVEL_ERROR * travel, 0
    )
    moving = strayed > length / 2 + error
    strides = abs(np.diff(point, prepend=0)) * (np.diff(own, prepend=-1) == 0)
    per_tick = np.where(moving, np.bincount(own, strides), abs(shift)) / (tick[tail] - tick[head])
    ticks, timed = (stop["tick"] - start["tick"]).to_numpy(), start["interval"].notna()
    x, y = seen["x"].to_numpy(np.float64), seen["y"].to_numpy(np.float64)
    known = np.concatenate([[0], frames["known"].cumsum()])
    known = 2 * (known[stop["frame"] + 1] - known[start["frame"]]) > stop["frame"] - start["frame"]
    tracks = pd.DataFrame(
        {
            "track_id": np.arange(len(first)) + 1,
            "first_frame": start["frame"],
            "last_frame": stop["frame"],
            "frames": last - first + 1,
            "start": start["time"],
            "end": stop["time"],
            "duration": ticks * start["interval"],
            "moving": moving,
            "course": np.where(moving, _degrees(shift * turn.conj()), np.nan),
            "speed": per_tick / start["interval"].fillna(1),
            "distance": per_tick * ticks,
            "length": length,
            **{name: usual[name].to_numpy() for name in ("range", "x", "y")},
            "start_x": x[first],
            "start_y": y[first],
            "end_x": x[last],
            "end_y": y[last],
            "score": seen.groupby("track")["score"].median().to_numpy(np.float64),
            **_on_globe(usual, projection),
            "true_course": np.where(moving & mapped, _degrees(shift), np.nan),
            "relative_to": np.where(mapped | known, "ground", "sonar"),
            "unit": start["unit"],
            "speed_unit": start["unit"] + np.where(timed, "/s", "/frame"),
        }
    )
    points = {"track_id": own + 1, **{name: path[name] for name in ("frame", "range", "x", "y")}}
    return tracks, pd.DataFrame(points | _on_globe(path, projection))


def _degrees(shift: Array) -> Array:
    """Clockwise from the y axis."""
    return np.asarray(np.degrees(np.arctan2(shift.real, shift.imag)) % 360)


def _on_globe(rows: pd.DataFrame, projection: Projection | None) -> dict[str, Array]:
    east, north = rows["east"].to_numpy(), rows["north"].to_numpy()
    latitude, longitude = projection.to_lat_lon(east, north) if projection else (north, east)
    return {"latitude": latitude, "longitude": longitude, "east": east, "north": north}
