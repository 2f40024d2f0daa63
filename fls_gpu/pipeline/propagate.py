"""Mass labelling: a model's confident guesses become propagated labels, open to a random audit."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fls_gpu.errors import SettingsError
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.progress import progress
from fls_gpu.schema import UNKNOWN
from fls_gpu.store.archive import Location
from fls_gpu.store.label_file import transaction
from fls_gpu.store.labels import ORIGINS, Label, Labels
from fls_gpu.store.runs import Run

if TYPE_CHECKING:
    from fls_gpu.classifiers import Model

AUDIT_SIZE = 200


@dataclass(frozen=True)
class Audit:
    """A uniform sample of a mass labelling's `size` labels, with a person's verdicts so far."""

    action: int
    size: int
    right: int
    wrong: int
    pending: list[Label]

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's 95% interval for the precision.

        Checked labels are no random sample until all are checked, so a pending one counts as
        wrong at the lower end and right at the upper.
        """
        from scipy.special import betaincinv

        right, wrong, pending = self.right, self.wrong, len(self.pending)
        return (
            float(betaincinv(right, wrong + pending + 1, 0.025)) if right else 0.0,
            float(betaincinv(right + pending + 1, wrong, 0.975)) if wrong else 1.0,
        )


def audit(store: Labels) -> Audit | None:
    """The audit of the standing mass labelling. Its sample follows from the action's number."""
    with transaction(store.path) as file:
        action, size = file.execute(
            "SELECT max(id), size FROM actions WHERE kind = 'mass' AND id IN standing"
        ).fetchone()
        if not size:
            return None
        first, last = (
            file.execute(f"SELECT {end}(id) FROM labels WHERE action = ?", (action,)).fetchone()[0]
            for end in ("min", "max")
        )
        # Other actions' labels may lie between the two ends, so draw more than are needed.
        ids = range(first, last + 1)
        drawn = random.Random(action).sample(ids, min(len(ids), 2 * AUDIT_SIZE * len(ids) // size))
        verdicts: list[bool] = []
        pending: list[Label] = []
        for label_id in drawn:
            row = file.execute(
                "SELECT own.frame, own.spans, own.label, now.label, now.origin FROM labels own "
                "LEFT JOIN labels now INDEXED BY by_outline ON now.frame = own.frame "
                "AND now.outline = own.outline AND now.live WHERE own.id = ? AND own.action = ?",
                (label_id, action),
            ).fetchone()
            if row is None or len(verdicts) + len(pending) == AUDIT_SIZE:
                continue
            frame, spans, given, current, origin = row
            if origin == ORIGINS.index("propagated"):
                pending.append(Label(frame, np.frombuffer(spans, "<i2").reshape(-1, 3), given))
            else:
                verdicts.append(current == given)
    return Audit(action, size, sum(verdicts), verdicts.count(False), pending)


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
