"""Trains `auto` on Marine Debris's train/ and scores it on test/, with true and found segments.

FLS_TEST_DATA=... python -m benchmarks.debris_classes [--only true|found] [--validate]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fls_gpu
from benchmarks import harness
from fls_gpu import schema
from fls_gpu.annotations import locate, read_annotations
from fls_gpu.backend import choose_device
from fls_gpu.classifiers import Examples, Scores, cross_validate, fit, score
from fls_gpu.detection.extras import measure_cells
from fls_gpu.pipeline.parts import batches
from fls_gpu.spans import SpanLists
from fls_gpu.store.labels import Labels
from fls_gpu.store.matching import match_labels
from fls_gpu.store.runs import Run

CLASSES = (
    *("Bottle", "Can", "Chain", "Drink-carton", "Hook", "Propeller", "Shampoo-bottle"),
    *("Standing-bottle", "Tire", "Valve", "Wall"),
)
TRIALS: dict[str, dict[str, Any]] = {
    "ten": {"features": schema.names(schema.PAPER_FEATURES)},
    "all": {},
    "all, balanced": {"balance": True},
    "all, no background": {},
    **{f"all, seed {seed}": {"seed": seed} for seed in (1, 2, 3, 4)},
}


def read_labels(run: Run, folder: Path, scratch: Path) -> pd.DataFrame:
    """A folder of masks or boxes, placed on the run's frames."""
    archive, rows = run.archive, run.archive.index()
    grids = [
        (archive.geometry(row).bins, archive.geometry(row).beams, archive.pixel_map(row))
        for row in rows.itertuples()
    ]
    annotations = read_annotations(folder, classes=CLASSES)
    found = locate(annotations, rows["source"].tolist(), rows["position"], grids.__getitem__)
    store = Labels(scratch / f"{folder.parent.name}-{folder.name}.sqlite")
    store.add_import(folder.name, found.labels, found.complete_frames)
    return store.read()


def true_segments(run: Run, masks: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """Each piece of a mask, with the mask's class and its box's, or the mask's if it has no box."""
    tables = []
    for detector, frames, numbers in batches(run, run.archive.index(), choose_device()):
        own = masks[masks["frame"].isin(numbers)]
        places = np.searchsorted(numbers, own["frame"])
        measured = measure_cells(detector, frames, places, SpanLists.join(own["spans"]))
        measured = detector.describe(frames, measured)
        tables.append(pd.DataFrame(measured.numbered(numbers).columns, own.index))
    boxed = match_labels(masks["frame"], masks["spans"].tolist(), boxes)["label"]
    return (
        pd.concat(tables)
        .sort_index()
        .assign(masks=masks["label"], boxes=boxed.fillna(masks["label"]))
    )


def found_segments(run: Run, masks: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """The run's segments, with the classes that `fls import-labels` would give them."""
    table = pd.concat(map(run.segments, run.parts), ignore_index=True)
    spans = [own for part in run.parts for own in run.cells(part)]
    for name, labels in {"masks": masks, "boxes": boxes}.items():
        table[name] = match_labels(table["frame"], spans, labels, np.arange(run.frames))["label"]
    return table


def load(data: Path, split: str, scratch: Path) -> dict[str, pd.DataFrame]:
    """Both kinds of segment of train/ or test/, each row with its scene."""
    fls_gpu.ingest(data / split / "images", scratch / split)
    (run,) = fls_gpu.run(scratch / split, "default", {"features.extra": True})
    labels = [read_labels(run, data / split / name, scratch) for name in ("masks", "boxes")]
    scenes = pd.read_csv(data / "scenes.csv", index_col="image")["scene"]
    scene = scenes[[Path(name).name for name in run.archive.index()["source"]]].to_numpy()
    tables = {"true": true_segments(run, *labels), "found": found_segments(run, *labels)}
    return {kind: table.assign(scene=scene[table["frame"]]) for kind, table in tables.items()}


def figures(scores: Scores) -> dict[str, float]:
    """In percent. The last two are the accuracy on objects alone, and on those but walls."""
    rows, found = scores.rows, scores.to_dict()
    right = 100 * (rows["class"] == rows["label"])
    return {
        "rows": found["rows"],
        "accuracy": 100 * found["accuracy"],
        "macro-F1": 100 * found["macro_f1"],
        "objects": right[rows["label"] != schema.BACKGROUND].mean(),
        "not walls": right[~rows["label"].isin([schema.BACKGROUND, "Wall"])].mean(),
    }


def scored(train: pd.DataFrame, test: pd.DataFrame | None, classes: str, trial: str) -> Scores:
    """`auto` on `test` or, without it, on held-out scenes of `train`."""

    def examples(table: pd.DataFrame) -> Examples:
        if trial == "all, no background":
            table = table[table[classes] != schema.BACKGROUND]
        return Examples(table.assign(label=table[classes]), "px")

    if test is None:
        return cross_validate(examples(train), split="scene", **TRIALS[trial])
    return score(fit(examples(train), **TRIALS[trial]), examples(test))


def report(kind: str, train: pd.DataFrame, test: pd.DataFrame | None) -> None:
    print(f"{kind.capitalize()} segments of {'train/, by scene' if test is None else 'test/'}")
    names = ["ten", "all"]
    if kind == "found":
        names += ["all, balanced", "all, no background"]
    elif test is not None:
        names += [name for name in TRIALS if "seed" in name]
    trials = [("masks", name) for name in names]
    if test is not None:
        trials += [("boxes", "ten"), ("boxes", "all")]
    found = {trial: scored(train, test, *trial) for trial in trials}
    table = pd.DataFrame(map(figures, found.values()), pd.MultiIndex.from_tuples(found))
    print(table.rename_axis(["classes from", "features"]).to_string(float_format="%.1f"))
    print(f"\nMasks, all features:\n{found['masks', 'all'].to_text()}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("true", "found"))
    parser.add_argument("--validate", action="store_true", help="cross-validate on train/ alone")
    options = parser.parse_args()
    data = harness.data("marine-debris")
    with tempfile.TemporaryDirectory() as scratch:
        train = load(data, "train", Path(scratch))
        test = {} if options.validate else load(data, "test", Path(scratch))
    for kind in [options.only] if options.only else train:
        report(kind, train[kind], test.get(kind))


if __name__ == "__main__":
    main()
