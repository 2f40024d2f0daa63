"""Trains and measures the neural networks, one figure to a sub-command.

FLS_TEST_DATA=... python -m benchmarks.neural patches|segments|detector|speed|neighbours
    [--validate] [--set KEY=VALUE]... [--keep DIR]
"""

import argparse
import contextlib
import io
import logging
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fls_gpu
from benchmarks import harness
from benchmarks.debris_classes import CLASSES
from fls_gpu import cnn
from fls_gpu.annotations import source_box
from fls_gpu.config import parse_overrides
from fls_gpu.pipeline.recall import match_boxes
from fls_gpu.simulation import Mission, render_frame

# Each changes one thing in the paper's recipe, to show which of them stops it learning.
CHANGES = {
    "paper, normalised": {"normalise": True},
    "paper, AdamW": {"optimiser": "adamw", "rate": 0.001},
    "paper, both": {"normalise": True, "optimiser": "adamw", "rate": 0.001},
}


def debris(scratch: Path, split: str, *imports: str) -> cnn.Labelled:
    """train/ or test/ with these folders of labels imported in order, and its scenes."""
    data, path = harness.data("marine-debris"), scratch / "-".join([split, *imports])
    fls_gpu.ingest(data / split / "images", path)
    for name in imports:
        fls_gpu.import_labels(path, data / split / name, classes=CLASSES)
    labelled = cnn.read_labelled([fls_gpu.open_archive(path)])
    scenes = pd.read_csv(data / "scenes.csv", index_col="image")["scene"]
    return labelled.with_scenes(scenes[labelled.frames["source"]])


def show(name: str, figures: dict[str, float]) -> None:
    print(f"{name}: " + ", ".join(f"{k} {v:.3f}" for k, v in figures.items()), flush=True)


def fit(args: argparse.Namespace, name: str, data: cnn.Labelled, method: str, **options):
    """The network, even one that learned nothing. With --keep, a finished one is not redone."""
    files = {"checkpoint": args.keep / f"{name}.checkpoint", "curves": args.keep / f"{name}.png"}
    started = time.perf_counter()
    try:
        network = cnn.fit_network(data, method, **files, **options | args.options)
    except cnn.NotLearned as failure:
        print(f"{name}: {failure}")
        network = failure.network
    minutes = (time.perf_counter() - started) / 60
    show(f"{name}, held-out part of training", network.training["figures"] | {"minutes": minutes})
    return network


def patches(args: argparse.Namespace) -> None:
    train = debris(args.keep, "train", "masks")
    test = None if args.validate else debris(args.keep, "test", "masks")
    recipes = {"default": {}, "paper": {"recipe": "paper"}}
    recipes |= {name: {"recipe": "paper", **change} for name, change in CHANGES.items()}
    for name in args.recipe or ["default", "paper"]:
        network = fit(args, name, train, "patch-cnn", **recipes[name])
        if test:
            show(f"{name}, test", cnn.score_network(network, test))


def segments(args: argparse.Namespace) -> None:
    network = fit(args, "segment-cnn", debris(args.keep, "train", "masks"), "segment-cnn")
    if not args.validate:
        show("test", cnn.score_network(network, debris(args.keep, "test", "masks")))


