"""The small model that is retrained after every page."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fls_gpu.classifiers.blas import one_blas_thread
from fls_gpu.labelling.catalogue import IMPORTED, PROPAGATED, Catalogue, Rows

Points = NDArray[np.float32]

MOST_ROWS = 6000
HIDDEN = 96
TRACK_VIEWS = 8  # segments of a track that vote on its class, or are learned from


@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer. It answers a row in a microsecond, so no guess needs storing."""

    classes: Rows
    weights: list[Points]
    biases: list[Points]

    @classmethod
    def fit(cls, points: Points, labels: NDArray[Any]) -> "Network":
        from sklearn.neural_network import MLPClassifier

        network = MLPClassifier((HIDDEN,), alpha=1.0, solver="lbfgs", max_iter=80, random_state=0)
        with warnings.catch_warnings(action="ignore"):  # stopping early is the plan
            network.fit(points, labels)
        weights, biases = (
            [np.asarray(layer, np.float32) for layer in layers]
            for layers in (network.coefs_, network.intercepts_)
        )
        if len(network.classes_) == 2:  # one logit, against 0
            weights[1], biases[1] = np.pad(weights[1], ((0, 0), (1, 0))), np.pad(biases[1], (1, 0))
        return cls(network.classes_, weights, biases)

    def chances(self, points: Points) -> Points:
        logits = np.maximum(points @ self.weights[0] + self.biases[0], 0) @ self.weights[1]
        logits += self.biases[1]
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return np.asarray(odds / odds.sum(1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Learner:
    """A network for described rows and one for the others, keyed by `described`."""

    networks: dict[bool, Network]

    @classmethod
    def fit(cls, catalogue: Catalogue) -> "Learner | None":
        """Learn from people's and imported labels; None until they hold two classes."""
        with catalogue.lock:
            rows = _training_rows(catalogue)
            labels = catalogue["label"][rows]
        networks = {}
        for described in (True, False) if catalogue.undescribed or catalogue.waiting else (True,):
            usable = catalogue["described"][rows] | (not described)
            # The better network waits until it has seen every class.
            if len(np.unique(labels[usable])) == len(np.unique(labels)) > 1:
                with one_blas_thread():
                    points = catalogue.points(rows[usable], described)
                    networks[described] = Network.fit(points, labels[usable])
        return cls(networks) if networks else None

    def chances(self, catalogue: Catalogue, rows: Rows) -> Points:
        """`[row, class code]`, averaged along each row's track."""
        place, mates = catalogue.mates(rows, TRACK_VIEWS)
        unique, inverse = np.unique(np.concatenate([rows, mates]), return_inverse=True)
        chances = np.zeros((len(unique), len(catalogue.names)), np.float32)
        better = catalogue["described"][unique] & (True in self.networks)
        for described, network in self.networks.items():
            own = np.flatnonzero(better == described)
            found = network.chances(catalogue.points(unique[own], described))
            chances[own[:, None], network.classes] = found
        mean = chances[inverse[: len(rows)]]
        if len(mates) > len(rows):
            starts = np.flatnonzero(np.diff(place, prepend=-1))
            mean += np.add.reduceat(chances[inverse[len(rows) :]], starts)
            mean /= np.bincount(place)[:, None] + 1
        return mean


def _training_rows(catalogue: Catalogue) -> Rows:
    """The trusted rows with more views of their tracks. Large classes are thinned first."""
    random, label = np.random.default_rng(0), catalogue["label"]
    rows = _thinned(np.flatnonzero(catalogue["origin"] <= IMPORTED), label, MOST_ROWS, random)
    place, mates = catalogue.mates(rows, TRACK_VIEWS)
    covered = (label[mates] == label[rows[place]]) & (catalogue["origin"][mates] == PROPAGATED)
    views = _thinned(np.unique(mates[covered]), label, MOST_ROWS - len(rows), random)
    return np.concatenate([rows, views])


def _thinned(rows: Rows, label: NDArray[Any], most: int, random: np.random.Generator) -> Rows:
    if len(rows) <= max(most, 0):
        return rows
    codes = label[rows]
    sizes = np.sort(np.bincount(codes))
    level = ((most - sizes.cumsum() + sizes) / np.arange(len(sizes), 0, -1)).max()
    return rows[random.random(len(rows)) * np.bincount(codes)[codes] < level]
