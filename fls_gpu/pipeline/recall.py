"""How many of the imported objects a run finds, by the overlap of boxes in source pixels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.annotations import source_box
from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.geometry import Floats
from fls_gpu.schema import BACKGROUND
from fls_gpu.store.runs import Run, parts_with

OVERLAPS = (0.3, 0.5)
WITHIN = 0.5  # a candidate with this share of its box in an ignored object's is no false alarm


def detection_scores(
    run: Run | Sequence[Run], ignore: Iterable[str] = (), top: int | None = None
) -> dict[str, Any]:
    """Recall and precision at each of OVERLAPS, on the frames whose every object was imported.

    Objects of the classes in `ignore` are not counted, and neither are false alarms on them.
    `top` keeps only each frame's best candidates by `score`.
    """
    runs = [run] if isinstance(run, Run) else run
    ignored = _ignored(runs, ignore, top)
    frames = candidates = 0
    objects: Counter[str] = Counter()
    found: dict[float, Counter[str]] = {overlap: Counter() for overlap in OVERLAPS}
    judged = dict.fromkeys(OVERLAPS, 0)
    for boxes, truth, names in (frame for one in runs for frame in _frames(one, top)):
        counted = ~np.isin(names, ignored)
        shared = _shared(boxes, truth)
        overlaps = shared / np.maximum(_area(boxes)[:, None] + _area(truth) - shared, 1e-12)
        within = shared >= WITHIN * np.maximum(_area(boxes)[:, None], 1e-12)
        frames, candidates = frames + 1, candidates + len(boxes)
        objects.update(names[counted].tolist())
        for least in OVERLAPS:
            taken = match_boxes(overlaps * counted, least)
            excused = (within | (overlaps >= least))[:, ~counted].any(1)
            found[least].update(names[taken[taken >= 0]].tolist())
            judged[least] += int(((taken >= 0) | ~excused).sum())
    if not objects:
        raise ArchiveError(
            "No frame has imported objects to find. Use `fls import-labels` on boxes or masks, "
            "and leave a class out of --ignore."
        )
    return {
        "frames": frames,
        "objects": objects.total(),
        "candidates_per_frame": candidates / frames,
        "ignored": ignored,
        "top": top,
        "recall": {str(o): found[o].total() / objects.total() for o in OVERLAPS},
        "precision": {str(o): found[o].total() / max(judged[o], 1) for o in OVERLAPS},
        "classes": {
            name: {"objects": count, "recall": {str(o): found[o][name] / count for o in OVERLAPS}}
            for name, count in sorted(objects.items())
        },
    }


def _ignored(runs: Sequence[Run], ignore: Iterable[str], top: int | None) -> list[str]:
    """The classes to ignore, as the archives spell them."""
    if top is not None and top < 1:
        raise SettingsError(f"--top must be 1 or more, not {top}.")
    known = sorted({name for run in runs for name in run.archive.labels.classes()})
    wanted = {name.strip().casefold() for name in ([ignore] if isinstance(ignore, str) else ignore)}
    if unknown := sorted(wanted - {name.casefold() for name in known}):
        raise SettingsError(f"There is no class {unknown[0]!r}. Ignore any of {', '.join(known)}.")
    return [name for name in known if name.casefold() in wanted]


def match_boxes(overlaps: Floats, least: float) -> Any:
    """For each candidate, best first, the free object that it overlaps most; -1 for none."""
    left, taken = overlaps.copy(), np.full(len(overlaps), -1)
    for candidate in np.flatnonzero((overlaps >= least).any(1)).tolist():
        best = left[candidate].argmax()
        if left[candidate, best] >= least:
            taken[candidate], left[:, best] = best, 0
    return taken


def _area(boxes: Floats) -> Floats:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(1))


def _shared(ours: Floats, theirs: Floats) -> Floats:
    low, high = np.maximum(ours[:, None], theirs), np.minimum(ours[:, None], theirs)
    return np.asarray((high[..., 2:] - low[..., :2]).clip(0).prod(2))


def _frames(run: Run, top: int | None) -> Iterator[tuple[Floats, Floats, Any]]:
    """Each complete frame's candidates, best first, then its objects and their classes."""
    archive = run.archive
    complete = archive.labels.complete_frames(0, run.frames)
    for part in parts_with(complete):
        table, cells = run.segments(part, ["frame", "score"]), run.cells(part)
        ranked = table.sort_values("score", ascending=False, kind="stable")
        places = ranked.groupby("frame").groups
        labels = archive.labels.read(part, run.stop(part))
        labels = labels[(labels["origin"] == "imported") & (labels["label"] != BACKGROUND)]
        # Boxes and masks of one frame describe the same objects, so only the later import counts.
        labels = labels[labels["action"] == labels.groupby("frame")["action"].transform("max")]
        on_frame = labels.groupby("frame").indices
        spans, given, names = (labels[name].to_numpy(object) for name in ("spans", "box", "label"))
        rows = archive.index(part, run.stop(part))
        for row in rows[rows["frame"].isin(complete)].itertuples():
            image, own = archive.pixel_map(row), on_frame.get(row.frame, np.arange(0))
            truth = source_box(list(spans[own]), image)
            for place, box in enumerate(given[own]):
                truth[place] = box or truth[place]
            best = list(places.get(row.frame, ()))[:top]
            yield source_box([cells[place] for place in best], image), truth, names[own]


def detection_text(scores: dict[str, Any]) -> str:
    """The scores for reading, in percent."""
    rows = {name: own["recall"] for name, own in scores["classes"].items()}
    table = pd.DataFrame([*rows.values(), scores["recall"], scores["precision"]])
    table.index = pd.Index([*(f"  {name}" for name in rows), "Recall", "Precision"])
    table = table.iloc[[-2, *range(len(rows)), -1]].add_prefix("IoU ")
    ignored = f", not counting {', '.join(scores['ignored'])}" * bool(scores["ignored"])
    return (
        f"Detection: {scores['objects']:,} objects on {scores['frames']:,} frames{ignored}; "
        f"{scores['candidates_per_frame']:.1f} candidates a frame\n"
        + table.to_string(float_format="{:.1%}".format)
    )
