"""The options of a network's training, with each method's presets."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fls_gpu.errors import SettingsError

METHODS = ("patch-cnn", "segment-cnn", "detector")


class Recipe(BaseModel):
    """docs/networks.md gives the meaning of each option."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    steps: int = Field(ge=1, le=10_000_000)
    batch: int = Field(ge=3, le=4096)
    size: int = Field(ge=16, le=1024)
    rate: float = Field(gt=0, le=10)
    optimiser: Literal["adamw", "sgd"] = "adamw"
    start: Literal["default", "paper"] = "default"
    trunk: str = "timm/resnet18.a1_in1k"
    normalise: bool = True
    augment: bool = True
    balance: bool = True
    holdout: float = Field(0.125, ge=0, le=0.5)
    rejoin: float = Field(0.4, gt=0, le=1)
    extent: float | None = Field(None, gt=0)
    neighbours: int = Field(0, ge=0, le=4)
    paste: int = Field(3, ge=0, le=32)
    top: int = Field(10, ge=1, le=1000)
    min_score: float = Field(0.005, ge=0, le=1)


PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "patch-cnn": {
        "default": {"steps": 15_000, "batch": 63, "size": 50, "rate": 0.0025},
        "paper": {"steps": 5000, "batch": 128, "size": 50, "rate": 0.01, "optimiser": "sgd"}
        | {"start": "paper", "normalise": False, "augment": False, "balance": False, "rejoin": 1},
    },
    "segment-cnn": {"default": {"steps": 800, "batch": 32, "size": 128, "rate": 0.002}},
    "detector": {"default": {"steps": 10_000, "batch": 12, "size": 256, "rate": 0.004}},
}
COMMON = (
    "steps",
    "batch",
    "size",
    "rate",
    "optimiser",
    "normalise",
    "augment",
    "holdout",
    "rejoin",
)
OPTIONS = {
    "patch-cnn": (*COMMON, "start", "balance", "neighbours", "top", "min_score"),
    "segment-cnn": (*COMMON, "extent", "trunk"),
    "detector": (*COMMON, "paste", "neighbours", "top", "min_score"),
}


def make_recipe(method: str, options: Mapping[str, Any] | None = None) -> Recipe:
    """The preset that the option `recipe` names, changed by the other options."""
    if method not in METHODS:
        raise SettingsError(f"There is no network {method!r}. Use {', '.join(METHODS)}.")
    changes = dict(options or {})
    preset = str(changes.pop("recipe", "default"))
    if preset not in PRESETS[method]:
        raise SettingsError(f"{method} has no recipe {preset!r}. Use {', '.join(PRESETS[method])}.")
    if unknown := [name for name in changes if name not in OPTIONS[method]]:
        raise SettingsError(
            f"{method} has no option {unknown[0]}. It has recipe, {', '.join(OPTIONS[method])}."
        )
    recipe = checked_recipe(PRESETS[method][preset] | changes)
    if method != "patch-cnn" and recipe.size % 32:
        raise SettingsError(f"The size of a {method}'s crops must be a multiple of 32.")
    if method == "patch-cnn" and recipe.size > 256:
        raise SettingsError("Patches can be at most 256 cells across. Use a smaller size.")
    return recipe


def checked_recipe(values: Mapping[str, Any]) -> Recipe:
    try:
        return Recipe(**values)
    except ValidationError as error:
        faults = (f"{e['loc'][0]} is {e['input']!r}. {e['msg']}." for e in error.errors())
        raise SettingsError(" ".join(f"The option {fault}" for fault in faults)) from None
