"""Mass labelling: a model's confident guesses become propagated labels."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fls_gpu.errors import SettingsError
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.progress import progress
from fls_gpu.schema import UNKNOWN
from fls_gpu.store.archive import Location
from fls_gpu.store.label import Label
from fls_gpu.store.runs import Run

if TYPE_CHECKING:
    from fls_gpu.classifiers import Model


def check_confidence(min_confidence: float) -> None:
    if not 0 <= min_confidence <= 1:
        raise SettingsError(
            f"The confidence {min_confidence:g} is no probability. Use 0 to 1, such as 0.9."
        )


def confident_labels(
    run: Run, guesses: Callable[[int], pd.DataFrame], min_confidence: float
) -> Iterator[tuple[int, list[Label]]]:
    """Each part, with labels for its unlabelled segments whose guesses are sure enough.

    `guesses(part)` has the `class` and `confidence` of the part's segments.
    """
    for part in run.parts:
        known, guessed = labelled_part(run, part, ["frame", "label"]), guesses(part)
        sure = (guessed["confidence"] >= min_confidence) & (guessed["class"] != UNKNOWN)
        places = np.flatnonzero(sure & known["label"].isna())
        frames, names = known["frame"].to_numpy()[places], guessed["class"].to_numpy()[places]
        labels = [
            Label(frame, spans, name, "propagated")
            for frame, spans, name in zip(frames, run.cells(part).take(places), names, strict=True)
        ]
        yield part, labels


def propagate(
    archives: Location | Sequence[Location],
    model: "Model | Location",
    min_confidence: float,
    **options: Any,
) -> list[tuple[Run, int]]:
    """`classify` with `options`, then label each unlabelled segment whose class is this certain.

    Returns each run with its number of new labels, which replace an earlier mass labelling's.
    """
    from fls_gpu.pipeline.run import classify

    check_confidence(min_confidence)
    return [(run, _propagate(run, min_confidence)) for run in classify(archives, model, **options)]


def _propagate(run: Run, min_confidence: float) -> int:
    def guesses(part: int) -> pd.DataFrame:
        return run.segments(part, ["frame", "class", "confidence"])

    action, total = run.archive.labels.begin_mass(f"confidence {min_confidence:g} or more"), 0
    with progress("label", run.frames) as bar:
        for part, labels in confident_labels(run, guesses, min_confidence):
            total += run.archive.labels.extend(action, labels).count
            bar.update(run.stop(part) - part)
    return total
