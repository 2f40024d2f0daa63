"""Neural networks trained or scored on labelled archives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fls_gpu import cnn
from fls_gpu.classifiers import Examples, Scores
from fls_gpu.errors import SettingsError
from fls_gpu.pipeline.examples import MARKS, TRUSTED, hashes, labelled_parts
from fls_gpu.pipeline.models import as_model, model_settings
from fls_gpu.pipeline.outputs import safe_output
from fls_gpu.pipeline.scenes import with_scenes
from fls_gpu.pipeline.scheduler import connect
from fls_gpu.pipeline.sources import Source, with_runs
from fls_gpu.store.archive import Archive, Location
from fls_gpu.store.runs import Run


def only_archives(sources: Sequence[Source]) -> list[Archive]:
    if tables := [str(one) for one in sources if isinstance(one, Path)]:
        raise SettingsError(f"A network reads frames, and {tables[0]} has none. Give an archive.")
    return [one for one in sources if isinstance(one, Archive)]


def fit_on_archives(
    archives: list[Archive],
    method: str,
    options: dict[str, Any],
    *,
    beside: Path | None = None,
    run: str | None = None,
    scenes: Location | None = None,
    propagated: bool = False,
    seed: int = 0,
    **where: Any,
) -> cnn.Network:
    """The curves and the checkpoint go `beside` the model's path, with suffixes added."""
    cnn.make_recipe(method, options)
    cnn.network.require()
    runs, segments = [], None
    if method == "segment-cnn":
        runs = [one for one in with_runs([*archives], run, None, **where) if isinstance(one, Run)]
        origins = (*TRUSTED, "propagated") if propagated else TRUSTED
        segments = [pd.concat(table for _, table in _with_cells(one, origins)) for one in runs]
    data = cnn.read_labelled(archives, segments, propagated=propagated)
    sets = [Examples(own.reset_index(drop=True)) for _, own in data.frames.groupby("archive")]
    with connect(where["workers"], where["scheduler"]) as dask:
        sets = with_scenes(archives, sets, scenes, dask)
    if "scene" in sets[0].table:
        data = data.with_scenes(pd.concat([own.table["scene"] for own in sets]).astype(str))
    suffixes = {"checkpoint": ".checkpoint", "curves": ".png"} if beside else {}
    files = {name: safe_output(f"{beside}{end}", archives) for name, end in suffixes.items()}
    network = cnn.fit_network(data, method, seed=seed, device=where["device"], **files, **options)
    training = network.training | {"marks": hashes(data.frames["digest"].astype(str))[:MARKS]}
    return replace(
        network, training=training, settings=model_settings(runs[0]) if runs else network.settings
    )


def _with_cells(run: Run, origins: Sequence[str]) -> Iterator[tuple[int, pd.DataFrame]]:
    for part, table in labelled_parts(run, origins).items():
        cells = run.cells(part).take(table.index.to_numpy())
        yield (
            part,
            table[["frame", "label"]].assign(spans=pd.Series(list(cells), table.index, object)),
        )


def score_segments(network: cnn.Network, runs: list[Run], device: str) -> Scores:
    """A segment network's scores on the runs' labelled segments."""
    rows = []
    for run in runs:
        for part, table in _with_cells(run, TRUSTED):
            index, cells = run.archive.index(part, run.stop(part)), run.cells(part)
            own = cells.take(table.index.to_numpy())
            found = cnn.classify_segments(network, run.archive, index, table["frame"], own, device)
            rows.append(found.assign(label=table["label"].to_numpy(), fold=0))
    held_out = "nothing; valid only if the model never saw these scenes"
    return Scores(pd.concat(rows, ignore_index=True), network.method, held_out)


def has_seen(network: cnn.Network, archives: list[Archive]) -> bool:
    """Whether the network was trained on some of these archives' frames."""
    digests = (part["digest"] for one in archives for part in one.index_parts(["digest"]))
    return not {*network.training.get("marks", ())}.isdisjoint(
        hashes(pd.concat(digests).astype(str))
    )


def export_onnx(model: Any, output: Location) -> float:
    """Write a network as ONNX. Returns its largest difference from PyTorch on test inputs."""
    network = as_model(model)
    if not isinstance(network, cnn.Network):
        raise SettingsError(f"{model} is no neural network, and only those go to ONNX.")
    return cnn.export_onnx(network, safe_output(output, [] if model is network else [model]))
