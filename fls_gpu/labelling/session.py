"""What a person can do to a run's labels, apart from any user interface."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.errors import ArchiveError, ModelError
from fls_gpu.labelling.catalogue import PERSON, PROPAGATED, UNLABELLED, Catalogue
from fls_gpu.labelling.learner import Learner
from fls_gpu.labelling.pages import SAMPLE, Chooser
from fls_gpu.labelling.tracks import Rows
from fls_gpu.pipeline.propagate import check_confidence, confident_labels
from fls_gpu.schema import BACKGROUND, UNKNOWN
from fls_gpu.spans import Spans
from fls_gpu.store.label import ORIGINS, Label, as_labels
from fls_gpu.store.runs import Run, part_of

PROMPT_PARTS = 32  # more stale parts than this are left to the background


class Session:
    """Each change is on disk before its method returns the ids of the actions that undo it."""

    def __init__(self, run: Run) -> None:
        self.run, self.store = run, run.archive.labels
        self.revision = self.store.revision()
        self.catalogue = Catalogue(run)
        self.chooser, self.lock = Chooser(self.catalogue), self.catalogue.lock
        self.edits = 0  # grows whenever there is something new to learn from
        self._naming = 0  # grows whenever a class code may have lost its meaning
        self._refusals: dict[int, tuple[int, list[int]]] = {}  # class code and rows, by action
        self.catch_up()

    def classes(self) -> list[str]:
        return list(dict.fromkeys([BACKGROUND, *self.store.classes()]))

    def catch_up(self, most: int | None = PROMPT_PARTS, frames: Sequence[int] = ()) -> None:
        """Notice what another program changed. Match the stale parts of `frames`, and some more."""
        stale = self.catalogue.stale
        with self.lock:
            if self.store.revision() != self.revision:
                self._forget()
            for part in {*sorted(stale)[:most], *(stale & {*map(part_of, frames)})}:
                self.catalogue.match(part)

    def prepare(self) -> None:
        """Do at once all that the app does in the background."""
        self.catalogue.load_all()
        for part in list(self.catalogue.undescribed):
            self.catalogue.describe(part)
        self.catch_up(None)
        self.retrain()

    def retrain(self, pause: Callable[[], None] = lambda: None) -> None:
        naming, learner = self._naming, Learner.fit(self.catalogue, self.chooser.refused, pause)
        with self.lock:
            if naming == self._naming:
                self.chooser.learner = learner

    def counts(self) -> dict[str, dict[str, int]]:
        """The number of loaded segments, by class and origin."""
        catalogue = self.catalogue
        rows = np.flatnonzero(catalogue["origin"] != UNLABELLED)
        cells = catalogue["label"][rows] * len(ORIGINS) + catalogue["origin"][rows]
        codes = {name: catalogue.code(name) for name in self.classes()}
        table = np.bincount(cells, minlength=len(catalogue.names) * len(ORIGINS))
        counts = table.reshape(-1, len(ORIGINS)).tolist()
        return {name: dict(zip(ORIGINS, counts[code], strict=True)) for name, code in codes.items()}

    def label(
        self, rows: Rows, name: str, odd: Sequence[int] = (), track: bool = True
    ) -> list[int]:
        """Give rows a person's label and, with `track`, propagate it along their tracks.

        The `odd` rows are not of that class: they lose it, and it is not suggested for them again.
        """
        catalogue, rows, odd_rows = self.catalogue, np.unique(rows), np.array(odd, np.intp)
        if track and self.run.record.get("tracks"):
            catalogue.load_all()
        with self.lock:
            self._check(name)
            code = catalogue.code(name)
            mates = catalogue.tracks.mates(rows) if track and catalogue.tracks else rows
            mates = np.setdiff1d(mates, [*rows, *odd, *self.chooser.refused.get(code, ())])
            self.catch_up(0, catalogue.frames(mates).tolist())
            mates = mates[catalogue["origin"][mates] >= PROPAGATED]
            labels = [*self._labels(rows, name, "person"), *self._labels(mates, name, "propagated")]
            actions = [self._own(self.store.add(labels, name).id)] if labels else []
            for own, origin in ((rows, PERSON), (mates, PROPAGATED)):
                catalogue["label"][own], catalogue["origin"][own] = code, origin
            actions += self.unlabel(odd_rows[catalogue["label"][odd_rows] == code])
            self.chooser.refused.setdefault(code, set()).update(odd_rows.tolist())
            self.chooser.refused[code].difference_update(rows.tolist())
            if actions:
                self._refusals[actions[0]] = code, odd_rows.tolist()
            return actions

    def unlabel(self, rows: Rows) -> list[int]:
        """Remove the labels that some rows have."""
        from fls_gpu.store.matching import match_labels

        ids: list[int] = []
        with self.lock:
            frames = self.catalogue.frames(rows)
            for frame in np.unique(frames).tolist():
                own = rows[frames == frame]
                outlines, labels = self.catalogue.outlines(own), self.store.read(frame, frame + 1)
                found = match_labels([frame] * len(own), list(outlines), labels)
                ids += found["label_id"].dropna().tolist()
            return self.remove(ids)

    def remove(self, label_ids: Sequence[int]) -> list[int]:
        with self.lock:
            return [self._matched(self.store.remove(label_ids).id)] if label_ids else []

    def add_box(self, frame: int, spans: Spans, name: str) -> list[int]:
        """Label an object that lies within some cells, whether or not a segment does."""
        with self.lock:
            self._check(name)
            return [self._matched(self.store.add([Label(frame, spans, name, kind="box")], name).id)]

    def relabel(self, label_ids: Sequence[int], frame: int, name: str) -> list[int]:
        """Give some of a frame's stored outlines a person's label."""
        with self.lock:
            self._check(name)
            stored = self.store.read(frame, frame + 1)
            chosen = stored[stored["label_id"].isin(label_ids)].assign(label=name, origin="person")
            return [self._matched(self.store.add(as_labels(chosen), name).id)]

    def undo(self, actions: Sequence[int]) -> None:
        with self.lock:
            for action in sorted(actions, reverse=True):
                if self.store.undo(action) is not None:
                    self._matched(action)
                code, rows = self._refusals.pop(action, (-1, []))
                self.chooser.refused.get(code, set()).difference_update(rows)

    def create_class(self, name: str) -> list[int]:
        with self.lock:
            return [self._own(self.store.create_class(name).id)]

    def rename_class(self, old: str, new: str, merge: bool = False) -> list[int]:
        with self.lock:
            return [self._matched(self.store.rename_class(old, new, merge=merge).id)]

    def preview(self) -> tuple[int, Any]:
        """How many segments mass labelling could reach, and a sample of their confidences."""
        self._need_model()
        rows = np.flatnonzero(self.catalogue["origin"] >= PROPAGATED)
        sample = np.random.default_rng(0).choice(rows, min(len(rows), SAMPLE), replace=False)
        share = len(self.run.parts) / len(self.catalogue.slices)
        return round(len(rows) * share), self.chooser.guesses(sample)[1]

    def mass_label(self, min_confidence: float) -> tuple[int, Iterator[int]]:
        """The action, and its work: for each part in turn, the number of labels propagated."""
        check_confidence(min_confidence)
        catalogue, store = self.catalogue, self.store
        with self.lock:
            self._need_model()
            # One model labels the whole run, whatever is learned meanwhile.
            chooser = Chooser(catalogue, self.chooser.learner, self.chooser.refused)
            action = self._own(store.begin_mass(f"confidence {min_confidence:g} or more"))

        def guesses(part: int) -> pd.DataFrame:
            if chooser.learner and True in chooser.learner.networks:
                catalogue.describe(part)
            own = catalogue.load(part)
            codes, confidence = chooser.guesses(np.arange(own.start, own.stop))
            names = np.array([*catalogue.names, UNKNOWN], object)[codes]
            return pd.DataFrame({"class": names, "confidence": confidence})

        def work() -> Iterator[int]:
            catalogue.load_all()
            try:
                for part, labels in confident_labels(self.run, guesses, min_confidence):
                    with self.lock:
                        count = store.extend(action, labels).count
                        self.revision += 1
                    catalogue.match(part)
                    yield count
            except BaseException:  # the parts not reached have lost the last mass labelling
                catalogue.stale.update(catalogue.slices)
                raise

        return action, work()

    def _need_model(self) -> None:
        if self.chooser.learner is None:
            raise ModelError("There is no model yet. Label a page each of two classes first.")

    def _check(self, name: str) -> None:
        if name not in self.classes():
            raise ArchiveError(f"There is no class {name!r} any more. Choose another.")

    def _labels(self, rows: Rows, name: str, origin: str) -> list[Label]:
        pairs = zip(self.catalogue.frames(rows), self.catalogue.outlines(rows), strict=True)
        return [Label(frame, spans, name, origin) for frame, spans in pairs]

    def _own(self, action: int) -> int:
        """Count a change of ours, so that the revision tells of others' only."""
        self.revision += 1
        self.edits += 1
        return action

    def _matched(self, action: int) -> int:
        frames = self.store.touched(self._own(action))
        if frames is None:
            self._forget()
        else:
            self.catalogue.stale.update({*map(part_of, frames.tolist())} & {*self.catalogue.slices})
        self.catch_up()
        return action

    def _forget(self) -> None:
        """Any label may have changed, and any class."""
        self.revision = self.store.revision()
        self.catalogue.stale.update(self.catalogue.slices)
        self.edits += 1
        learner, classes = self.chooser.learner, self.classes()
        codes = learner.classes if learner else ()
        if learner is None or any(self.catalogue.names[code] not in classes for code in codes):
            self.chooser.learner = None
            self._naming += 1
