"""Dates and times as people and loggers write them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fls_gpu.errors import SourceError, example


def parse_times(
    values: Iterable[Any], where: str = "The table", day_first: bool | None = None
) -> NDArray[np.datetime64]:
    """Dates with times, or counts since 1970, as UTC in nanoseconds. No zone means UTC.

    Messages start with `where`, and take the index of a Series for line numbers.
    """
    given = values if isinstance(values, pd.Series) else pd.Series(list(values))
    known = given.dropna()
    if pd.api.types.is_numeric_dtype(known):
        # From 1973 to 2096, seconds, milli-, micro- and nanoseconds do not overlap.
        typical = known.median() if len(known) else 0
        unit = 1000 ** sum(bool(typical > limit) for limit in (1e11, 1e14, 1e17))
        known_ok = known[known.between(1e8 * unit, 4e9 * unit)]
        whole = known_ok.astype(np.int64)
        part = ((known_ok - whole) * 1e6 / unit).round().astype(np.int64) * 1000
        times = pd.to_datetime(whole * (10**9 // unit) + part, utc=True).reindex(known.index)
    elif pd.api.types.is_datetime64_any_dtype(known):
        times = pd.to_datetime(known, utc=True)
    else:
        known = known.astype(str).str.strip()
        words = known.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
        words = words.str.replace(r"\s*(?:UTC|GMT)\s*([+-]\d)", r" \1", regex=True)
        words = _year_first(words, where, day_first)
        times = pd.to_datetime(words, format="ISO8601", utc=True, errors="coerce")
        # The lenient parser would give a time without a date today's.
        dated = r"\d{4}[-/.]\d\d?[-/.]\d|\d[-. ]*[A-Za-z]{3,}[-., ]+\d\d|[A-Za-z]{3}.*\d.*\d{4}"
        fussy = times.isna() & ~words.str.contains(dated)
        form = "mixed" if times.isna().any() else "ISO8601"
        times = pd.to_datetime(words.mask(fussy), format=form, utc=True, errors="coerce")
    if len(bad := known[~times.dt.year.between(1900, 2200)]):
        raise SourceError(
            f"{where}, {example(bad)} is not a date with a time. Write it as "
            "2024-03-15 14:30:05 (UTC), or as seconds since 1970."
        )
    return np.asarray(times.dt.tz_localize(None).reindex(given.index), "datetime64[ns]")


def _year_first(words: "pd.Series[str]", where: str, day_first: bool | None) -> "pd.Series[str]":
    """Dates such as 15/03/2024 as 2024-03-15. One order serves a whole column."""
    parts = words.str.extract(r"^\D*?(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?!\d),?(.*)")
    parts = parts[~words.str.match(r"\d{4}")].dropna()
    if parts.empty:
        return words
    first, second = parts[0].astype(int), parts[2].astype(int)
    if day_first is None:
        day_first = bool((first > 12).any() or ((parts[1] == ".").all() and (second <= 12).all()))
        if not day_first and (second <= 12).all() and (first != second).any():
            raise SourceError(
                f"{where}, {example(words[parts.index[first != second]])} may give the day or "
                "the month first. Write dates as year-month-day, such as 2024-03-15."
            )
    day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
    year = parts[3].where(parts[3].str.len() == 4, "20" + parts[3])
    dates = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
    return dates.reindex(words.index).fillna(words)
