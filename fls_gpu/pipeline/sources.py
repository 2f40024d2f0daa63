"""The labelled archives and feature tables that a model is trained or scored on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fls_gpu.errors import ArchiveError, ModelError, SourceError
from fls_gpu.pipeline.many import Several
from fls_gpu.pipeline.models import differences, elsewhere
from fls_gpu.pipeline.run import run as start_run
from fls_gpu.progress import log
from fls_gpu.store.archive import MANIFEST, Archive, open_archive
from fls_gpu.store.runs import Run, list_runs, open_run

Source = Archive | Path  # a path is a table


def open_sources(locations: Any) -> list[Source]:
    """One location or several, each once."""
    return [_open(one) for one in Several(locations).archives]


def _open(location: Any) -> Source:
    if not (isinstance(location, Archive) or "://" in str(location)):
        path = Path(location).expanduser()
        if not path.exists():
            raise SourceError(f"{location} does not exist. Give an archive or a feature table.")
        if path.is_file() or (path.suffix == ".parquet" and not (path / MANIFEST).exists()):
            return path
    archive = open_archive(location)
    if not len(archive.labels.frames()):
        raise ArchiveError(f"{archive.name} has no labels. Use `fls label` or `fls import-labels`.")
    return archive


def with_runs(
    sources: list[Source],
    name: str | None,
    settings: Mapping[str, Any] | None,
    boxes: bool = False,
    **where: Any,
) -> list[Run | Path]:
    """In each archive's place its named or latest run, or its latest with the given `settings`.

    An archive with no such run over all its frames is run now: as it was before, or else as the
    others were. A run of a network's boxes counts only with `boxes`, and if it is up to date.
    """
    if name is not None:
        return [one if isinstance(one, Path) else open_run(one, name) for one in sources]

    def current(run: Run) -> bool:
        return bool(run.record["finished"]) and run.frames == run.archive.frames

    def latest(archive: Archive) -> Run | None:
        runs = (
            r
            for r in reversed(list_runs(archive))
            if not r.record["finder"] or (boxes and current(r))
        )
        fits = (r for r in runs if not differences(settings or {}, r.record["settings"]))
        return next(fits, None)

    found = [None if isinstance(one, Path) else latest(one) for one in sources]
    check_alike([run for run in found if run])
    settings = settings or next((run.record["settings"] for run in found if run), None)
    usual = elsewhere(settings)

    def finished(archive: Archive, run: Run | None) -> Run:
        if run and current(run):
            return run
        log.info("Finding the segments of %s first.", archive.name)
        return start_run(archive.files.url, run.config if run else usual, **where)[0]

    pairs = zip(sources, found, strict=True)
    return [one if isinstance(one, Path) else finished(one, run) for one, run in pairs]


def check_alike(runs: list[Run]) -> None:
    """Refuse runs whose features mean different things."""
    for run in runs[1:]:
        names = f"{runs[0].archive.name} and {run.archive.name}"
        if keys := differences(runs[0].record["settings"], run.record["settings"]):
            raise ModelError(
                f"{names} were run with different settings ({', '.join(keys)}), so their segments "
                "cannot be compared. Give both to one `fls run`, then repeat this command."
            )
        ours, theirs = ({g.setting.dtype for g in one.archive.groups} for one in (runs[0], run))
        if ours != theirs:
            raise ModelError(
                f"{names} mix {' and '.join(sorted(ours | theirs))} samples, so their intensities "
                "cannot be compared. Train a model for each."
            )
