"""The settings of a run: presets, users' TOML files and single overrides."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fls_gpu.errors import SettingsError

PRESETS = ("default", "paper")
Sigma = Annotated[float, Field(ge=0.5, le=15)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Enhance(Section):
    method: Literal["none", "pattern", "profile"]


class Scene(Section):
    mount: Literal["moving", "fixed"]


class Zone(Section):
    """Cells whose centres lie within these ranges and bearings belong to no segment."""

    min_range: float = 0
    max_range: float = 1e9
    min_bearing: float = -180
    max_bearing: float = 180

    @model_validator(mode="after")
    def _ordered(self) -> "Zone":
        if self.min_range >= self.max_range or self.min_bearing >= self.max_bearing:
            raise ValueError("each minimum must be below its maximum")
        return self


class Segment(Section):
    window: Annotated[int, Field(ge=1, le=4096)] | Literal["auto"]
    peak_height: Annotated[int, Field(ge=0, le=65535)] | Literal["auto"]
    gap: Annotated[int, Field(ge=0, le=15)]
    min_size: Annotated[int, Field(ge=1, le=1 << 24)]
    max_size: Annotated[int, Field(ge=1, le=10**9)] | Annotated[float, Field(gt=0, lt=1)]
    start_bin: Annotated[int, Field(ge=0, le=1 << 24)]
    smooth: Annotated[int, Field(ge=0, le=7)]
    background: Literal["median", "mean"]
    seed_sigma: Sigma
    grow_sigma: Sigma
    min_score: Annotated[float, Field(ge=0)]
    exclude: tuple[Zone, ...]

    def window_for(self, bins: int) -> int:
        """An automatic one is near a quarter of the range, since finer bins make objects longer."""
        return 100 * min(max(1, round(bins / 450)), 8) if self.window == "auto" else self.window

    @model_validator(mode="after")
    def _ordered(self) -> "Segment":
        if self.grow_sigma > self.seed_sigma:
            raise ValueError("grow_sigma must not exceed seed_sigma")
        if 1 <= self.max_size < self.min_size:
            raise ValueError("min_size must not exceed max_size")
        return self


class Features(Section):
    extra: bool


class Config(Section):
    """Every setting; `configs/default.toml` says what each means."""

    enhance: Enhance
    scene: Scene
    segment: Segment
    features: Features

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(self.model_dump(mode="json"))


ConfigSource = Config | str | os.PathLike[str]


def load_config(
    source: ConfigSource = "default", overrides: Mapping[str, Any] | None = None
) -> Config:
    """A preset by name or a TOML file, with overrides such as `{"segment.gap": 2}`.

    A file needs only the settings in which it differs from the preset named by its `base` key,
    or from `default`.
    """
    settings = _settings(source) | dict(overrides or {})
    known = _settings("default")
    if unknown := [key for key in settings if key not in known]:
        raise SettingsError(" ".join(_unknown(key, list(known)) for key in unknown))
    nested: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        section, name = key.split(".")
        nested.setdefault(section, {})[name] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        faults: dict[str, list[str]] = {}
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"][:2]))
            faults.setdefault(key, []).append(fault["msg"].removeprefix("Value error, "))
        lines = [
            f"{key}{f' = {settings[key]!r}' if key in settings else ''}: {', or '.join(texts)}."
            for key, texts in faults.items()
        ]
        raise SettingsError("Bad setting. " + " ".join(lines)) from None


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as overrides. A value is TOML, except that a word needs no quotes."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise SettingsError(f"{assignment!r} has no value. Write it as segment.gap=2.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def _settings(source: ConfigSource) -> dict[str, Any]:
    if isinstance(source, Config):
        return _flatten(source.model_dump())
    try:
        file = files("fls_gpu.configs") / f"{source}.toml" if source in PRESETS else Path(source)
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(
            f"{source} is neither a preset ({', '.join(PRESETS)}) nor a file that can be read "
            f"({error.strerror})."
        ) from None
    except ValueError as error:
        raise SettingsError(f"{source} is not TOML in UTF-8: {error}.") from None
    base = table.pop("base", "default")
    if base not in PRESETS:
        raise SettingsError(f"{source}: `base` must be one of {', '.join(PRESETS)}.")
    return ({} if source == "default" else _settings(base)) | _flatten(table)


def _flatten(table: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for section, content in table.items():
        if isinstance(content, Mapping):
            flat |= {f"{section}.{name}": value for name, value in content.items()}
        else:
            flat[section] = content
    return flat


def _unknown(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key, known, 1, 0.55)
    hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(known)}."
    return f"Unknown setting {key!r}. {hint}"
