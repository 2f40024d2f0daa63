"""Reads navigation from a log of NMEA 0183 sentences."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.errors import SourceError

# A logger may write anything before or after a sentence, and a serial line adds noise.
SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z](RMC|GGA|ZDA|HDT|HDG|VTG),[\w.,+-]*(\*[0-9A-Fa-f]{2})?")
LOGGER_TIME = re.compile(rb"(\d{4})[-/](\d\d)[-/](\d\d)[ T,_]+(\d\d):(\d\d)")
MIN_KNOTS = 0.5  # any slower, and a course is mostly noise
DAY = timedelta(days=1)


def recognises(path: Path) -> bool:
    """Whether the file starts like an NMEA log."""
    with path.open("rb") as file:
        return bool(SENTENCE.search(file.read(1 << 16)))


def read(path: Path, day: date | None) -> pd.DataFrame:
    """A row for each valid sentence. One with no time of its own is timed by its place."""
    rows = list(_sentences(path))
    if any(row["checked"] for row in rows):  # then the others were cut short
        rows = [row for row in rows if row["checked"]]
    timed = [row for row in rows if "clock" in row]
    if not timed:
        return pd.DataFrame()
    dated = (at for at, row in enumerate(timed) if "date" in row)
    start = next(dated, 0)
    if day is not None:
        timed[start].setdefault("date", day)
    if "date" not in timed[start] and "logged" not in timed[start]:
        raise SourceError(f"{path} has no dates (RMC or ZDA). Give the day on which it starts.")
    for run in (timed[start:], timed[start::-1]):
        near = timed[start].get("logged")
        for row in run:
            near = datetime.combine(row["date"], row["clock"]) if "date" in row else near
            assert near is not None
            moment = datetime.combine(near.date(), row["clock"])
            row["time"] = near = moment + round((near - moment) / DAY) * DAY  # through midnight
    log = pd.DataFrame(rows).reindex(
        columns=["time", "latitude", "longitude", "heading", "magnetic", "course", "variation"]
    )
    log["time"] = _spread(pd.to_datetime(log["time"]).dt.as_unit("ns"), [r["type"] for r in rows])
    if log["heading"].isna().all():
        log["heading"] = log["magnetic"] + log["variation"].ffill().bfill()
    return log


def _spread(times: "pd.Series[Any]", types: list[str]) -> "pd.Series[Any]":
    """Space each type of untimed sentence evenly from the time before it to the next."""
    last = times.ffill()
    epochs = [(moment, len(list(run))) for moment, run in groupby(last.to_numpy(np.int64))]
    moments, lengths = np.array(epochs).T
    periods = np.diff(moments.astype(np.float64), append=np.inf)
    usual = np.median(periods[(periods > 0) & (periods < 6e10)].tolist() or [0])
    each = last.groupby([np.repeat(np.arange(len(epochs)), lengths), np.array(types)])
    step = np.repeat(np.clip(periods, 0, 6e10), lengths) / each.transform("size")
    step = step.clip(upper=usual)  # over a pause in the log, sentences keep their pace
    return times.fillna(last + pd.to_timedelta((each.cumcount() * step).round(-3)))


def _sentences(path: Path) -> Iterator[dict[str, Any]]:
    import pynmea2

    with path.open("rb") as file:
        for line in file:
            for match in SENTENCE.finditer(line):
                try:
                    row = _fields(pynmea2.parse(match[0].decode()))
                    if stamp := LOGGER_TIME.search(line):
                        year, month, day, hour, minute = map(int, stamp.groups())
                        row["logged"] = datetime(year, month, day, hour, minute)
                except (ValueError, TypeError, AttributeError):
                    continue
                yield row | {"type": match[1].decode(), "checked": bool(match[2])}


def _fields(message: Any) -> dict[str, Any]:
    """What a sentence says. pynmea2 leaves a field that it cannot parse as text."""
    kind = message.sentence_type
    row: dict[str, Any] = {}
    if kind in ("RMC", "GGA", "ZDA") and isinstance(message.timestamp, time):
        row["clock"] = message.timestamp.replace(tzinfo=None)
    # Without a fix, a receiver's date may be a default.
    valid = kind == "RMC" and message.status == "A" and message.data[11:12] != ["N"]
    if (valid or kind == "ZDA") and isinstance(message.datestamp, date):
        row["date"] = message.datestamp
    valid = valid or (kind == "GGA" and int(message.gps_qual or 0) > 0)
    if valid and "clock" in row and message.lat_dir in ("N", "S") and message.lon_dir in ("E", "W"):
        row |= {"latitude": message.latitude, "longitude": message.longitude}
    if kind == "RMC" and valid:
        row["course"] = _course(message.true_course, message.spd_over_grnd)
        row["variation"] = _east(message.mag_variation, message.mag_var_dir)
    elif kind == "VTG" and message.data[8:9] != ["N"]:
        row["course"] = _course(message.true_track, message.spd_over_grnd_kts)
    elif kind == "HDT":
        row["heading"] = float(message.heading)
    elif kind == "HDG":
        deviation = np.nan_to_num(_east(message.deviation, message.dev_dir))
        row["magnetic"] = float(message.heading) + deviation
        row["variation"] = _east(message.variation, message.var_dir)
    return row


def _course(course: Any, knots: Any) -> float:
    return float(course) if course is not None and float(knots or 0) >= MIN_KNOTS else np.nan


def _east(angle: Any, side: str) -> float:
    return np.nan if angle in (None, "") else float(angle) * (-1 if side == "W" else 1)
