"""The work that goes on while a person looks at a page."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from fls_gpu.errors import ArchiveError, FlsError
from fls_gpu.labelling.catalogue import IMPORTED
from fls_gpu.labelling.pages import Page, Query
from fls_gpu.labelling.session import Session
from fls_gpu.labelling.tiles import Thumbnails
from fls_gpu.labelling.tracks import Rows
from fls_gpu.progress import log
from fls_gpu.store.runs import part_of

PAUSE = 0.05  # seconds between looks for work


class Background:
    """Threads that load and measure parts, retrain, prepare the next page and mass label."""

    def __init__(self, session: Session) -> None:
        self.session, self.thumbnails = session, Thumbnails(session.chooser)
        self.mass: dict[str, int] | None = None  # the progress of a mass labelling
        self.error: str | None = None
        self._learned: tuple[int, ...] = ()
        self._shown: tuple[Query, int, Rows] | None = None
        self._next: tuple[tuple[object, ...], Query, int, Page] | None = None
        self._requests: list[None] = []
        self._stop, self._threads = threading.Event(), list[threading.Thread]()

    @property
    def learning(self) -> bool:
        return self._learned[:1] != (self.session.edits,)

    def start(self) -> None:
        for step in (self._load, self._learn, self._prefetch):
            self._spawn(self._repeat, step)

    def stop(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    @contextmanager
    def urgent(self) -> Iterator[None]:
        """A person is waiting, so no new step begins."""
        self._requests.append(None)
        try:
            yield
        finally:
            self._requests.pop()

    def page(self, query: Query, turn: int, skip: Rows) -> tuple[Page, list[str]]:
        """A page with its thumbnails: the prepared one, if nothing has made it wrong."""
        session, ready = self.session, self._next
        session.catch_up(8)
        page = ready[3] if ready and ready[1:3] == (query, turn) else Page(query.mode)
        rows = page.rows[session.chooser.allowed(query, page.rows) & ~np.isin(page.rows, skip)]
        if len(rows) > len(page.rows) / 2 and page.proposal in (None, *session.classes()):
            page = replace(page, rows=rows)
        else:
            page = session.chooser.page(query, turn, skip)
        if not len(page.rows) and (session.catalogue.waiting or session.catalogue.stale):
            page = replace(page, incomplete=True)
        images = self.thumbnails.of(page.rows)
        self._shown = query, turn + 1, np.concatenate([skip, page.rows])
        return page, images

    def mass_label(self, min_confidence: float) -> int:
        with self.session.lock:
            if self.mass is not None:
                raise ArchiveError("A mass labelling is under way. Wait for it to end, or undo it.")
            action, work = self.session.mass_label(min_confidence)
            self.mass = progress = {"parts": 0, "labels": 0}

        def run() -> None:
            try:
                for count in work:
                    progress.update(parts=progress["parts"] + 1, labels=progress["labels"] + count)
                    if self._stop.is_set():
                        break
            finally:
                self.mass = None

        self._spawn(self._guarded, run)
        return action

    def _spawn(self, target: Callable[..., object], step: Callable[[], object]) -> None:
        self._threads.append(threading.Thread(target=target, args=(step,), daemon=True))
        self._threads[-1].start()

    def _guarded(self, step: Callable[[], object]) -> object:
        try:
            return step()
        except Exception as error:  # shown on the page, which would otherwise wait for ever
            if self.error != str(error):
                log.error("%s", error, exc_info=not isinstance(error, FlsError))
            self.error = str(error)
            return self._stop.wait(20 * PAUSE)

    def _repeat(self, step: Callable[[], bool]) -> None:
        started = time.monotonic()
        while not self._stop.is_set():
            first_page_due = self._shown is None and time.monotonic() < started + 2
            if self._requests or first_page_due or not self._guarded(step):
                self._stop.wait(PAUSE)

    def _give_way(self) -> None:
        """Briefly, so that learning goes on even if requests never stop."""
        if self._requests:
            time.sleep(0.002)

    def _load(self) -> bool:
        session, catalogue = self.session, self.session.catalogue
        if catalogue.stale:
            session.catch_up(1)
        elif waiting := catalogue.waiting[:1]:
            catalogue.load(waiting[0])
        elif parts := list(catalogue.undescribed):
            taught = np.flatnonzero((catalogue["origin"] <= IMPORTED) & ~catalogue["described"])
            frames = catalogue.frames(taught[:1]).tolist()
            catalogue.describe(part_of(frames[0]) if frames else parts[0])
        else:
            return False
        return True

    def _learn(self) -> bool:
        catalogue = self.session.catalogue
        left = len(catalogue.waiting) + len(catalogue.stale), len(catalogue.undescribed)
        # Besides every edit, each halving of the parts that are left, and of those done, counts.
        done = len(catalogue.slices) - left[1]
        state = self.session.edits, *(count.bit_length() for count in (*left, max(done, 0)))
        if state == self._learned:
            return False
        self.session.retrain(self._give_way)
        self._learned = state
        return True

    def _prefetch(self) -> bool:
        shown, chooser = self._shown, self.session.chooser
        if shown is None or shown[0].mode == "audit":
            return False
        key = shown, chooser.learner
        if self._next and all(a is b for a, b in zip(self._next[0], key, strict=True)):
            return False
        page = chooser.page(*shown)
        if self._next and self._next[0][0] is shown:  # until it is drawn, the older one will do
            self.thumbnails.of(page.rows)
        self._next = key, shown[0], shown[1], page
        self.thumbnails.of(page.rows)
        return True
