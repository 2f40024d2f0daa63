"""Turns a label file's annotations into labels on an archive's frames."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fls_gpu.annotations.annotation import Annotation
from fls_gpu.annotations.names import match_names
from fls_gpu.annotations.placing import image_of, place, scaled_box
from fls_gpu.errors import SourceError
from fls_gpu.geometry import PixelMap
from fls_gpu.store.label import Label

Grid = tuple[int, int, PixelMap | None]  # bins, beams and the source image

NUMBERED = re.compile(r"(.*)_frame(\d{6,})\.\w+")  # how `write` names a frame of a recording


@dataclass(frozen=True)
class Located:
    """What `Labels.add_import` takes, and what was left out."""

    labels: list[Label]
    complete_frames: list[int]
    unmatched: list[str]  # images that are not in the archive
    outside: int  # objects that lie outside their frame


def locate(
    annotations: Iterable[Annotation],
    sources: Sequence[str],
    positions: ArrayLike,
    grid: Callable[[int], Grid],
) -> Located:
    """Place annotations, given each frame's source and its position there, and its grid."""
    annotations = list(annotations)
    in_source = np.asarray(positions)
    source_of = np.asarray(sources, object)
    frames_of = pd.Series(source_of).groupby(source_of).indices
    images = dict.fromkeys(a.image for a in annotations if a.image is not None)
    matched = match_names(images, map(str, frames_of))
    numbered = {n: m for n in images if n not in matched and (m := NUMBERED.fullmatch(n))}
    recordings = match_names((m[1] for m in numbered.values()), map(str, frames_of))
    labels, outside = [], 0
    complete: set[int] = set()
    partial: set[int] = set()
    unmatched: dict[str, None] = {}
    claimed: dict[int, str] = {}
    for annotation in annotations:
        name, frame, position = annotation.image, annotation.frame, annotation.position
        if name is not None:
            source = matched.get(name)
            if name in numbered:
                source, position = recordings.get(numbered[name][1]), int(numbered[name][2])
            frames = np.asarray(frames_of.get(source, ()), np.intp)
            if position is not None:
                frames = frames[in_source[frames] == position]
            elif len(frames) > 1 and frame is not None and frame in frames:
                frames = np.array([frame])
            if len(frames) > 1:
                raise SourceError(
                    f"{source} has {len(frames):,} frames, and the labels of {name} do not say "
                    "which is meant. Give `position`, the frame's number in that file from 0."
                )
            frame = int(frames[0]) if len(frames) else None
            if frame is not None and claimed.setdefault(frame, name) != name:
                raise SourceError(
                    f"Both {claimed[frame]} and {name} would label {source}. Import only the "
                    "labels that belong to this archive's images."
                )
        if frame is None or frame >= len(source_of):
            unmatched[name or f"frame {frame}"] = None
            continue
        (complete if annotation.complete else partial).add(frame)
        if annotation.label is None:
            continue
        bins, beams, pixel_map = grid(frame)
        spans = place(annotation, bins, beams, pixel_map)
        if not len(spans):  # the file and the frame disagree, so the rest may not be background
            outside += 1
            partial.add(frame)
            continue
        boxed = annotation.kind == "box"
        box = scaled_box(annotation, image_of(bins, beams, pixel_map)) if boxed else None
        labels.append(
            Label(frame, spans, annotation.label, annotation.origin, annotation.kind, box)
        )
    if unmatched and not (complete or partial):
        example = f", whose sources are named like {source_of[0]}" if len(source_of) else ""
        raise SourceError(
            f"None of the {len(unmatched):,} labelled images, such as {next(iter(unmatched))}, is "
            f"in the archive{example}. Check that the labels belong to these frames."
        )
    return Located(labels, sorted(complete - partial), list(unmatched), outside)
