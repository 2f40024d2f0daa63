"""Gathers the labelled rows of archives and tables into one set of examples."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import schema
from fls_gpu.backend import choose_device
from fls_gpu.classifiers import Examples, combine, read_examples
from fls_gpu.classifiers.examples import one_spelling
from fls_gpu.detection.transfer import own_stream
from fls_gpu.errors import ModelError, SettingsError
from fls_gpu.pipeline.models import model_settings
from fls_gpu.pipeline.parts import EXTRAS, with_extras
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.pipeline.scenes import with_scenes
from fls_gpu.pipeline.scheduler import Scheduler, connect
from fls_gpu.pipeline.sources import check_alike
from fls_gpu.progress import log, progress
from fls_gpu.store.archive import Location
from fls_gpu.store.runs import Run, parts_with

TRUSTED = ("person", "imported")
PAPER = schema.names(schema.PAPER_FEATURES)
MARKS = 256  # of rows, and as many of frames


def feature_names(features: str | Sequence[str] | None) -> list[str] | None:
    """`paper`, `all` or names, as a list or between commas. None stands for all there are."""
    words = [features] if isinstance(features, str) else features or ()
    names = " ".join(words).replace(",", " ").lower().split()
    if unknown := [name for name in names if name not in (*schema.TRAINABLE, "paper", "all")]:
        raise SettingsError(
            f"There is no feature {', '.join(unknown)}. Use paper, all, or some of "
            f"{', '.join(schema.TRAINABLE)}."
        )
    if not names or "all" in names:
        return None
    return [name for word in names for name in (PAPER if word == "paper" else [word])]


def gather(
    sources: Sequence[Run | Path],
    features: Sequence[str] | None,
    *,
    scenes: Location | None = None,
    propagated: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: Any = None,
) -> Examples:
    """The labelled rows, with the columns that say which are held out together.

    Model guesses are left out, and so are propagated labels unless asked for.
    """
    runs = [source for source in sources if isinstance(source, Run)]
    check_alike(runs)
    origins = (*TRUSTED, "propagated") if propagated else TRUSTED
    extras = features is None or bool({*features} & {*EXTRAS})
    with connect(workers, scheduler, device) as dask:
        sets = [
            _of_run(source, origins, extras, device, dask)
            if isinstance(source, Run)
            else _of_table(source, origins)
            for source in sources
        ]
        places = [one.archive if isinstance(one, Run) else one for one in sources]
        sets = with_scenes(places, sets, scenes, dask)
    examples = combine(sets)
    table = examples.table.assign(label=one_spelling(examples.table["label"]))
    return Examples(table, examples.unit, model_settings(runs[0]) if runs else {})


def _of_table(path: Path, origins: Sequence[str]) -> Examples:
    examples = read_examples(path)
    table = examples.table
    if "label_origin" in table:  # a label with no origin was typed into the table
        origin = table["label_origin"].fillna("person").str.lower()
        _note_left_out(path.name, int((~origin.isin(origins) & table["label"].notna()).sum()))
        table = table[origin.isin(origins)]
    if table["label"].isna().all():
        guesses = " Its `class` column holds guesses, which never count." * ("class" in table)
        raise ModelError(f"No row of {path} has a label to use. Fill in `label`.{guesses}")
    return replace(examples, table=table).labelled()


def labelled_parts(run: Run, origins: Sequence[str]) -> dict[int, pd.DataFrame]:
    """The rows that have a label of these origins, by part, indexed by their places in it."""
    archive = run.archive
    frames = archive.labels.frames()
    parts = parts_with(frames[frames < run.frames])
    # Labels are read here, since workers may not see a remote archive's label file.
    tables, left_out = {}, 0
    for part in parts:
        table = labelled_part(run, part).drop(columns=["class", "confidence", "track_id"])
        usable = table["label_origin"].isin(origins)
        left_out += int((table["label"].notna() & ~usable).sum())
        if usable.any():
            tables[part] = table[usable]
    _note_left_out(archive.name, left_out)
    if not tables:
        raise ModelError(
            f"No segment of the run {run.name} of {archive.name} has a person's or an imported "
            "label. Look at a labelled frame with `fls show`, and run with settings that find "
            "its objects."
        )
    return tables


def _of_run(
    run: Run, origins: Sequence[str], extras: bool, device: str, dask: Scheduler
) -> Examples:
    archive, tables = run.archive, labelled_parts(run, origins)
    if extras:
        dask.require(run.files)
        sizes = {part: table["frame"].nunique() for part, table in tables.items()}
        with progress("features", sum(sizes.values())) as bar:

            def keep(result: tuple[int, pd.DataFrame]) -> None:
                tables[result[0]] = result[1]
                bar.update(sizes[result[0]])

            dask.each([(_measured, run, *item, device) for item in tables.items()], keep)
    table = pd.concat(tables.values(), ignore_index=True)
    digests = np.concatenate([part["digest"] for part in archive.index_parts(["digest"])])
    table = table.assign(recording=archive.files.url, digest=digests[table["frame"]].astype(str))
    if table["unit"].nunique() > 1:
        raise ModelError(
            f"{archive.name} has labels on frames in metres and on frames in pixels, whose sizes "
            "cannot be compared. Ingest those into separate archives."
        )
    return Examples(table, table["unit"].iloc[0]).labelled()


def _measured(run: Run, part: int, table: pd.DataFrame, device: str) -> tuple[int, pd.DataFrame]:
    chosen = choose_device(device)
    with own_stream(chosen):
        return part, with_extras(run, part, table, chosen)


def _note_left_out(name: str, count: int) -> None:
    if count:
        log.info("Leaving out %d propagated or guessed labels of %s.", count, name)


def marks(examples: Examples) -> list[list[int]]:
    """Hashes of the rows' features, and of their frames' samples, each in order."""
    table = examples.table
    names = [name for name in PAPER if name in table] or list(examples.features())
    digests = (
        table["digest"].dropna().astype(str) if "digest" in table else pd.Series([], dtype=str)
    )
    return [hashes(table[names].astype(np.float32)), hashes(digests)]


def hashes(rows: Any) -> list[int]:
    """The distinct hashes of a table's or a column's rows, in order. JSON keeps 53 bits."""
    found = pd.util.hash_pandas_object(rows, index=False).to_numpy() >> 11
    return sorted({*found.tolist()})
