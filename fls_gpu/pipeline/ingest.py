"""Recordings into an archive."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fls_gpu import readers
from fls_gpu.errors import FlsError, SettingsError, SourceError
from fls_gpu.frame import Frame, Skipped
from fls_gpu.pipeline.append import Piece, append, finish, writing
from fls_gpu.pipeline.layout import Header, Origin
from fls_gpu.pipeline.ledger import Held, Ledger, identify
from fls_gpu.pipeline.many import as_list
from fls_gpu.pipeline.scheduler import connect
from fls_gpu.readers import Part, ReadOptions
from fls_gpu.store.archive import Archive, Location

MAX_REASONS = 20  # kept for one file


@dataclass(frozen=True)
class Ingested:
    """What an ingest did. `frames` is the archive's total."""

    frames: int
    added: int
    skipped: list[Skipped]


def ingest(
    sources: Location | Sequence[Location],
    archive: Location,
    *,
    nav: Location | None = None,
    strict: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Ingested:
    """Add recordings to an archive, new or not. `options` are those of `ReadOptions`.

    What cannot be read is skipped and reported. That is an error if nothing could be read or,
    after the good frames are stored, if `strict`.
    """
    settings = ReadOptions(**options)
    if nav is not None:
        from fls_gpu.navigation import read_navigation

        log = read_navigation(os.fspath(nav))
    named = [os.fspath(source) for source in as_list(sources)]
    found = list(readers.find_sources(named, settings))
    paths = [item for item in found if isinstance(item, str)]
    named = [name if "://" in name else os.path.abspath(name) for name in named]  # noqa: PTH100
    with writing(archive, named) as before, connect(workers, scheduler) as dask:
        if local := [path for path in paths[:1] if "://" not in path]:
            dask.require_readable(local[0])
        survey = _Survey(before, settings, paths)
        for item in found:
            if isinstance(item, Skipped):
                survey.skip(item)
        after = append(survey.archive, named, survey.pieces(), dask, survey.admit, survey.expected)
        if not (survey.known or after.frames > before.frames):
            raise survey.failure(named)
        left = tuple(mark for mark in after.partial if mark not in survey.fingerprints)
        after = finish(replace(after, partial=left))
        if nav is not None:
            from fls_gpu.pipeline.nav import store_navigation

            store_navigation(after, log)
    if strict and survey.skipped:
        raise SourceError(f"--strict: some input was skipped. {_summary(survey.skipped)}")
    return Ingested(after.frames, after.frames - before.frames, survey.skipped)


@dataclass
class _Survey:
    """The sources of one ingest, and what became of them."""

    archive: Archive
    options: ReadOptions
    paths: list[str]
    skipped: list[Skipped] = field(default_factory=list)
    unset: SettingsError | None = None  # the first error that an option would mend
    held: dict[str, Held] = field(default_factory=dict)
    fingerprints: set[int] = field(default_factory=set)
    known: int = 0  # sources of which the archive had something
    opened: int = 0
    planned: int = 0
    admitted: int = 0

    def __post_init__(self) -> None:
        self.ledger = Ledger(self.archive, self.paths)
        # The manifest's own dictionary, so that every commit records what was skipped so far.
        self.archive = replace(self.archive, skipped=dict(self.archive.skipped))

    def pieces(self) -> Iterator[Piece]:
        for path in self.paths:
            self.opened += 1
            try:
                origin = identify(path, self.options)
                held = self.ledger.held(origin)
                self.fingerprints.add(origin.fingerprint)
                self.known += bool(held.frames)
                self.archive.skipped.pop(origin.path, None)
                parts = [] if held.whole else readers.split(path, self.options)
            except OSError as error:
                self.skip(Skipped(path, error.strerror or str(error)))
                continue
            except (SourceError, SettingsError) as error:
                self.fail(path, error)
                continue
            if held.frames and parts:
                self.held[origin.path] = held
            stored = {position for position, _ in held.frames} if held.unchanged else set()
            for part in parts:
                last = part is parts[-1]  # read again, for what it has to report
                if last or not stored.issuperset(range(part.start, part.stop)):
                    self.planned += part.stop - part.start
                    yield Piece(origin, partial(_read, part, self.options), part.nbytes)

    def admit(self, origin: Origin, item: Header | Skipped | FlsError) -> bool:
        if isinstance(item, FlsError):
            self.fail(origin.path, item)
        elif isinstance(item, Skipped):
            self.skip(item)
        elif (item.position, item.digest) not in self.held.get(origin.path, Held()).frames:
            if item.time is None and self.options.fps:
                number = self.archive.frames + self.admitted
                item.time = round((number / self.options.fps + self.options.clock_offset) * 1e9)
            self.admitted += 1
            return True
        return False

    def expected(self) -> int:
        """The frames to read in all, if the sources to come are like those so far."""
        return round(self.planned * len(self.paths) / self.opened) if self.opened else 0

    def fail(self, path: str, error: FlsError) -> None:
        if isinstance(error, SettingsError):
            self.unset = self.unset or error
        self.skip(Skipped(path, str(error).removeprefix(f"{path}: ")))

    def skip(self, item: Skipped) -> None:
        reasons = self.archive.skipped.setdefault(item.path, [])
        if not self.skipped or item != self.skipped[-1]:
            self.skipped.append(item)
        if item.reason not in reasons and len(reasons) < MAX_REASONS:
            reasons.append(item.reason)

    def failure(self, named: list[str]) -> FlsError:
        """Why nothing was ingested. A missing option is the likeliest thing to mend."""
        detail = _summary(self.skipped) if self.skipped else "It holds no recording."
        names = ", ".join(named[:3])
        return self.unset or SourceError(f"No frame could be read from {names}. {detail}")


def _read(part: Part, options: ReadOptions) -> Iterator[Frame | Skipped | FlsError]:
    try:
        yield from readers.read(part, options)
    except (SourceError, SettingsError) as error:
        yield type(error)(str(error))


def _summary(skipped: list[Skipped]) -> str:
    more = f" (and {len(skipped) - 3:,} more)" if len(skipped) > 3 else ""
    return "; ".join(f"{item.path}: {item.reason.rstrip('.')}" for item in skipped[:3]) + f"{more}."
