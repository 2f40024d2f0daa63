"""Notes and progress bars, shown when the logger `fls_gpu` is set to INFO."""

import logging
import sys
from typing import Any

log = logging.getLogger("fls_gpu")


class Notes(logging.Handler):
    """Writes to stderr on a line of its own, above any bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), sys.stderr)


def progress(task: str, total: int | None, done: int = 0) -> Any:
    """A bar on stderr that counts frames, with their rate and the time left."""
    from tqdm import tqdm

    return tqdm(
        desc=task,
        total=total,
        initial=done,
        unit=" frames",
        smoothing=0.05,
        dynamic_ncols=True,
        mininterval=0.2 if sys.stderr.isatty() else 2,
        disable=not log.isEnabledFor(logging.INFO),
    )
