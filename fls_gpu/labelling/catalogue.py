"""A run's segments as compact columns in memory, loaded part by part in a random order."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fls_gpu import schema
from fls_gpu.backend import choose_device
from fls_gpu.classifiers.space import Arrays, fit_scaling, scale
from fls_gpu.errors import ArchiveError
from fls_gpu.labelling.tracks import Rows, Tracks
from fls_gpu.spans import SpanLists, Spans
from fls_gpu.store.label import ORIGINS
from fls_gpu.store.runs import PART_FRAMES, Run, part_of

BASIC = [*schema.names(schema.PAPER_FEATURES), "score", "range", "bearing"]
EXTRAS = schema.names(schema.EXTRA_FEATURES)
PERSON, IMPORTED, PROPAGATED, UNLABELLED = range(len(ORIGINS) + 1)
STEPS = 256  # of a stored feature, per standard deviation
FIRST_ROWS, FIRST_PARTS = 30_000, 24  # the first page waits for one of these
CACHED_PARTS = 20
_COLUMNS = {"id": "i8", "range": "f4", "size": "f4", "track": "i4", "label": "i2", "origin": "i1"}


class Catalogue:
    """Rows are in the order of loading, and never move. `label` indexes `names`, or is -1.

    A row is `described` once it has the extra features. `lock` guards every change.
    """

    def __init__(self, run: Run) -> None:
        self.run, self.store, self.lock = run, run.archive.labels, threading.RLock()
        self.count = 0
        self.slices: dict[int, slice] = {}
        self.names: list[str] = []
        self.stale: set[int] = set()  # parts whose labels have changed in the store
        self.undescribed: list[int] = []
        self.waiting: list[int] = np.random.default_rng(0).permutation(run.parts).tolist()
        self._cells, self._reading = lru_cache(CACHED_PARTS)(run.cells), threading.Lock()
        self._arrays: Arrays = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}
        self._arrays["described"] = np.zeros(0, bool)
        self._arrays["points"] = np.zeros((0, len(BASIC) + len(EXTRAS)), np.int16)
        self._scalings: dict[str, Arrays] = {}
        self.tracks: Tracks | None = None  # once every part is loaded
        self._loading = threading.Lock()
        first: dict[int, pd.DataFrame] = {}
        for part in self.waiting:
            first[part] = self.run.segments(part)
            rows = sum(map(len, first.values()))
            if rows >= FIRST_ROWS or (rows and len(first) >= FIRST_PARTS):
                break
        sample = pd.concat(first.values())
        if sample.empty:
            raise ArchiveError(f"The run {run.name} found no segments. Run with other settings.")
        for names in (BASIC, EXTRAS) if EXTRAS[0] in sample else (BASIC,):
            self._scaled(sample[:: 1 + len(sample) // 5000], names)
        for part, table in first.items():
            self._append(part, table)

    def __getitem__(self, column: str) -> NDArray[Any]:
        count = self.count  # read first: the arrays grow before it does
        return self._arrays[column][:count]  # type: ignore[no-any-return]

    def points(self, rows: Rows | slice, described: bool) -> NDArray[np.float32]:
        """Standardised features `[row, feature]`, with the extra ones if `described`."""
        stored = self["points"][rows, : None if described else len(BASIC)]
        return np.asarray(stored * np.float32(1 / STEPS))

    def code(self, name: str) -> int:
        with self.lock:
            if name not in self.names:
                self.names.append(name)
            return self.names.index(name)

    def frames(self, rows: Rows | slice | int) -> NDArray[np.int64]:
        return np.asarray(self["id"][rows] // schema.IDS_PER_FRAME)

    def spans(self, row: int) -> Spans:
        part = part_of(int(self.frames(row)))
        with self._reading:  # or every thread that draws would read the same part
            return self._cells(part)[row - self.slices[part].start]

    def outlines(self, rows: Rows) -> SpanLists:
        """The cells of some rows. Sorted ones are read fastest."""
        return SpanLists.join(self.spans(row).copy() for row in rows.tolist())

    def on_frame(self, frame: int) -> Rows:
        own = self.load(part_of(frame))
        ends = np.searchsorted(self["id"][own], np.array([frame, frame + 1]) * schema.IDS_PER_FRAME)
        return np.arange(*(ends + own.start))

    def rows(self, ids: ArrayLike) -> Rows:
        """The rows of some segment ids."""
        wanted = np.asarray(ids, np.int64)
        rows, parts = np.full(len(wanted), -1), wanted // schema.IDS_PER_FRAME // PART_FRAMES
        for part in {*(parts * PART_FRAMES).tolist()} & {*self.run.parts}:
            own, these = self.load(part), parts * PART_FRAMES == part
            rows[these] = own.start + np.searchsorted(self["id"][own], wanted[these])
        if (rows < 0).any() or (self["id"].take(rows, mode="clip") != wanted).any():
            raise ArchiveError(f"The run {self.run.name} has no such segment. Reload the page.")
        return rows

    def load(self, part: int) -> slice:
        """A part's rows, read if need be. Their labels come with `match`."""
        if part not in self.slices:
            with self._loading:
                if part not in self.slices:
                    self._append(part, self.run.segments(part))
        return self.slices[part]

    def load_all(self) -> None:
        for part in list(self.waiting):
            self.load(part)

    def describe(self, part: int) -> None:
        """Measure a part's extra features, unless it has them."""
        from fls_gpu.pipeline.parts import with_extras

        own = self.load(part)
        if part in self.undescribed:
            table = with_extras(self.run, part, self.run.segments(part), choose_device("cpu"))
            with self._loading:
                if part in self.undescribed:
                    self["points"][own, len(BASIC) :] = self._scaled(table, EXTRAS)
                    self["described"][own] = True
                    self.undescribed.remove(part)

    def match(self, part: int) -> None:
        """Give a part's rows the labels that the store has for them now."""
        own, stop = self.load(part), self.run.stop(part)
        with self.lock:
            self.stale.discard(part)
            labels, complete = self.store.read(part, stop), self.store.complete_frames(part, stop)
            if not len(labels) and not len(complete):
                self["label"][own], self["origin"][own] = -1, UNLABELLED
                return
            frames, cells = self.frames(own), self.run.cells(part)
            found = None if len(complete) else _identical(frames, cells, labels)
            if found is None:
                from fls_gpu.store.matching import match_labels

                found = match_labels(frames, list(cells), labels, complete)
            codes, names = pd.factorize(found["label"])
            self["label"][own] = np.array([*map(self.code, names), -1])[codes]
            origins = pd.Index(ORIGINS).get_indexer(pd.Index(found["label_origin"]))
            self["origin"][own] = np.where(origins < 0, UNLABELLED, origins)

    def _scaled(self, table: pd.DataFrame, names: list[str]) -> NDArray[np.int16]:
        values = np.nan_to_num(table[names].to_numpy(np.float32).T, posinf=0, neginf=0)
        if names[0] not in self._scalings:
            self._scalings[names[0]] = fit_scaling(values, "log")
        scaled = scale(values, self._scalings[names[0]]).clip(-8, 8)
        return np.asarray((scaled * STEPS).round().T, np.int16)

    def _append(self, part: int, table: pd.DataFrame) -> None:
        own = slice(self.count, self.count + len(table))
        if own.stop > len(self._arrays["id"]):
            self._grow(2 * own.stop * len(self.run.parts) // (len(self.slices) + 1))
        values = {
            "id": table["segment_id"],
            "range": table["range"],
            "size": table["height"],
            "track": table["track_id"].fillna(-1),
            "label": -1,
            "origin": UNLABELLED,
            "described": EXTRAS[0] in table,
        }
        for name, column in values.items():
            self._arrays[name][own] = column
        self._arrays["points"][own, : len(BASIC)] = self._scaled(table, BASIC)
        if EXTRAS[0] in table:
            self._arrays["points"][own, len(BASIC) :] = self._scaled(table, EXTRAS)
        elif len(table):
            self.undescribed.append(part)
        self.count = own.stop
        if self.waiting == [part] and self.run.record.get("tracks"):
            self.tracks = Tracks.of(self["track"], self["id"], self["size"], self["range"])
        self.slices[part] = own
        self.stale.add(part)
        self.waiting.remove(part)

    def _grow(self, capacity: int) -> None:
        """Pages that are never written take no memory, so the capacity can be generous.

        A label set during the copy may miss it, so every part is matched again.
        """
        for name, old in self._arrays.items():
            new = np.zeros((capacity, *old.shape[1:]), old.dtype)
            new[: self.count] = old[: self.count]
            self._arrays[name] = new
        self.stale.update(self.slices)


def _identical(frames: Rows, cells: SpanLists, labels: pd.DataFrame) -> pd.DataFrame | None:
    """What `match_labels` gives if every label has a segment's very cells; None otherwise.

    That is so for labels made on this run, and spares the first page the loading of a kernel.
    """
    near = np.flatnonzero(np.isin(frames, labels["frame"])).tolist()
    places = {(frames[place], cells[place].tobytes()): place for place in near}
    keys = zip(labels["frame"], labels["spans"], strict=True)
    found = [places.get((frame, spans.tobytes())) for frame, spans in keys]
    if None in found or (labels["kind"] != "cells").any():
        return None
    table = labels.set_axis(found).rename(columns={"origin": "label_origin"})
    return table[["label", "label_origin"]].reindex(range(len(frames)))
