"""A stretch of one source that can be read on its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fls_gpu.errors import FlsError
from fls_gpu.frame import Skipped

MAX_BYTES = 32 << 20
MAX_FRAMES = 1024


@dataclass(frozen=True)
class Part:
    """Positions `start` up to `stop` of a source. Damaged ones among them give no frame."""

    source: str
    start: int
    stop: int
    nbytes: int  # roughly, once decoded
    format: str = ""  # the reader's module
    locator: Any = field(default=None, repr=False)  # whatever that reader needs to start here


def stretches(sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """The start, stop and bytes of parts that cover frames of the given sizes."""
    start = total = 0
    for index, size in enumerate(sizes):
        if index > start and (total + size > MAX_BYTES or index - start == MAX_FRAMES):
            yield start, index, total
            start, total = index, 0
        total += size
    if len(sizes):
        yield start, len(sizes), total


def describe(error: Exception) -> str:
    """An error as the reason why something was not read."""
    if isinstance(error, FlsError):
        return str(error)
    detail = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return f"it is damaged or unreadable ({detail[:200]})"


def skip(source: str, position: int, error: Exception | str) -> Skipped:
    """The report of one frame that was not read."""
    reason = error if isinstance(error, str) else describe(error)
    return Skipped(source, f"frame {position}: {reason}")
