"""The model that is retrained after every page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fls_gpu.classifiers.training import cut_level
from fls_gpu.labelling.catalogue import IMPORTED, Catalogue
from fls_gpu.labelling.network import Network, Points
from fls_gpu.labelling.tracks import Rows

MOTION_WEIGHT = 4  # its few columns would be lost among the others
MOST_ROWS = 20_000
CONTEXT = (-24, -16, -10, -6, -3, -1, 1, 3, 6, 10, 16, 24)  # steps along a track

Refusals = dict[int, set[int]]  # for each class code, the rows that a person said are not of it


@dataclass(frozen=True, eq=False)
class Learner:
    """A network for described rows and one for the others, keyed by `described`."""

    classes: Rows
    networks: dict[bool, Network]

    @classmethod
    def fit(
        cls, catalogue: Catalogue, refused: Refusals, pause: Callable[[], None]
    ) -> "Learner | None":
        """Learn from people's and imported labels; None until they hold two classes."""
        with catalogue.lock:
            rows = _thinned(np.flatnonzero(catalogue["origin"] <= IMPORTED), catalogue["label"])
            labels = catalogue["label"][rows]
            classes = np.unique(labels).astype(np.intp)
            if len(classes) < 2:
                return None
            odd = np.array(sorted(set().union(*refused.values())), np.intp)
            odd = odd[catalogue["origin"][odd] > IMPORTED]
            left = np.column_stack([~np.isin(odd, [*refused.get(c, ())]) for c in classes.tolist()])
        rows = np.concatenate([rows, odd[left.any(1)]])
        possible = np.concatenate([labels[:, None] == classes, left[left.any(1)]])
        networks = {}
        for described in (True, False) if catalogue.undescribed or catalogue.waiting else (True,):
            usable = catalogue["described"][rows] | (not described)
            # The better network waits until it can see most of the labels, and every class.
            seen = np.unique(labels[usable[: len(labels)]])
            if usable.mean() > 0.5 and len(seen) == len(classes):
                points = _inputs(catalogue, rows[usable], described)
                networks[described] = Network.fit(points, possible[usable], pause)
        return cls(classes, networks)

    def chances(self, catalogue: Catalogue, rows: Rows) -> Points:
        """`[row, class code]`."""
        chances = np.zeros((len(rows), len(catalogue.names)), np.float32)
        better = catalogue["described"][rows] & (True in self.networks)
        for described, network in self.networks.items():
            own = np.flatnonzero(better == described)
            found = network.chances(_inputs(catalogue, rows[own], described))
            chances[own[:, None], self.classes] = found
        return chances


def _inputs(catalogue: Catalogue, rows: Rows, described: bool) -> Points:
    """The features and, in a run with tracks, their means over the track around each row,
    how much of a track there is, and how fast it closes in.

    A fish can look like a pole in one frame, but seldom for long.
    """
    own, tracks = catalogue.points(rows, described), catalogue.tracks
    if not catalogue.run.record.get("tracks"):
        return own
    total, motion = np.zeros_like(own), np.zeros((len(rows), 3), np.float32)
    for step in CONTEXT:
        other = tracks.along(rows, step) if tracks else rows
        usable = catalogue["described"][other] | (not described)
        total += catalogue.points(np.where(usable, other, rows), described)
        motion[:, 0] += (other != rows) / len(CONTEXT)
        motion[:, 1] += tracks.closing[other] / len(CONTEXT) if tracks else 0
    motion[:, 2] = tracks.closing[rows] if tracks else 0
    return np.hstack([own, total / len(CONTEXT), MOTION_WEIGHT * motion])


def _thinned(rows: Rows, label: NDArray[Any]) -> Rows:
    """About MOST_ROWS at most. The largest classes give way first."""
    if len(rows) <= MOST_ROWS:
        return rows
    counts = np.bincount(label[rows])
    draws = np.random.default_rng(0).random(len(rows))
    return rows[np.flatnonzero(draws * counts[label[rows]] < cut_level(counts, MOST_ROWS))]
