"""Runs over whole archives: started, resumed, or found to be done already."""

import json
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from fls_gpu import __version__
from fls_gpu.backend import choose_device
from fls_gpu.config import PRESETS, Config, ConfigSource, load_config
from fls_gpu.errors import ArchiveError, ModelError, SettingsError
from fls_gpu.pipeline.many import Several
from fls_gpu.pipeline.models import AnyModel, as_model, checked, differences, elsewhere
from fls_gpu.pipeline.parts import Done, model_key, process_part
from fls_gpu.pipeline.patterns import archive_patterns, read_patterns
from fls_gpu.pipeline.scheduler import Scheduler, connect
from fls_gpu.progress import log, progress
from fls_gpu.store import patterns
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.lock import locked
from fls_gpu.store.runs import PATTERN, Run, check_name, find_run, now, open_run
from fls_gpu.store.shards import digest

LIBRARIES = ("numpy", "numba", "dask", "pandas", "pyarrow")


def run(
    archives: Location | Archive | Sequence[Location | Archive],
    config: ConfigSource | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    model: "AnyModel | Location | None" = None,
    pattern: Location | None = None,
    name: str | None = None,
    top: int | None = None,
    min_score: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: Any = None,
) -> list[Run]:
    """Find and measure the segments of every frame and, with a model, classify them.

    Without `config` the settings are those that the model was trained with, or `default`.
    Without `pattern`, one for each sonar setting is taken over all the archives.
    A network that finds boxes needs neither; `top` and `min_score` limit the boxes that it keeps.
    """
    loaded: Any = None if model is None else as_model(model)
    finder = None
    if loaded and loaded.finds:
        if config or overrides or pattern:
            raise SettingsError(f"A {loaded.method} takes no --config, --set or --pattern.")
        finder = loaded = loaded.keeping(top, min_score)
        overrides = {"enhance.method": "none"}
    elif top is not None or min_score is not None:
        raise SettingsError("--top and --min-score are for a detector. Give one as --model.")
    if config is None and loaded and "config" in loaded.settings:
        log.info("Using the settings that the model was trained with; --config chooses others.")
        config = elsewhere(loaded.settings["config"])
    settings = load_config(config or "default", overrides)
    several = Several(archives)
    if name is not None:
        check_name(name)
    opened = several.map(lambda archive: checked(open_archive(archive), loaded))
    steady = settings.enhance.method != "none" and settings.scene.mount == "moving"
    if pattern is not None and not steady:
        raise SettingsError(
            "A fixed mount, or no enhancement, uses no pattern. Leave out --pattern."
        )
    given = read_patterns(pattern) if pattern is not None else None
    # PyTorch finds its own device, and needs no CuPy.
    with connect(workers, scheduler, "auto" if finder and device == "cuda" else device) as dask:
        if not finder:
            _announce(device, scheduler)
        if steady and given is None:
            found = several.map(lambda one: (one, archive_patterns(one, dask)), opened)
            opened = [archive for archive, _ in found]
            given = patterns.pool(one for _, own in found for one in own)

        def one_run(archive: Archive) -> Run:
            own = [patterns.pattern_for(g, given or []) for g in archive.groups] if steady else []
            own = list(dict.fromkeys(own))
            wanted = _plan(archive, settings, own, finder, name)
            with locked(wanted.files):
                return complete(_begin(wanted, own), loaded, device, dask)

        runs = several.map(one_run, opened)
    several.finish()
    return runs


def classify(
    archives: Location | Archive | Sequence[Location | Archive],
    model: "AnyModel | Location",
    *,
    run: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: Any = None,
) -> list[Run]:
    """Give the segments of finished runs their classes, without segmenting again."""
    loaded, several = as_model(model), Several(archives)
    if loaded.finds:
        raise ModelError(f"A {loaded.method} finds its own boxes. Use `fls run --model`.")
    opened = several.map(lambda archive: open_run(checked(open_archive(archive), loaded), run))
    with connect(workers, scheduler, device) as dask:
        _announce(device, scheduler)

        def one_run(finished: Run) -> Run:
            if finished.record["finder"]:
                raise ModelError(
                    f"The run {finished.name} holds a network's boxes, which have their classes. "
                    "Name a run of segments with --run, or use `fls run --model`."
                )
            with locked(finished.files):
                return complete(open_run(finished.archive, finished.name), loaded, device, dask)

        runs = several.map(one_run, opened)
    several.finish()
    return runs


