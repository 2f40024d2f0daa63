"""A trained network, as plain data."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from fls_gpu import schema
from fls_gpu.classifiers.examples import UNIT_WORDS
from fls_gpu.cnn.recipe import METHODS, Recipe, checked_recipe
from fls_gpu.errors import ModelError, SettingsError


def require(*modules: str) -> None:
    """Say what to install, unless PyTorch and these modules are there."""
    if missing := [name for name in ("torch", "safetensors", *modules) if not find_spec(name)]:
        raise ModelError(
            f"Neural networks need {', '.join(missing)}. Install the extra cnn: "
            "in a checkout, pip install '.[cnn]'."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Nothing changes it, so threads can share it and Dask can send it.

    `weights` is a safetensors file. `training` has the curves and the held-out figures.
    """

    method: str
    classes: tuple[str, ...]
    unit: schema.Unit | None
    recipe: Recipe
    settings: dict[str, Any]
    training: dict[str, Any]
    weights: bytes

    family = "network"  # in the model file
    features = ()  # it needs no column of the table

    def __repr__(self) -> str:
        return f"Network({self.method}, classes {self.classes})"

    @property
    def finds(self) -> bool:
        """Whether it makes a run's rows from frames. If not, it classifies segments."""
        return self.method != "segment-cnn"

    def keeping(self, top: int | None = None, min_score: float | None = None) -> "Network":
        """The same network with other limits on the boxes that it keeps."""
        given = {k: v for k, v in {"top": top, "min_score": min_score}.items() if v is not None}
        if given and not self.finds:
            raise SettingsError(f"A {self.method} gives no boxes to limit. Use a detector.")
        return replace(self, recipe=checked_recipe(self.recipe.model_dump() | given))

    def contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Everything in the network, as JSON values and named arrays."""
        names = ("method", "classes", "unit", "settings", "training")
        header = {name: getattr(self, name) for name in names}
        header["recipe"] = self.recipe.model_dump()
        return header, {"safetensors": np.frombuffer(self.weights, np.uint8)}

    @classmethod
    def from_contents(cls, header: dict[str, Any], arrays: Any) -> "Network":
        """The reverse of `contents`, given a header with the digest. Damage is a ValueError."""
        if header["method"] not in METHODS or header["unit"] not in UNIT_WORDS:
            raise ValueError("bad header")
        network = cls(
            header["method"],
            tuple(map(str, header["classes"])),
            header["unit"],
            Recipe(**header["recipe"]),
            dict(header["settings"]),
            dict(header["training"]),
            arrays["safetensors"].tobytes(),
        )
        if network.digest != header["digest"]:
            raise ValueError("bad checksum")
        return network

    @cached_property
    def digest(self) -> str:
        """A hash of the contents, the same after saving and loading."""
        header = json.dumps(self.contents()[0], sort_keys=True).encode()
        return hashlib.sha256(header + self.weights).hexdigest()

    def check(self, unit: schema.Unit | None, columns: Iterable[str] = ()) -> None:
        """Refuse data that it cannot be applied to. Only crops of segments have a unit."""
        require()
        if not self.finds and unit != self.unit:
            raise ModelError(
                f"The model learned sizes in {UNIT_WORDS[self.unit]}, but these segments are "
                f"measured in {UNIT_WORDS[unit]}. Train on data in the same unit."
            )
