"""Frame times from file names and frame rates, as nanoseconds since 1970."""

import re
from datetime import UTC, datetime
from pathlib import PurePath

from fls_gpu.readers.options import ReadOptions

SECOND = 1_000_000_000
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T ]?(\d\d)[-_:.h]?(\d\d)[-_:.m]?(\d\d)"
    r"(?:[.,](\d{1,9})|(\d{3}|\d{6}))?(?!\d)"
)
_EPOCH = re.compile(r"(?<![\d.])(1\d{9})(?:\.(\d{1,9})|((?:\d{3}){1,3}))?(?!\d)")
_COUNTER = re.compile(r"(\d+)\D*$")


def calendar_time(year: int, month: int, day: int, hour: int, minute: int, sec: int) -> int | None:
    """A date and time in UTC, or None if there is no such moment."""
    try:
        moment = datetime(year, month, day, hour, minute, sec, tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return int(moment.timestamp()) * SECOND


def plausible(time: float | None) -> int | None:
    """A clock's reading, or None if it is unset or garbage. The limit is the year 2128."""
    return int(time) if time is not None and 0 < time < 5e18 else None


def _named(source: str) -> tuple[int | None, str]:
    """The time in a file's name, and what follows it."""
    stem = PurePath(source).stem
    if (match := _DATE.search(stem)) and (time := calendar_time(*map(int, match.groups()[:6]))):
        fraction = match[7] or match[8]
    elif match := _EPOCH.search(stem):
        time, fraction = int(match[1]) * SECOND, match[2] or match[3]
    else:
        return None, ""
    return time + int((fraction or "").ljust(9, "0")), "" if fraction else stem[match.end() :]


def start_time(source: str) -> int:
    """When a recording began, going by its name, or else 0."""
    return _named(source)[0] or 0


def image_time(source: str, options: ReadOptions) -> int | None:
    """The time of an image. A counter after the time makes that the start of a recording."""
    time, rest = _named(source)
    if time is None or not (counter := _COUNTER.search(rest)):
        return time
    return plausible(time + round(int(counter[1]) * SECOND / options.fps)) if options.fps else None


def paced_time(start: int, position: int, options: ReadOptions) -> int | None:
    """The time of a frame that has none of its own, if --fps was given."""
    return start + round(position * SECOND / options.fps) if options.fps else None
