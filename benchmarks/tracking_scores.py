"""Scores tracks, counts, contacts and votes on simulated missions. See docs/tracking.md."""

import argparse
from collections import Counter
from pathlib import Path

import motmetrics
import numpy as np
import pandas as pd
from pyproj import Geod

import fls_gpu
from fls_gpu import spans
from fls_gpu.simulation import Mission, navigation, poles, render_frame
from fls_gpu.tracking.contacts import contacts
from fls_gpu.tracking.counts import objects

SCENES = {
    "harbour": {"frames": 300},
    "river": {"frames": 1000, "scene": "river", "bins": 448, "beams": 256, "density": 2},
}
TRAINING_SEED = 0
VISIBLE, LASTING = 0.5, 5  # a truth counts with this share in view; an object, in this many frames
OVERLAP = 0.5  # of the smaller of a truth's and a track's cells


def prepared(folder, scene, seed):
    """A mission, and its run with the default settings."""
    path = folder / f"{scene}-{seed}"
    fls_gpu.simulate(path, seed=seed, **SCENES[scene])
    mount = {"scene.mount": "fixed" if scene == "river" else "moving"}
    return Mission(seed=seed, **SCENES[scene]), fls_gpu.run(path, overrides=mount)[0]


def compare(mission, run):
    """Every truth, and how many cells it shares with each segment."""
    truths, shared = [], []
    for part in run.parts:
        rows, cells = run.segments(part, ["frame", "segment_id"]), run.cells(part)
        for number in range(part, run.stop(part)):
            owner = np.full((mission.bins, mission.beams), -1)
            for place, segment in rows["segment_id"][rows["frame"] == number].items():
                owner[spans.cells(cells[place])] = segment
            for truth in render_frame(mission, number)[1]:
                under = owner[spans.cells(truth.spans)]
                # A fixed mount's background is meant to remove what stays still.
                counts = truth.visible >= VISIBLE and (truth.moving or mission.scene == "harbour")
                key = number, truth.object_id
                truths.append((*key, truth.name, truth.x, len(under), counts))
                found = np.unique(under[under >= 0], return_counts=True)
                shared += [(*key, *pair) for pair in zip(*found, strict=True)]
    return (
        pd.DataFrame(truths, columns=["frame", "object", "name", "x", "cells", "counts"]),
        pd.DataFrame(shared, columns=["frame", "object", "segment_id", "shared"]),
    )


def identity(truths, shared, segments):
    """IDF1 and its parts. A track that lies only on a truth that does not count is ignored."""
    segments = segments.dropna(subset="track_id").astype({"track_id": int})
    seen = segments.groupby(["frame", "track_id"])["pixel_count"].sum().reset_index()
    pairs = shared.merge(segments[["segment_id", "track_id"]])
    pairs = pairs.groupby(["frame", "object", "track_id"])["shared"].sum().reset_index()
    pairs = pairs.merge(truths).merge(seen)
    pairs["distance"] = 1 - pairs["shared"] / pairs[["cells", "pixel_count"]].min(axis=1)
    pairs = pairs[pairs["distance"] <= 1 - OVERLAP]
    accumulator = motmetrics.MOTAccumulator()
    for frame in range(truths["frame"].max() + 1):
        own = pairs[pairs["frame"] == frame]
        ignored = set(own["track_id"]) - set(own["track_id"][own["counts"]])
        wanted = truths["object"][(truths["frame"] == frame) & truths["counts"]].tolist()
        given = sorted(set(seen["track_id"][seen["frame"] == frame]) - ignored)
        distances = own.set_index(["object", "track_id"])["distance"].unstack()
        accumulator.update(wanted, given, distances.reindex(wanted, columns=given), frame)
    names = ["idf1", "idp", "idr", "mota", "num_switches"]
    return motmetrics.metrics.create().compute(accumulator, metrics=names).iloc[0].to_dict()


