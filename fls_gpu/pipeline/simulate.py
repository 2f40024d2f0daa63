"""A simulated mission into an archive, with its ground truth as labels."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from fls_gpu.errors import ArchiveError
from fls_gpu.pipeline.append import TASK_BYTES, Piece, append, finish, writing
from fls_gpu.pipeline.layout import Header, Origin
from fls_gpu.pipeline.scheduler import connect
from fls_gpu.simulation import Mission, render_frame
from fls_gpu.store.archive import Archive, Location
from fls_gpu.store.label import Label

ORIGIN = Origin("simulation", "simulation", 0, "{}")
LABEL_FRAMES = 256  # in one import


def simulate(
    archive: Location,
    frames: int = 100,
    *,
    labels: bool = True,
    workers: int | None = None,
    scheduler: Any = None,
    **settings: Any,
) -> Archive:
    """Write a seeded mission; `settings` are those of `simulation.Mission`.

    With `labels`, every object's true cells and class are stored as imported labels.
    """
    mission = Mission(frames, **settings)
    with writing(archive, [ORIGIN.path]) as before, connect(workers, scheduler) as dask:
        if (before.frames or before.unfinished) and before.simulation != asdict(mission):
            raise ArchiveError(f"{before.files.url} holds other frames. Choose another output.")
        if before.frames and before.unfinished is None:
            return before
        before = replace(before, simulation=asdict(mission), unfinished=[ORIGIN.path])
        before.commit()
        truths: list[Label] = []

        def admit(_: Origin, item: Header | tuple[int, list[Label]]) -> bool:
            if isinstance(item, Header):
                return item.position >= before.frames
            truths.extend(item[1])
            stop = item[0] + 1
            if stop % LABEL_FRAMES == 0 or stop == frames:
                block = range(item[0] - item[0] % LABEL_FRAMES, stop)
                before.labels.add_import(f"simulation from frame {block.start}", truths, block)
                truths.clear()
            return False

        start, size = before.frames - before.frames % LABEL_FRAMES, mission.bins * mission.beams
        step = min(max(1, TASK_BYTES // 4 // size), 16)
        pieces = (
            Piece(
                ORIGIN, partial(_render, mission, range(frames)[n : n + step], labels), step * size
            )
            for n in range(start, frames, step)
        )
        after = append(before, [ORIGIN.path], pieces, dask, admit, lambda: frames - start)
        return finish(replace(after, partial=()))


def _render(mission: Mission, numbers: range, labels: bool) -> Iterator[Any]:
    for number in numbers:
        frame, truths = render_frame(mission, number)
        if labels:
            yield number, [Label(number, own.spans, own.name, "imported") for own in truths]
        yield frame
