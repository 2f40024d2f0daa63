"""A network with one hidden layer, which can learn from "not this class" as well as from labels.

It answers a row in about a microsecond, so no guess needs storing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]

HIDDEN, BATCH, STEPS = 128, 256, 600
RATE, DECAY, NOISE = 0.01, 0.3, 0.3  # of AdamW; the noise is added to the standardised features


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer's last row is its bias."""

    first: Points
    second: Points

    @classmethod
    def fit(
        cls, points: Points, possible: NDArray[np.bool_], pause: Callable[[], None]
    ) -> "Network":
        """Make the classes that are `possible[row, class]` likely. Every step calls `pause`."""
        random, inputs = np.random.default_rng(0), points.shape[1]
        weights = np.zeros((inputs + 1) * HIDDEN + (HIDDEN + 1) * possible.shape[1], np.float32)
        gradient, mean, square = (np.zeros_like(weights) for _ in range(3))
        network, slopes = (
            cls(
                own[: (inputs + 1) * HIDDEN].reshape(-1, HIDDEN),
                own[(inputs + 1) * HIDDEN :].reshape(HIDDEN + 1, -1),
            )
            for own in (weights, gradient)
        )
        network.first[:] = random.normal(0, inputs**-0.5, network.first.shape)
        noise = NOISE * random.standard_normal((STEPS + BATCH, inputs), np.float32)
        for step, batch in enumerate(random.integers(len(points), size=(STEPS, BATCH)), 1):
            pause()
            rows = points[batch] + noise[step : step + BATCH]
            hidden, chances = network._layers(rows)
            wanted = (chances + 1e-20) * possible[batch]
            error = chances - wanted / wanted.sum(1, keepdims=True)
            back = (error @ network.second[:-1].T) * (hidden > 0)
            slopes.second[:-1], slopes.second[-1] = hidden.T @ error, error.sum(0)
            slopes.first[:-1], slopes.first[-1] = rows.T @ back, back.sum(0)
            mean += 0.1 * (gradient - mean)
            square += max(0.01, 1 / step) * (gradient**2 - square)
            rate = RATE * (1 - step / STEPS)
            weights -= rate * (mean / (np.sqrt(square) + 1e-6) + DECAY * weights)
        return network

    def chances(self, points: Points) -> Points:
        """`[row, class]`."""
        return self._layers(points)[1]

    def _layers(self, points: Points) -> tuple[Points, Points]:
        hidden = np.maximum(points @ self.first[:-1] + self.first[-1], 0)
        logits = hidden @ self.second[:-1] + self.second[-1]
        odds = np.exp((logits - logits.max(1, keepdims=True)).clip(-30))
        return hidden, odds / odds.sum(1, keepdims=True)
