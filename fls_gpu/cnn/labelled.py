"""The labelled frames of some archives, read as they are needed."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.classifiers.examples import one_spelling
from fls_gpu.classifiers.folds import make_folds
from fls_gpu.cnn import boxes
from fls_gpu.cnn.views import stacks
from fls_gpu.errors import ModelError
from fls_gpu.schema import BACKGROUND
from fls_gpu.store.archive import Archive

CACHE_BYTES = 2 << 30
FEW = 5  # views of an object that each count in full
TWINS = 0.7  # at 1, a scene counts the same whatever its length
SAME = 0.5  # a person's label that overlaps another this much corrects it
OUTLINES = 0.3  # a mask whose box overlaps a box this much outlines that box's object


@dataclass(frozen=True, eq=False)
class Labelled:
    """`frames` has index rows, with `archive` (a place in `archives`), `complete` and perhaps
    `scene`. `objects` has `item` (a place in `frames`), `label`, `spans` and `box`, on the grid.
    """

    archives: tuple[Archive, ...]
    frames: pd.DataFrame
    objects: pd.DataFrame

    def with_scenes(self, scenes: Any) -> "Labelled":
        """With a scene for each of `frames`. The frames of a scene are held out together."""
        return replace(self, frames=self.frames.assign(scene=np.asarray(scenes)))

    @cached_property
    def on_frame(self) -> list[Any]:
        """For each frame, its places in `objects`."""
        found = self.objects.groupby("item").indices
        return [found.get(item, np.arange(0)) for item in range(len(self.frames))]

    @cached_property
    def boxes(self) -> Any:
        return np.array(self.objects["box"].tolist()).reshape(-1, 4)

    @cached_property
    def digest(self) -> str:
        """Of the samples and the labels."""
        digest = hashlib.sha256(self.frames[["digest", "complete"]].to_csv().encode())
        digest.update(self.objects[["item", "label"]].to_csv().encode() + self.boxes.tobytes())
        digest.update(b"".join(spans.tobytes() for spans in self.objects["spans"]))
        return digest.hexdigest()

    def odds(self, rows: Any) -> Any:
        """How often to draw each of some objects, among those of its class.

        A scene shows the same objects again and again, so a long one counts for little more.
        """
        own = self.objects.iloc[rows]
        scenes = self.frames["scene" if "scene" in self.frames else "recording"].to_numpy()
        twins = own.groupby(["label", scenes[own["item"]]])["item"].transform("size")
        weights = 1 / twins.clip(lower=FEW) ** TWINS
        return (weights / weights.groupby(own["label"]).transform("sum")).to_numpy()

    def groups(self) -> list[Any]:
        """The sonar settings that have a labelled frame."""
        pairs = self.frames[["archive", "group"]].drop_duplicates().to_numpy().tolist()
        return [self.archives[archive].groups[group] for archive, group in pairs]

    def reader(self, neighbours: int) -> Callable[[int], Any]:
        """Gives a frame's `views.stacks`, keeping as many as fit in CACHE_BYTES."""
        each = max(group.frame_bytes for group in self.groups()) * (2 * neighbours + 1)

        @lru_cache(max(1, CACHE_BYTES // each))
        def read(item: int) -> Any:
            row = self.frames.iloc[item : item + 1]
            return next(stacks(self.archives[row["archive"].iloc[0]], row, neighbours))[1]

        return read

    def split(self, share: float) -> tuple[Any, Any, str]:
        """The frames to train on, those to validate on, and how they were parted, in words."""
        everything = np.arange(len(self.frames))
        if not share:
            return everything, everything, "nothing, so the figures are of training frames"
        # A row for each frame makes empty frames count, and gives a lone class a second one.
        items = np.concatenate([self.objects["item"], everything])
        labels = np.array([*self.objects["label"], *[""] * len(everything)])
        known = ["scene", "recording", "source", "frame"]
        table = self.frames.filter(known).iloc[items].reset_index(drop=True).assign(label=labels)
        folds = make_folds(table, "auto", max(2, round(1 / share)))

        codes = pd.factorize(labels)[0]

        def fault(pair: tuple[Any, Any]) -> tuple[bool, float]:
            """Least for a fold with objects that is nearest to its share of every class."""
            held = np.bincount(codes[pair[1]], minlength=codes.max() + 1) / np.bincount(codes)
            return {*labels[pair[1]]} <= {"", BACKGROUND}, np.square(held - share).sum()

        train, test = (np.unique(items[rows]) for rows in min(folds.pairs, key=fault))
        return train, test, f"{len(test)} of {len(everything)} frames, in {folds.held_out}"


def read_labelled(
    archives: Sequence[Archive],
    segments: Sequence[pd.DataFrame] | None = None,
    *,
    propagated: bool = False,
) -> Labelled:
    """The archives' labels or, in their place, a table of `frame`, `spans` and `label` for each."""
    origins = ["person", "imported", *["propagated"] * propagated]
    frames, objects = [], list[tuple[Any, ...]]()
    count = 0
    for number, archive in enumerate(archives):
        complete = archive.labels.complete_frames(0, archive.frames)
        if segments is None:
            labels = archive.labels.read(0, archive.frames)
            labels = labels[labels["origin"].isin(origins)]
        else:
            labels, complete = segments[number], complete[:0]
        wanted = np.union1d(labels["frame"], complete)
        if not len(wanted):
            raise ModelError(f"{archive.name} has no labels. Use `fls label` or `import-labels`.")
        rows = pd.concat(part[part["frame"].isin(wanted)] for part in archive.index_parts())
        on_frame: dict[Any, list[Any]] = {}
        for label in labels.itertuples():
            on_frame.setdefault(label.frame, []).append(label)
        for item, row in enumerate(rows.itertuples(), count):
            own = on_frame.get(row.frame, [])
            if segments is None:
                objects += [(item, *found) for found in _objects(own, archive.pixel_map(row))]
            else:
                objects += [(item, one.label, one.spans, boxes.around(one.spans)) for one in own]
        extra: dict[str, Any] = {"archive": number, "recording": archive.files.url}
        frames.append(rows.assign(**extra, complete=rows["frame"].isin(complete)))
        count += len(rows)
    table = pd.DataFrame(objects, columns=["item", "label", "spans", "box"])
    if (table["label"] == BACKGROUND).all():
        raise ModelError("No object is labelled, only background. Label some objects.")
    table["label"] = one_spelling(table["label"])
    return Labelled(tuple(archives), pd.concat(frames, ignore_index=True), table)


def _objects(labels: list[Any], image: Any) -> list[tuple[str, Any, Any]]:
    """One frame's objects, each once, with the class, the tightest outline and the box.

    Of several imports the latest names the objects, and earlier masks only outline them.
    """
    fan = image is not None and image.fan
    found = np.array(
        [
            boxes.from_source(o.box, image) if fan and o.box else boxes.around(o.spans)
            for o in labels
        ]
    ).reshape(-1, 4)
    overlap = boxes.overlaps(found, found)
    latest = max((one.action for one in labels if one.origin == "imported"), default=0)
    masks = np.array([one.kind == "cells" for one in labels])
    trust = {"person": 0, "imported": 1, "propagated": 2}
    kept: list[int] = []
    for n in sorted(range(len(labels)), key=lambda n: (trust[labels[n].origin], -labels[n].action)):
        one = labels[n]
        corrected = any(overlap[n, k] >= SAME and labels[k].action != one.action for k in kept)
        if not corrected and (one.origin != "imported" or one.action == latest):
            kept.append(n)
    objects = []
    for n in sorted(kept):
        fits = overlap[n] * masks
        outline = fits.argmax() if not masks[n] and fits.max() >= OUTLINES else n
        objects.append((labels[n].label, labels[outline].spans, found[n]))
    return objects
