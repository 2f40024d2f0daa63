"""Trains a model on labelled archives and feature tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fls_gpu import cnn
from fls_gpu.classifiers import Model, fit, save_model
from fls_gpu.classifiers.candidates import check_options
from fls_gpu.errors import SettingsError
from fls_gpu.pipeline.examples import MARKS, feature_names, gather, marks
from fls_gpu.pipeline.networks import fit_on_archives, only_archives
from fls_gpu.pipeline.outputs import safe_output
from fls_gpu.pipeline.sources import open_sources, with_runs
from fls_gpu.progress import log
from fls_gpu.store.archive import Archive, Location


def train(
    sources: Location | Archive | Sequence[Location | Archive],
    output: Location | None = None,
    method: str = "auto",
    *,
    run: str | None = None,
    features: str | Sequence[str] | None = None,
    scenes: Location | None = None,
    propagated: bool = False,
    seed: int = 0,
    device: str = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Model | cnn.Network:
    """Train a model, and save it to `output` if given. An archive with no run is run first.

    `features` is `paper`, `all` or names. `scenes` is a table of `image` and `scene`, for the
    cross-validation that chooses and calibrates the model. `propagated` learns from such labels
    too. `options` are those of `classifiers.fit`, or of a network's recipe.
    """
    names, opened = feature_names(features), open_sources(sources)
    path = None if output is None else safe_output(output, [*opened, *filter(None, [scenes])])
    where: dict[str, Any] = {"device": device, "workers": workers, "scheduler": scheduler}
    if method in cnn.METHODS:
        if features:
            raise SettingsError("A network reads samples, not features. Leave out --features.")
        choices = {"run": run, "scenes": scenes, "propagated": propagated, "seed": seed, **where}
        network = fit_on_archives(only_archives(opened), method, options, beside=path, **choices)
        if path:
            save_model(network, path)
            Path(f"{path}.checkpoint").unlink(missing_ok=True)
        return network
    check_options(method, options)
    found = with_runs(opened, run, None, **where)
    examples = gather(found, names, scenes=scenes, propagated=propagated, **where)
    log.info("Training on %d labelled segments.", len(examples.table))
    model = fit(examples, method, features=names, device=device, seed=seed, **options)
    # The lowest hashes are a fair sample, by which `evaluate` knows the training data again.
    seen = [own[:MARKS] for own in marks(examples)]
    model = replace(model, training=model.training | {"marks": seen})
    if model.unit is None:
        log.warning("The table has no `unit` column (m or px), so archives will refuse this model.")
    if path:
        save_model(model, path)
    return model
