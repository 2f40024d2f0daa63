"""Scores the finding and the classifying of labelled objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from fls_gpu import classifiers, cnn, schema
from fls_gpu.classifiers import Examples, Model, Scores
from fls_gpu.classifiers.candidates import check_options
from fls_gpu.errors import SettingsError
from fls_gpu.pipeline import networks
from fls_gpu.pipeline.examples import feature_names, gather, marks
from fls_gpu.pipeline.models import AnyModel, as_model, checked, differences
from fls_gpu.pipeline.outputs import safe_output
from fls_gpu.pipeline.recall import detection_scores, detection_text
from fls_gpu.pipeline.run import run as start_run
from fls_gpu.pipeline.sources import open_sources, with_runs
from fls_gpu.progress import log
from fls_gpu.store.archive import Archive, Location
from fls_gpu.store.runs import Run

SEEN = "nothing: the model was trained on some of this data"


@dataclass(frozen=True)
class Evaluation:
    """Any part may be missing. `seen` says that the model was trained on some of the data.

    `figures` are a network's own, by name.
    """

    classes: Scores | None
    detection: dict[str, Any] | None
    seen: bool = False
    figures: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The keys of `Scores.to_dict` or `figures`, `seen_in_training` and `detection`."""
        found = self.classes.to_dict() if self.classes else self.figures
        found = found | {"seen_in_training": self.seen} if found else {}
        return found | ({"detection": self.detection} if self.detection else {})

    def to_text(self) -> str:
        parts = [self.classes.to_text()] if self.classes else []
        if self.figures:
            parts.append(pd.Series(self.figures).to_string(float_format="{:.3f}".format))
        return "\n\n".join(parts + ([detection_text(self.detection)] if self.detection else []))


def evaluate(
    sources: Location | Archive | Sequence[Location | Archive],
    method: str | None = None,
    model: "AnyModel | Location | None" = None,
    *,
    run: str | None = None,
    features: str | Sequence[str] | None = None,
    scenes: Location | None = None,
    split: str = "auto",
    folds: int = 5,
    seed: int = 0,
    detection: bool = False,
    ignore: Sequence[str] | None = None,
    top: int | None = None,
    confusion: Location | None = None,
    studies: Location | None = None,
    pair: Sequence[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Evaluation:
    """Cross-validate a method, by default `auto`, or score a trained model.

    Archives with imported boxes or masks also get `detection_scores`, and with `detection` only
    those. `confusion` names a picture to write, and `studies` a folder.
    """
    if model is not None and (method or features or options):
        raise SettingsError("A model has its own method and features. Leave out those or --model.")
    if detection and (method or confusion or studies):
        raise SettingsError("--detection classifies nothing. Leave out it, or the other options.")
    if pair and not studies:
        raise SettingsError("--pair chooses the decision map of the studies. Add --studies DIR.")
    loaded = None if model is None else as_model(model)
    neural = method in cnn.METHODS or isinstance(loaded, cnn.Network)
    if neural and (features or studies or (confusion and (not loaded or loaded.finds))):
        raise SettingsError("This network has no features or matrix. Leave out those options.")
    if not neural:
        check_options(method or "auto", options)
    names, opened = feature_names(loaded.features if loaded else features), open_sources(sources)
    read = [*opened, *(path for path in (scenes, model) if isinstance(path, str | Path))]
    confusion = confusion and safe_output(confusion, read)
    studies = studies and safe_output(studies, read, folder=True)
    for file in Path(studies).glob("*.csv") if studies else ():
        if file.stem in ("ranges", "correlations", "pairs"):
            safe_output(file, read)
    for archive in opened:
        if isinstance(archive, Archive):
            checked(archive, loaded)
    where: dict[str, Any] = {"device": device, "workers": workers, "scheduler": scheduler}
    if method in cnn.METHODS:  # a network is trained once, on all but some held-out scenes
        choices = {"run": run, "scenes": scenes, "seed": seed, **where}
        archives = networks.only_archives(opened)
        done = networks.fit_on_archives(
            archives, method, options | {"rejoin": 1}, **choices
        ).training
        return Evaluation(None, None, figures=done["figures"] | {"held_out": done["held_out"]})
    if isinstance(loaded, cnn.Network) and loaded.finds:
        archives = networks.only_archives(opened)
        runs = start_run(archives, model=loaded, name=run, **where)
        figures = cnn.score_network(loaded, cnn.read_labelled(archives), device)
        seen = _noted(networks.has_seen(loaded, archives))
        return Evaluation(None, _detection(runs, ignore or (), top, detection), seen, figures)
    trained_with = loaded.settings.get("config") if loaded else None
    found = with_runs(opened, run, trained_with, detection and not loaded, **where)
    runs = [one for one in found if isinstance(one, Run)]
    for one in runs:
        if keys := differences(trained_with or {}, one.record["settings"]):
            log.warning("The model learned from a run with other %s.", ", ".join(keys))
    finding = _detection(runs, ignore or (), top, detection)
    if detection:
        return Evaluation(None, finding)

    if isinstance(loaded, cnn.Network):
        seen = networks.has_seen(loaded, networks.only_archives(opened))
        scores = networks.score_segments(loaded, runs, device)
    elif loaded:
        examples = gather(found, names, scenes=scenes, **where)
        scores, seen = _score(loaded, examples, device)
    else:
        examples = gather(found, names, scenes=scenes, **where)
        choices = {"split": split, "folds": folds, "features": names, "seed": seed, **options}
        log.info("Cross-validating on %d labelled segments.", len(examples.table))
        scores = classifiers.cross_validate(examples, method or "auto", device=device, **choices)
        seen = False
    scores = replace(scores, held_out=SEEN) if _noted(seen) else scores
    if confusion:
        classifiers.draw_confusion(scores, Path(confusion))
    if studies:
        others = [name for name in schema.TRAINABLE if names and name not in names]
        narrowed = replace(examples, table=examples.table.drop(columns=others, errors="ignore"))
        classifiers.write_studies(narrowed, Path(studies), pair, split=split)
    return Evaluation(scores, finding, seen)


def _detection(
    runs: list[Run], ignore: Sequence[str], top: int | None, asked: bool
) -> dict[str, Any] | None:
    def has_objects(run: Run) -> bool:
        store = run.archive.labels
        imported = store.counts()["imported"].drop(schema.BACKGROUND, errors="ignore")
        return bool(imported.any() and len(store.complete_frames(0, run.frames)))

    if asked or ignore or top is not None or any(map(has_objects, runs)):
        return detection_scores(runs, ignore, top)
    return None


def _score(model: Model, examples: Examples, device: str) -> tuple[Scores, bool]:
    scores = classifiers.score(model, examples, device=device)
    pairs = zip(model.training.get("marks", ()), marks(examples), strict=False)
    return scores, any(not {*ours}.isdisjoint(theirs) for ours, theirs in pairs)


def _noted(seen: bool) -> bool:
    if seen:
        log.warning(
            "The model was trained on some of these segments or frames, so its scores are too "
            "high. Score it on other data, or cross-validate with --method."
        )
    return seen
