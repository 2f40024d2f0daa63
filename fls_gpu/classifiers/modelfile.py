"""The model file: a NumPy .npz archive of plain arrays, one of which is a JSON header."""

import json
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fls_gpu.classifiers.examples import UNIT_WORDS
from fls_gpu.classifiers.members import KINDS, Member
from fls_gpu.classifiers.model import Model
from fls_gpu.classifiers.space import Arrays
from fls_gpu.errors import ModelError
from fls_gpu.replacing import replacing

FORMAT = "fls-gpu model"
VERSION = 1
MOST_BYTES = 2**31
# What zipfile, NumPy and json raise on damaged input, and what a wrong header leads to.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError, OverflowError),
    *(ValueError, LookupError, TypeError, AttributeError),
)


def save_model(model: Any, path: str | Path) -> None:
    """Write a model of any family. The file appears whole or not at all."""
    header, arrays = model.contents()
    header |= {"format": FORMAT, "version": VERSION, "family": model.family, "digest": model.digest}
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        np.savez_compressed(file, header=text, **arrays)


def load_model(path: str | Path, **families: Callable[[dict[str, Any], Any], Any]) -> Any:
    """Read a model, running nothing that is in the file.

    `families` build other models than those of features, from the header and the arrays.
    """
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            parts = zipfile.ZipFile(file).infolist()
            _require(sum(part.file_size for part in parts) <= MOST_BYTES, "size")
            header = json.loads(stored["header"].tobytes())
            _require(header["format"] == FORMAT, "format")
            if header["version"] <= VERSION and header["family"] in families:
                return families[header["family"]](header, stored)
            if (
                header["version"] > VERSION
                or header["family"] != Model.family
                or any(member["kind"] not in KINDS for member in header["members"])
            ):
                raise ModelError(f"{path} was written by a newer fls-gpu. Upgrade to use it.")
            return _build(header, stored)
    except OSError as error:
        raise ModelError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except DAMAGE as error:
        raise ModelError(
            f"{path} is not a model file, or is damaged ({error}). "
            "Copy it again, or make one with `fls train`."
        ) from None


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")


def _build(header: dict[str, Any], stored: Any) -> Model:
    features, classes = tuple(header["features"]), tuple(header["classes"])
    for names in (features, classes):
        _require(len({name for name in names if isinstance(name, str)}) == len(names), "names")
    _require(header["unit"] in UNIT_WORDS and header["members"] and len(classes) > 1, "header")
    _require(0 <= header["doubt"] < 1, "doubt")

    def group(prefix: str, layout: dict[str, str]) -> Arrays:
        lengths = {"feature": len(features), "class": len(classes), "two": 2}
        arrays = {name: stored[f"{prefix}.{name}"] for name in layout}
        for name, array in arrays.items():
            dtype, *axes = layout[name].split()
            _require(array.dtype == dtype and array.ndim == len(axes) and array.size, name)
            _require(np.isfinite(array).all(), name)
            for axis, length in zip(axes, array.shape, strict=True):
                _require(lengths.setdefault(axis, length) == length, name)
        return arrays

    members = []
    for number, entry in enumerate(header["members"]):
        kind = KINDS[entry["kind"]]
        arrays = group(f"member{number}", kind.layout)
        _require(kind.sound(arrays, entry["options"], len(features)), entry["kind"])
        _require(0 < entry["weight"] < 1e30, "weight")
        members.append(Member(entry["kind"], entry["options"], arrays, entry["weight"]))
    divisors = ["spread", "knee"] if "scaling.knee" in stored else ["spread"]
    scaling = group("scaling", dict.fromkeys(["centre", *divisors], "float32 feature"))
    _require(all(scaling[name].min() > 0 for name in divisors), "scaling")
    model = Model(
        features=features,
        classes=classes,
        unit=header["unit"],
        settings=dict(header["settings"]),
        training=dict(header["training"]),
        scaling=scaling,
        cover=group("cover", {"centres": "float32 ball feature", "radii": "float32 ball"}),
        prior=group("classes", {"prior": "float32 class"})["prior"],
        doubt=header["doubt"],
        members=tuple(members),
    )
    _require(model.digest == header["digest"], "checksum")
    return model