def _announce(device: str, scheduler: Any) -> None:
    if device == "auto" and scheduler is None:
        chosen = choose_device(device)
        log.info("Using the %s: %s.", "GPU" if chosen.kind == "cuda" else "CPU", chosen.reason)


def _plan(
    archive: Archive,
    config: Config,
    own: list[patterns.Pattern],
    finder: "AnyModel | None",
    name: str | None,
) -> Run:
    """The run's `key` covers everything that its segments depend on."""
    pattern = f"{digest(b''.join(b'%x' % digest(one.totals) for one in own)):016x}" if own else None
    record = {
        "settings": config.model_dump(mode="json"),
        "frames": archive.frames,
        "pattern": pattern,
        "finder": finder and finder.digest,
        "version": __version__,
    }
    key = f"{digest(json.dumps([archive.id, record], sort_keys=True).encode()):016x}"
    record |= {"key": key, "libraries": {name: version(name) for name in LIBRARIES}}
    record |= {"started": now(), "asked": now(), "finished": None, "devices": [], "seconds": 0}
    label = next((preset for preset in PRESETS if config == load_config(preset)), "custom")
    return Run(archive, name or f"{finder.method if finder else label}-{key[:8]}", record)


def _begin(wanted: Run, own: list[patterns.Pattern]) -> Run:
    existing = find_run(wanted.archive, wanted.name)
    if existing is None:
        for leftover in wanted.files.names():  # of a run whose record was deleted
            if not leftover.startswith("."):
                wanted.files.remove(leftover)
        if own:
            wanted.files.write(PATTERN, patterns.to_bytes(own))
        return wanted.updated()
    if existing.record["key"] != wanted.record["key"]:
        parts = ("settings", "frames", "pattern", "finder", "version")
        changed = [part for part in parts if existing.record[part] != wanted.record[part]]
        raise ArchiveError(
            f"{wanted.archive.name} has a run {wanted.name!r} with different "
            f"{' and '.join(changed)}. Choose another name, or leave out --run."
        )
    return existing.updated(asked=now())


def complete(run: Run, model: "AnyModel | None", device: str, dask: Scheduler) -> Run:
    """Do the parts that are missing. The caller holds the run's lock."""
    started = time.perf_counter()
    run.files.sweep()
    if model and (keys := differences(model.settings.get("config", {}), run.record["settings"])):
        log.warning("The model was trained with other %s, so expect more errors.", ", ".join(keys))
    segmented = run.written("segments") & run.written("cells")
    done = segmented & run.written(f"classes/{model_key(model)}") if model else segmented
    missing = [part for part in run.parts if part not in done]
    devices = set(run.record["devices"])
    if missing:
        dask.require(run.files)
        left = sum(run.stop(part) - part for part in missing)
        shared = dask.hold([(_itself, model)])[0] if model else None
        calls = ((process_part, run, p, p not in segmented, shared, device) for p in missing)
        with progress("run", run.frames, run.frames - left) as bar:

            def count(result: Done) -> None:
                devices.add(result.device)
                bar.update(result.frames)

            dask.each(calls, count)
    else:
        log.info("The run %s of %s is already done.", run.name, run.archive.name)
    changes: dict[str, Any] = {"devices": sorted(devices)}
    if missing:
        changes["seconds"] = round(run.record["seconds"] + time.perf_counter() - started, 3)
    if not run.record["finished"]:
        changes["finished"] = now()
    if model and run.record.get("classes", {}).get("key") != model_key(model):
        changes["classes"] = {
            "key": model_key(model),
            "method": model.method,
            "names": model.classes,
        }
    return run.updated(**changes)


def _itself(value: Any) -> Any:
    return value
