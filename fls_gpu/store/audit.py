"""A random sample of a mass labelling, by which a person measures its precision."""

import random
from dataclasses import dataclass

import numpy as np

from fls_gpu.store.label import ORIGINS, Label
from fls_gpu.store.label_file import transaction
from fls_gpu.store.labels import Labels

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
