"""A trained model, which gives each row of a table a class."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import schema
from fls_gpu.backend import choose_device, to_host
from fls_gpu.classifiers.blas import one_blas_thread
from fls_gpu.classifiers.examples import UNIT_WORDS, feature_matrix
from fls_gpu.classifiers.members import Member
from fls_gpu.classifiers.space import Arrays, covered, scale
from fls_gpu.errors import ModelError

CHUNK = 65_536  # rows taken from the table at once
MOST_THREADS = 8


def softmax(logits: Any, xp: Any = np) -> Any:
    """Probabilities from logits, both [class, row]."""
    odds = xp.exp(logits - logits.max(0))
    return odds / odds.sum(0)


def block_rows(members: Iterable[Member], on_gpu: bool = False) -> int:
    """How many rows to compute at once, so that the widest array stays small."""
    widths = [
        max(len(m.arrays.get("points", ())), np.size(m.arrays.get("bias", ()))) for m in members
    ]
    cells, most = (2**27, CHUNK) if on_gpu else (2**20, 1024)
    return int(np.clip(2 ** (cells // max(1, *widths)).bit_length() // 2, 64, most))


def all_logits(member: Member, rows: Any) -> Any:
    """One member's logits for any number of scaled rows, on the CPU."""
    size = block_rows([member])
    return np.hstack([member.logits(rows[:, n : n + size]) for n in range(0, rows.shape[1], size)])


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Plain data that nothing changes, so threads can share it and Dask can send it.

    `method` names the members, such as `svm` or `logistic+forest`. `training` records how they
    were chosen. `prior` restores the classes' true shares where training saw only a sample.
    `doubt` is the share of probability spread over all classes, for want of more evidence.
    """

    features: tuple[str, ...]
    classes: tuple[str, ...]
    unit: schema.Unit | None
    settings: dict[str, Any]
    training: dict[str, Any]
    scaling: Arrays
    cover: Arrays
    prior: Any
    doubt: float
    members: tuple[Member, ...]

    family = "features"  # in the model file
    finds = False  # it classifies segments, and finds none

    @property
    def method(self) -> str:
        return "+".join(member.kind for member in self.members)

    def __repr__(self) -> str:
        return f"Model({self.method}, {len(self.features)} features, classes {self.classes})"

    def contents(self) -> tuple[dict[str, Any], Arrays]:
        """Everything in the model, as JSON values and named arrays."""
        header = {
            **{k: getattr(self, k) for k in ("features", "classes", "unit", "settings")},
            "training": self.training,
            "doubt": self.doubt,
            "members": [
                {"kind": m.kind, "options": m.options, "weight": m.weight} for m in self.members
            ],
        }
        groups = {"scaling": self.scaling, "cover": self.cover, "classes": {"prior": self.prior}}
        groups |= {f"member{n}": member.arrays for n, member in enumerate(self.members)}
        return header, {f"{g}.{k}": a for g, group in groups.items() for k, a in group.items()}

    @cached_property
    def digest(self) -> str:
        """A hash of the contents, the same after saving and loading."""
        header, arrays = self.contents()
        digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
        for name, array in sorted(arrays.items()):
            digest.update(f"{name}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    def check(self, unit: schema.Unit | None, columns: Iterable[str]) -> None:
        """Refuse data whose unit or features differ from those trained on."""
        if unit != self.unit:
            remedy = (
                "Train on data in the same unit"
                if unit and self.unit
                else "Give the feature table a `unit` column (m or px)"
                + (" and train again" if unit else "")
            )
            raise ModelError(
                f"The model learned sizes in {UNIT_WORDS[self.unit]}, but these segments are "
                f"measured in {UNIT_WORDS[unit]}. {remedy}."
            )
        self._need(columns)

    def _need(self, columns: Iterable[str]) -> None:
        have = set(columns)
        if missing := [name for name in self.features if name not in have]:
            raise ModelError(
                f"The model needs features that these segments lack: {', '.join(missing)}. "
                "Run again with the model, or train without those features."
            )

    @one_blas_thread()
    def probabilities(self, table: pd.DataFrame, device: str = "auto") -> pd.DataFrame:
        """A column for each class. A row with an empty or infinite feature is all NaN."""
        result = np.empty((len(table), len(self.classes)))
        for rows, chances, _ in self._chunks(table, device):
            result[rows] = chances.T
        return pd.DataFrame(result, table.index, list(self.classes), copy=False)

    @one_blas_thread()
    def predict(self, table: pd.DataFrame, device: str = "auto") -> pd.DataFrame:
        """`class` and `confidence`. A row unlike any trained on is `unknown`, confidence 0."""
        codes, confidence = np.empty(len(table), np.int32), np.empty(len(table))
        for rows, chances, known in self._chunks(table, device):
            codes[rows] = np.where(known, chances.argmax(0), len(self.classes))
            confidence[rows] = np.where(known, chances.max(0), 0)
        names = pd.Index([*self.classes, schema.UNKNOWN]).take(codes)
        return pd.DataFrame({"class": names.array, "confidence": confidence}, table.index)

    def _chunks(self, table: pd.DataFrame, device: str) -> Iterator[tuple[slice, Any, Any]]:
        """Rows of the table, their probabilities and whether each resembles a training row."""
        xp = choose_device(device).xp
        if len(table) == 0:
            return
        self._need(table.columns)

        def upload(arrays: Arrays) -> Arrays:
            return {name: xp.asarray(array) for name, array in arrays.items()}

        scaling, cover, prior = upload(self.scaling), upload(self.cover), xp.asarray(self.prior)
        members = [replace(member, arrays=upload(member.arrays)) for member in self.members]
        size = block_rows(self.members, xp is not np)

        def chunk(start: int) -> tuple[slice, Any, Any]:
            values = feature_matrix(table.iloc[start : start + CHUNK], self.features)
            finite = np.asarray(np.isfinite(values).all(0))
            values[:, ~finite] = 0
            # A matrix product rounds by its shape, so every block is padded to the same one.
            padded = xp.asarray(np.pad(values, ((0, 0), (0, -len(finite) % size))))
            blocks, inside = [], []
            for first in range(0, len(finite), size):
                rows = scale(padded[:, first : first + size], scaling, xp)
                logits = sum(member.weight * member.logits(rows, xp) for member in members)
                blocks.append(softmax(logits + prior[:, None], xp))
                inside.append(covered(rows, cover, xp))
            chances = to_host(xp.hstack(blocks))[:, : len(finite)]
            chances = chances * (1 - self.doubt) + self.doubt / len(self.classes)
            chances[:, ~finite] = np.nan
            known = to_host(xp.hstack(inside))[: len(finite)] & np.isfinite(chances[0])
            return slice(start, start + CHUNK), chances, known

        starts = range(0, len(table), CHUNK)
        if xp is np and len(starts) > 1:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
                yield from pool.map(chunk, starts)
        else:
            yield from map(chunk, starts)