def box_figures(network: cnn.Network, archive, ignore: str = "") -> dict[str, float]:
    """Recall at IoU 0.5 whatever the class given, and mAP50 by pycocotools, in source pixels."""
    from pycocotools import mask
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    rows, labels = archive.index(), archive.labels.read()
    columns, cells = cnn.find_objects(network, archive, rows)
    names = sorted({*labels["label"], *network.classes})
    truths, results, found = [], [], 0

    def entry(frame: int, name: str, edges, **more) -> dict:
        left, top, right, bottom = map(float, edges)
        bbox = [left, top, right - left, bottom - top]
        return {"image_id": frame, "category_id": names.index(name), "bbox": bbox, **more}

    for row in rows.itertuples():
        image, own = archive.pixel_map(row), labels[labels["frame"] == row.frame]
        theirs = [
            entry(row.frame, one.label, one.box or source_box(one.spans, image), iscrowd=0, area=1)
            for one in own.itertuples()
        ]
        ours = [
            entry(row.frame, columns["class"][n], source_box(cells[n], image), score=score)
            for n in np.flatnonzero(columns["frame"] == row.frame)
            for score in [float(columns["confidence"][n])]
        ]
        counted = [one["bbox"] for one in theirs if names[one["category_id"]] != ignore]
        if ours and counted:
            overlaps = mask.iou([one["bbox"] for one in ours], counted, [0] * len(counted))
            found += int((match_boxes(overlaps, 0.5) >= 0).sum())
        truths, results = truths + theirs, results + ours
    figures = {"recall": found / (labels["label"] != ignore).sum(), "mAP50": 0.0}
    if not results:
        return figures
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": frame} for frame in rows["frame"].tolist()],
            "categories": [{"id": number} for number in range(len(names))],
            "annotations": [one | {"id": number} for number, one in enumerate(truths, 1)],
        }
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(results), "bbox")
        scorer.params.iouThrs = np.array([0.5])
        scorer.evaluate()
        scorer.accumulate()
    each = scorer.eval["precision"][0, :, :, 0, -1].mean(0)  # -1 for a class with no object
    by_class = {f"AP50 {name}": ap for name, ap in zip(names, each, strict=True) if ap >= 0}
    return figures | {"mAP50": each[each >= 0].mean()} | by_class


def detector(args: argparse.Namespace) -> None:
    network = fit(args, "detector", debris(args.keep, "train", "masks", "boxes"), "detector")
    if not args.validate:
        (test,) = debris(args.keep, "test", "boxes").archives
        show("test; recall leaves out walls", box_figures(network, test, "Wall"))


def speed(args: argparse.Namespace) -> None:
    """Weights do not change the work, so a detector trained for a moment serves."""
    archive = fls_gpu.simulate(args.keep / "speed", 64, seed=100, fps=0.5)
    network = fit(args, "brief", cnn.read_labelled([archive]), "detector", steps=100)
    frames = [render_frame(Mission(8, seed=101), n)[0].samples for n in range(8)] * 8
    calls = {
        "samples to boxes": lambda: [cnn.find_boxes(network, own, "cpu") for own in frames],
        "archive to rows": lambda: cnn.find_objects(network, archive, archive.index(), "cpu"),
    }
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for name, call in calls.items():
        seconds = []
        for _ in range(4):  # the first warms up
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
        show(f"896 x 900 on one core, {name}", {"frames/s": 64 / np.median(seconds[1:])})


def neighbours(args: argparse.Namespace) -> None:
    """Many short missions, since one mission's frames show the same few objects."""

    def mission(seed: int, frames: int):
        path = args.keep / f"faint-{args.contrast}-{seed}-{frames}"
        size = {"bins": 448, "beams": 448, "contrast": args.contrast}
        return fls_gpu.simulate(path, frames, seed=seed, **size)

    train = cnn.read_labelled([mission(seed, args.frames) for seed in range(6)])
    tests = [] if args.validate else [mission(seed, args.frames // 3) for seed in range(100, 104)]
    for count in (0, args.neighbours):
        options = {"neighbours": count, "steps": 1500, "size": 192, "top": 100}
        network = fit(args, f"neighbours={count}", train, "detector", **options)
        if tests:
            figures = pd.DataFrame([box_figures(network, archive) for archive in tests])
            spread = {"mAP50's deviation": figures["mAP50"].std()}
            show(f"neighbours={count}, {len(tests)} new missions", {**figures.mean(), **spread})


def main() -> None:
    commands = {own.__name__: own for own in (patches, segments, detector, speed, neighbours)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--validate", action="store_true", help="leave the test data alone")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--keep", type=Path, help="a folder for archives, checkpoints and curves")
    parser.add_argument("--recipe", action="append", choices=["default", "paper", *CHANGES])
    parser.add_argument("--contrast", type=float, default=0.15, help="of simulated targets")
    parser.add_argument("--frames", type=int, default=150, help="in each simulated mission")
    parser.add_argument("--neighbours", type=int, default=1, help="on each side")
    args = parser.parse_args()
    args.options = ({"rejoin": 1} if args.validate else {}) | parse_overrides(args.set)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("fls_gpu").setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        args.keep = args.keep or Path(scratch)
        commands[args.command](args)


if __name__ == "__main__":
    main()
