"""A steady clock for frames whose times may be missing, repeated or out of order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fls_gpu.gaps import gap_seconds

Array = NDArray[Any]

MAX_SETBACK = 1.0  # seconds; a clock that goes back farther belongs to another recording


def clock(times: Array, scales: Array) -> pd.DataFrame:
    """For each frame, its `stretch`, its `tick` and the stretch's usual `interval` in seconds.

    Nothing is linked from one stretch to the next. One starts at a gap in time, and wherever
    `scales` changes. A tick is one usual interval, or one frame where there are no times.
    """
    steps = np.diff(times, prepend=times[:1]) / np.timedelta64(1, "s")
    timed = ~np.isnat(times)
    starts = (steps > gap_seconds(steps)) | (steps < -MAX_SETBACK)
    starts[1:] |= (timed[1:] != timed[:-1]) | (scales[1:] != scales[:-1])
    starts[:1] = True
    stretch = starts.cumsum() - 1
    # Frames that share a time stamp share the step to the next stamp.
    stamp = (starts | (steps != 0)).cumsum() - 1
    shared = np.bincount(stamp)[np.maximum(stamp - 1, 0)]
    forward = pd.Series(np.where((steps > 0) & ~starts, steps / shared, np.nan))
    interval = forward.groupby(stretch).transform("median")
    ticks = (forward.groupby(stretch).bfill() / interval).where(steps >= 0).fillna(1.0)
    return pd.DataFrame({"stretch": stretch, "tick": ticks.cumsum(), "interval": interval})
