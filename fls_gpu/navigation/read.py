"""One table of fixes and headings from any kind of navigation log."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from fls_gpu import progress
from fls_gpu.errors import SourceError
from fls_gpu.navigation import bag, nmea, table
from fls_gpu.navigation.pose import seconds
from fls_gpu.tables import reading

COLUMNS = ["latitude", "longitude", "heading"]
COURSE_SECONDS = 3.0  # a course is taken from the fixes this long before and after
MIN_SPEED = 0.25  # m/s; any slower, and a course is mostly noise


def read_navigation(
    path: str | Path,
    *,
    topic: str | None = None,
    heading_topic: str | None = None,
    day: date | None = None,
    day_first: bool | None = None,
    declination: float | None = None,
) -> pd.DataFrame:
    """`time` (UTC), `latitude`, `longitude` and true `heading` in degrees, in order of time.

    A row may hold only a fix or only a heading. `topic` and `heading_topic` choose within a bag.
    `day` dates a log that starts on it and has no dates, `day_first` settles dates such as
    03/04/2024, and `declination` (degrees east) corrects magnetic headings. Without any heading,
    the course over ground stands in, and `attrs["heading"]` is "course".
    """
    path = Path(path)
    with reading(path):
        if path.is_dir() or path.suffix.lower() in (".bag", ".mcap", ".db3"):
            log = bag.read(path, topic, heading_topic)
        elif nmea.recognises(path):
            log = nmea.read(path, day)
        else:
            log = table.read(path, day, day_first)
    log = log.reindex(columns=["time", *COLUMNS, "magnetic", "course"])
    log = log.astype(dict.fromkeys(log.columns, "float64") | {"time": "datetime64[ns]"})
    log = log.replace([np.inf, -np.inf], np.nan)
    # Receivers write 0, 0 until they have a fix.
    fixed = (log["latitude"].abs() <= 90) & log["longitude"].notna()
    fixed &= (log["latitude"] != 0) | (log["longitude"] != 0)
    log.loc[~fixed, ["latitude", "longitude"]] = np.nan
    log = log.groupby("time").first().reset_index()
    if log["latitude"].isna().all():
        raise SourceError(f"{path} has no valid position with a time. Check that it is the log.")
    kind = "heading"
    if log["heading"].isna().all() and log["magnetic"].notna().any():
        if declination is None:
            raise SourceError(
                f"{path} has magnetic headings and no variation. Give the site's declination."
            )
        log["heading"] = log["magnetic"] + declination
    if log["heading"].isna().all():
        kind, log["heading"] = "course", log["course"] if log["course"].count() else _course(log)
        if log["heading"].isna().all():
            raise SourceError(
                f"{path} has no heading, and the vehicle does not move. Add a column `heading`, "
                "in degrees clockwise from true north."
            )
        progress.log.warning(
            "%s has no heading, so the vehicle is taken to point the way it moves.", path
        )
    log["heading"] %= 360
    log["longitude"] -= 360 * np.round(log["longitude"] / 360)
    log = log[["time", *COLUMNS]].dropna(how="all", subset=COLUMNS).reset_index(drop=True)
    log.attrs["heading"] = kind
    return log


def _course(log: pd.DataFrame) -> "pd.Series[float]":
    from pyproj import Geod

    fixes = log.dropna(subset="latitude")
    time, rows = seconds(fixes["time"], log["time"].to_numpy()[0]), np.arange(len(fixes))
    before = np.clip(np.searchsorted(time, time - COURSE_SECONDS), 0, np.maximum(rows - 1, 0))
    after = np.searchsorted(time, time + COURSE_SECONDS, "right") - 1
    after = np.minimum(np.maximum(after, rows + 1), rows[-1])
    places = fixes[["longitude", "latitude"]].to_numpy()
    course, _, distance = Geod(ellps="WGS84").inv(*places[before].T, *places[after].T)
    moving = distance > MIN_SPEED * (time[after] - time[before])
    return pd.Series(np.where(moving, course, np.nan), fixes.index)
