"""Segments as the page shows them: a thumbnail and a few facts."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from fls_gpu.labelling.pages import PAGE, Chooser
from fls_gpu.labelling.tracks import Rows
from fls_gpu.render import thumbnail
from fls_gpu.render.inline import data_url
from fls_gpu.store.label import ORIGINS

SIZE = 96
THREADS = 3


def facts(chooser: Chooser, rows: Rows) -> list[dict[str, Any]]:
    """Each row's place, its label with the label's origin, and apart from those the guess."""
    catalogue, (codes, confidence) = chooser.catalogue, chooser.guesses(rows)
    names, origins = [*catalogue.names, None], [*ORIGINS, None]
    columns = {
        **{name: catalogue[name][rows].tolist() for name in ("id", "range", "size")},
        "frame": catalogue.frames(rows).tolist(),
        "track": [None if track < 0 else track for track in catalogue["track"][rows].tolist()],
        "label": [names[code] for code in catalogue["label"][rows]],
        "origin": [origins[origin] for origin in catalogue["origin"][rows]],
        "guess": [names[code] for code in codes],
        "confidence": confidence.tolist(),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Thumbnails:
    """Draws on a few threads, and keeps the last pages' pictures."""

    def __init__(self, chooser: Chooser) -> None:
        self._catalogue = chooser.catalogue
        pool = ThreadPoolExecutor(THREADS)
        self._start = lru_cache(10 * PAGE)(lambda row: pool.submit(self._draw, row))

    def of(self, rows: Rows) -> list[str]:
        started = {row: self._start(row) for row in sorted(rows.tolist())}  # part by part
        try:
            return [started[row].result() for row in rows.tolist()]
        except Exception:
            self._start.cache_clear()  # a remote read may work next time
            raise

    def _draw(self, row: int) -> str:
        catalogue = self._catalogue
        frame = catalogue.run.archive.frame(int(catalogue.frames(row)))
        return data_url(thumbnail(frame.samples, frame.geometry, catalogue.spans(row), SIZE))