def lasting(truths, name):
    own = truths[(truths["name"] == name) & truths["counts"]]
    return own.groupby("object").filter(lambda rows: len(rows) >= LASTING)


def fish_counts(truths, tracks):
    x = lasting(truths, "fish").groupby("object")["x"]
    right, crossed = x.last() > x.first(), x.last() * x.first() < 0
    scores = {}
    for direction, true in (("upstream", right), ("downstream", ~right)):
        own = tracks[tracks["direction"] == direction]
        scores |= {f"{direction}_true": true.sum(), direction: len(own)}
        scores[f"{direction}_crossed_true"] = (true & crossed).sum()
        scores[f"{direction}_crossed"] = own["crossed"].sum()
    return scores | {"other_tracks": len(tracks) - scores["upstream"] - scores["downstream"]}


def pole_map(mission, truths, tracks):
    """Each contact of the class pole goes to the nearest true pole, if that is within 0.5 m."""
    true, found = poles(mission), contacts(tracks).query("`class` == 'pole'")
    pairs = found.merge(true, "cross", suffixes=("", "_true"))
    places = pairs[["longitude", "latitude", "longitude_true", "latitude_true"]].to_numpy().T
    pairs["error"] = Geod(ellps="WGS84").inv(*places)[2]
    near = pairs.sort_values("error").drop_duplicates("contact_id").query("error <= 0.5")
    times, wanted = Counter(near["object_id"]), set(lasting(truths, "pole")["object"])
    wanted &= set(true["object_id"])
    return {
        "poles": len(wanted),
        "mapped_once": sum(times[pole] == 1 for pole in wanted),
        "mapped_twice": sum(n > 1 for n in times.values()),
        "false_poles": len(found) - len(near),
        "worst_metres": near["error"].max(),
    }


def class_errors(segments, tracks):
    """Among the segments with a true class. One without a track keeps its own class."""
    rows = segments.dropna(subset="label")
    voted = rows["track_id"].map(tracks.set_index("track_id")["class"])
    alone, together = rows["class"] != rows["label"], voted.fillna(rows["class"]) != rows["label"]
    return {
        "labelled": len(rows),
        "wrong": alone.sum(),
        "wrong_voted": together.sum(),
        "tracked": voted.count(),
        "tracked_wrong": alone[voted.notna()].sum(),
        "tracked_wrong_voted": together[voted.notna()].sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the missions are kept")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 106))
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=list(SCENES))
    options = parser.parse_args()
    for scene in options.scenes:
        table = {}
        if scene == "harbour":
            training = prepared(options.folder, scene, TRAINING_SEED)[1]
            model = options.folder / f"{training.name}.model"
            if not model.exists():
                fls_gpu.train(training.archive, model, run=training.name)
        for seed in options.seeds:
            mission, run = prepared(options.folder, scene, seed)
            path, (truths, shared) = run.archive.files.url, compare(mission, run)
            if scene == "river":
                tracks = fls_gpu.track(path, upstream="right")
                table[seed] = identity(truths, shared, fls_gpu.read_segments(path))
                table[seed] |= fish_counts(truths, tracks)
                continue
            fls_gpu.classify(path, model)
            run.archive.files.remove("navigation.parquet")
            navigation(mission).to_csv(log := options.folder / "log.csv", index=False)
            scores = {}
            for name, nav in (("no_navigation", None), ("navigation", log)):
                tracks, segments = fls_gpu.track(path, nav=nav), fls_gpu.read_segments(path)
                counted = segments[segments["track_id"].isin(objects(tracks)["track_id"])]
                scores |= identity(truths, shared, counted)
                scores[f"idf1_{name}"] = scores.pop("idf1")
            scores["idf1_no_classes"] = identity(truths, shared, segments)["idf1"]
            table[seed] = (
                scores | pole_map(mission, truths, tracks) | class_errors(segments, tracks)
            )
        print(scene, pd.DataFrame(table).to_string(float_format=lambda v: f"{v:.5g}"), sep="\n")


if __name__ == "__main__":
    main()
