"""What counts as a gap in a recording's times."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_SECONDS = 5
USUAL_INTERVALS = 10


def gap_seconds(steps: NDArray[Any]) -> float:
    """The longest pause that is no gap, given the seconds from each frame to the next."""
    forward = steps[steps > 0]
    usual = float(np.quantile(forward, 0.5, method="lower")) if len(forward) else 0
    return max(MIN_SECONDS, USUAL_INTERVALS * usual)
