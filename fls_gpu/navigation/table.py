"""Reads navigation from a table."""

import re
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.dates import parse_times
from fls_gpu.errors import SourceError, example
from fls_gpu.tables import read_table

# The first of each column's spellings that the table has is used.
SPELLINGS = {
    "time": ("datetime", "date_time", "timestamp", "time_stamp", "time", "epoch", "stamp", "t", ""),
    "date": ("date", "day"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "heading": ("heading", "hdg", "hdt", "gyro"),
    "magnetic": ("magnetic_heading", "heading_magnetic", "mag_heading", "heading_mag", "hdm"),
    "course": ("course", "cog", "course_over_ground"),
    "yaw": ("yaw",),
}
# Words in a heading that give a unit or an instrument.
ASIDES = re.compile(
    r"utc|gmt|unix|iso(8601)?|[mun]?s|secs?|seconds|deg(rees?)?|rad(ians)?|dd|decimal|wgs(84)?"
    r"|gps|gnss|true|field|header|vehicle|vessel|nav"
)
HEMISPHERES = {"NS": ("N", "S", "NORTH", "SOUTH"), "EW": ("E", "W", "EAST", "WEST")}
CLOCK = r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m|z|utc)?"


def read(path: Path, day: date | None, day_first: bool | None) -> pd.DataFrame:
    """The table's times, positions, and whichever of heading, magnetic and course it has."""
    table = read_table(path, lines=True)
    plain = {_plain(name): name for name in reversed(table.columns)}
    found: dict[str, pd.Series[Any]] = {}
    for role, spellings in SPELLINGS.items():
        spelled = (s if s in table else plain.get(s) for s in spellings)
        # A heading with no other word than "UTC" or "unix" is the time.
        names = (name for name in spelled if name and (_plain(name) or re.search("utc|unix", name)))
        if name := next(names, None):
            found[role] = table[name].dropna()
    if not (found.keys() & {"time", "date"} and found.keys() >= {"latitude", "longitude"}):
        raise SourceError(
            f"{path} needs the columns time (UTC), latitude, longitude and heading. It has "
            f"{', '.join(table.columns)[:300]}."
        )
    if "yaw" in found and not found.keys() & {"heading", "magnetic"}:
        raise SourceError(
            f"{path} has a yaw, which may count from north or from east. Add a column `heading`, "
            "in degrees clockwise from true north."
        )
    log = pd.DataFrame({"time": _times(path, found, day, day_first)})
    for role, limit, signs in (("latitude", 90, "NS"), ("longitude", 360, "EW")):
        values = found[role]
        if re.search(rf"[(\[]°?{signs[1].lower()}[)\]]", str(values.name)):
            raise SourceError(f"{path}: give {role} in signed degrees, north and east positive.")
        for before, name in pairwise(["", *table.columns]):
            if before != values.name and not re.search(r"hemi|dir|^(n.?s|e.?w)$", name):
                continue
            side = table[name].dropna().astype(str).str.upper().reindex(values.index)
            if side.isin(HEMISPHERES[signs]).any() and side.dropna().isin(HEMISPHERES[signs]).all():
                values = (values.astype(str) + side.str[:1].fillna("")).rename(role)
                break
        log[role] = _degrees(path, values, limit, signs)
    for role in found.keys() & {"heading", "magnetic", "course"}:
        log[role] = _degrees(path, found[role], 360, "T" if role != "magnetic" else "M")
    return log


def _plain(name: str) -> str:
    """A heading's words, without its unit or instrument."""
    name = re.sub(r"[(\[]°?[tne][)\]]$", "", re.sub(r"[(\[]°?m[)\]]$", "_magnetic", name))
    words = re.findall(r"[a-z0-9]+", name)
    return "_".join(word for word in words if not ASIDES.fullmatch(word))


def _times(
    path: Path, found: dict[str, "pd.Series[Any]"], day: date | None, day_first: bool | None
) -> "pd.Series[Any]":
    values = found["time" if "time" in found else "date"]
    undated = pd.api.types.is_string_dtype(values) and values.str.fullmatch(CLOCK).any()
    if undated and "date" in found:
        dates = found["date"].reindex(values.index).ffill().astype(str)
        values = dates.str.replace(r"(\.0|[ T]00:00(:00)?)$", "", regex=True) + " " + values
    elif undated and day is not None:
        values = day.isoformat() + " " + values
    times = pd.Series(parse_times(values.rename("time"), str(path), day_first), values.index)
    if undated and "date" not in found:
        midnights = (times.diff() < -pd.Timedelta(hours=12)).cumsum()
        times += pd.to_timedelta(midnights, unit="D")
    if times.nunique() * 2 < len(times) and (times == times.dt.floor("min")).all():
        raise SourceError(
            f"{path}: the times have no seconds, as when a spreadsheet saves only what it shows. "
            "Format them with seconds, and save again."
        )
    return times


def _degrees(path: Path, values: "pd.Series[Any]", limit: int, letters: str) -> "pd.Series[float]":
    """Angles that are numbers, or degrees with minutes, seconds and a letter such as S."""
    if pd.api.types.is_numeric_dtype(values):
        radians = re.search(r"(?<![a-z])rad(ians)?\b", str(values.name))
        degrees = values * (180 / np.pi if radians else 1.0)
    else:
        values = values[~values.str.lower().isin(("na", "n/a", "nan", "null", "-"))]
        number, gap = r"(\d+(?:\.\d+)?)", r"[\s°º:'\"\u2032\u2033\u2019\u201d]"
        pattern = rf"^([-+{letters}]?)\s*{number}(?:{gap}+{number})?(?:{gap}+{number})?{gap}*"
        words = values.str.upper().str.replace(",", ".").str.replace("\u2212", "-")
        parts = words.astype(object).str.extract(rf"{pattern}([{letters}]?)$")
        whole, minutes, seconds = (parts[at].astype(float) for at in (1, 2, 3))
        degrees = whole + minutes.fillna(0) / 60 + seconds.fillna(0) / 3600
        degrees = degrees.mask((minutes > 60) | (seconds > 60))
        degrees = degrees.mask(parts[[0, 4]].isin(["-", "S", "W"]).any(axis=1), -degrees)
    if len(bad := values[~(degrees.abs() <= limit)]):
        raise SourceError(
            f"{path}, {example(bad)} is not an angle of at most {limit} degrees. Write it in "
            "decimal degrees, or clear it."
        )
    return degrees
