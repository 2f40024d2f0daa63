"""Chooses the segments that a person sees next."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fls_gpu.classifiers.space import nearest, squared_distances
from fls_gpu.labelling.catalogue import IMPORTED, PROPAGATED, UNLABELLED, Catalogue
from fls_gpu.labelling.learner import Learner, Refusals
from fls_gpu.labelling.network import Points
from fls_gpu.labelling.tracks import Rows
from fls_gpu.store.audit import audit
from fls_gpu.store.label import ORIGINS

Mode = Literal[
    "guided", "clusters", "suggestions", "doubtful", "rare", "similar", "review", "audit"
]
Limits = tuple[float | None, float | None]

PAGE, SHORT_PAGE = 100, 30
# A page comes from SAMPLE of WINDOW consecutive rows, so that it needs the cells of few parts.
WINDOW, SAMPLE = 150_000, 12_000
SEEDS, LANDMARKS = 200, 1500
EXPLORED = 600  # guided pages start from clusters until this many segments have trusted labels
GUIDE: tuple[Mode, ...] = ("doubtful", "clusters", "doubtful", "rare", "doubtful", "suggestions")


@dataclass(frozen=True)
class Query:
    """`name` is the class that a segment has in `review`, and is guessed to have elsewhere."""

    mode: Mode = "guided"
    name: str | None = None
    like: int | None = None  # a segment_id, for `similar`
    origin: Literal["person", "imported", "propagated"] | None = None  # for `review`
    track: bool = True  # one segment stands for its track
    range: Limits = (None, None)
    size: Limits = (None, None)
    frame: Limits = (None, None)
    confidence: Limits = (None, None)


@dataclass(frozen=True, eq=False)
class Page:
    """Look-alikes, the most typical first, and the class that one key would give them."""

    mode: Mode
    rows: Rows = field(default_factory=lambda: np.empty(0, np.intp))
    proposal: str | None = None
    incomplete: bool = False  # empty, but parts are still being loaded


@dataclass(eq=False)
class Chooser:
    """Pages of one catalogue, by the latest model."""

    catalogue: Catalogue
    learner: Learner | None = None
    refused: Refusals = field(default_factory=dict)

    def guesses(self, rows: Rows) -> tuple[Rows, Points]:
        """Each row's likeliest class code and its probability; -1 and 0 if there is none."""
        learner = self.learner
        if learner is None or not len(rows):
            return np.full(len(rows), -1), np.zeros(len(rows), np.float32)
        refusals = list(self.refused.items())  # first, so that `chances` has all their classes
        chances = learner.chances(self.catalogue, rows)
        for code, refused in refusals:
            chances[np.isin(rows, list(refused)), code] = 0
        total = chances.sum(1)
        return np.where(total > 0, chances.argmax(1), -1), chances.max(1) / total.clip(1e-30)

    def page(self, query: Query, turn: int = 0, skip: Rows | None = None) -> Page:
        """The page for a query's `turn`, without the rows in `skip`."""
        if query.mode == "audit":
            return self._audit(skip)
        mode: Mode = query.mode
        allowed = self.allowed(query, slice(self.catalogue.count))
        for part in list(self.catalogue.stale):  # their labels are not known yet
            allowed[self.catalogue.slices[part]] = False
        if skip is not None:
            allowed[skip] = False
        if mode == "similar":
            return self._similar(query, allowed)
        rows, codes, confidence = self._sample(query, np.flatnonzero(allowed), turn)
        if mode == "guided":
            explored = np.count_nonzero(self.catalogue["origin"] <= IMPORTED) >= EXPLORED
            mode = GUIDE[turn % len(GUIDE)] if explored else "clusters"
        if mode != "review" and (codes < 0).all():
            mode = "rare" if mode == "rare" else "clusters"
        if not len(rows):
            return Page(mode)
        if mode in ("clusters", "rare"):
            return self._proposing(Page(mode, self._around_seed(rows, mode == "rare", skip)))
        if mode == "review":
            labels = self.catalogue["label"][rows]
            agreement = np.where(codes == labels, confidence, -confidence)
            code = np.unique(labels)[turn % len(np.unique(labels))]
            own = np.flatnonzero(labels == code)
            own = own[np.argsort(agreement[own], kind="stable")[:PAGE][::-1]]
            return Page(mode, rows[own], self.catalogue.names[code])
        return self._by_class(mode, rows, codes, confidence)

    def allowed(self, query: Query, rows: Rows | slice) -> NDArray[np.bool_]:
        """Which rows pass the filters that need no guess."""
        catalogue = self.catalogue
        origin = catalogue["origin"][rows]
        if query.mode == "review":
            wanted = ORIGINS.index(query.origin) if query.origin else None
            allowed = origin != UNLABELLED if wanted is None else origin == wanted
            if query.name is not None:
                allowed &= catalogue["label"][rows] == catalogue.code(query.name)
        else:
            allowed = origin == UNLABELLED
        for name in ("range", "size", "frame"):
            if (limits := getattr(query, name)) != (None, None):
                values = catalogue.frames(rows) if name == "frame" else catalogue[name][rows]
                allowed &= _within(values, limits)
        return np.asarray(allowed)

    def _passing(self, query: Query, rows: Rows) -> tuple[Rows, Rows, Points]:
        """The rows, one for each track, that pass the filters on guesses, with those guesses."""
        if (tracks := self.catalogue.tracks) and query.track:
            keys = np.where(tracks.track[rows] < 0, -1 - rows, tracks.track[rows])
            rows = rows[np.sort(np.unique(keys, return_index=True)[1])]
        codes, confidence = self.guesses(rows)
        kept = np.ones(len(rows), bool) & _within(confidence, query.confidence)
        if query.name is not None and query.mode != "review":
            kept &= codes == self.catalogue.code(query.name)
        return rows[kept], codes[kept], confidence[kept]

    def _sample(self, query: Query, rows: Rows, turn: int) -> tuple[Rows, Rows, Points]:
        """A sample of the passing rows. It goes on looking while they would not fill a page."""
        described = self.catalogue["described"][rows]
        groups = [rows[described], rows[~described]] if described.sum() >= SAMPLE else [rows]
        found = [self._passing(query, rows[:0])]
        for batch in (batch for group in groups for batch in _batches(group, turn)):
            found.append(self._passing(query, batch))
            if sum(len(own[0]) for own in found) >= PAGE:
                break
        rows, codes, confidence = map(np.concatenate, zip(*found, strict=True))
        return rows, codes, confidence

    def _by_class(self, mode: Mode, rows: Rows, codes: Rows, confidence: Points) -> Page:
        """One guessed class: the page with most sure guesses, or with most expected errors."""
        pages = []
        for code in np.unique(codes[codes >= 0]):
            own = np.flatnonzero(codes == code)
            own = own[np.argsort(-confidence[own], kind="stable")]
            if mode == "suggestions":
                own = own[:PAGE]
                worth = float((confidence[own] ** 4).sum())
                worth /= np.log(10 + np.count_nonzero(self.catalogue["label"] == code))
            else:
                own = own[-PAGE:]
                worth = float((1 - confidence[own]).sum())
            pages.append((worth, Page(mode, rows[own], self.catalogue.names[code])))
        return max(pages, key=lambda page: page[0])[1]

    def _around_seed(self, rows: Rows, rare: bool, skip: Rows | None) -> Rows:
        """A dense group far from labelled and skipped rows; if `rare`, the farthest row's kin."""
        catalogue = self.catalogue
        described = bool(catalogue["described"][rows].all())
        points, size = catalogue.points(rows, described), SHORT_PAGE if rare else PAGE
        known = np.flatnonzero(catalogue["origin"] <= IMPORTED)
        known = known[:: 1 + len(known) // LANDMARKS]
        known = known if skip is None else np.concatenate([known, skip[-LANDMARKS:]])
        known = known[catalogue["described"][known] | (not described)]
        landmarks = catalogue.points(known, described)
        seeds = points[:: 1 + len(points) // (SEEDS * (10 if rare else 1))]
        if len(landmarks):
            novelty = nearest(landmarks, seeds.T)[1]
        else:
            novelty = np.linalg.norm(seeds - points.mean(0), axis=1) ** rare
        if rare:
            top = np.argsort(-novelty)[: SEEDS // 10]
            seeds, novelty = seeds[top], novelty[top]
        distances, kin = squared_distances(seeds, points.T), min(size // 2, len(rows) - 1)
        radius = np.sqrt(np.partition(distances, kin, axis=1)[:, kin].clip(1e-6))
        group = np.argsort(distances[np.argmax(novelty / radius)])[: kin + 1]
        centre = points[group[: 1 + len(group) // 2]].mean(0)
        return rows[np.argsort(((points - centre) ** 2).sum(1))[:size]]

    def _similar(self, query: Query, allowed: NDArray[np.bool_]) -> Page:
        """The nearest of all loaded segments, not of a sample: the kind may be rare."""
        if query.like is None:
            return Page("similar")
        catalogue, like = self.catalogue, self.catalogue.rows([query.like])
        has_extras = catalogue["described"][: len(allowed)]
        described = bool(has_extras[allowed].all() and catalogue["described"][like[0]])
        centre = catalogue.points(like, described)[0]
        distance = np.empty(len(allowed), np.float32)
        for start in range(0, len(allowed), 4096):
            block = slice(start, min(start + 4096, len(allowed)))
            offsets = catalogue.points(block, described) - centre
            distance[block] = np.einsum("ij,ij->i", offsets, offsets)
        rows = np.flatnonzero(allowed)
        rows = rows[np.argpartition(distance[rows], min(SAMPLE, len(rows)) - 1)[:SAMPLE]]
        rows = self._passing(query, rows[np.argsort(distance[rows])])[0][:PAGE]
        code = catalogue["label"][like[0]]
        page = Page("similar", rows, catalogue.names[code] if code >= 0 else None)
        return page if page.proposal else self._proposing(page)

    def _proposing(self, page: Page) -> Page:
        """With the class that the model gives to most of the first rows."""
        codes = self.guesses(page.rows[:SHORT_PAGE])[0]
        if not (codes >= 0).any():
            return page
        return replace(page, proposal=self.catalogue.names[np.bincount(codes[codes >= 0]).argmax()])

    def _audit(self, skip: Rows | None) -> Page:
        """The unchecked part of the audit's sample, a class at a time."""
        catalogue, sample = self.catalogue, audit(self.catalogue.store)
        pending = sample.pending if sample else []
        for name in sorted({label.label for label in pending}):
            found = [
                row
                for label in pending
                if label.label == name
                for row in catalogue.on_frame(label.frame).tolist()
                if np.array_equal(catalogue.spans(row), label.spans)
            ]
            rows = np.setdiff1d(found, [] if skip is None else skip).astype(np.intp)
            if len(rows := rows[catalogue["origin"][rows] >= PROPAGATED]):
                return Page("audit", rows[:PAGE], name)
        return Page("audit")


def _within(values: NDArray[Any], limits: Limits) -> Any:
    low, high = limits
    return (low is None or values >= low) & (high is None or values <= high)


def _batches(rows: Rows, turn: int) -> Iterator[Rows]:
    """All the rows, as shuffled batches of a window that moves on a little with each turn."""
    random = np.random.default_rng(turn)
    rows = np.roll(rows, -(turn * SAMPLE)) if len(rows) > WINDOW else rows
    for start in range(0, len(rows), WINDOW):
        window = random.permutation(rows[start : start + WINDOW])
        yield from (window[first : first + SAMPLE] for first in range(0, len(window), SAMPLE))
