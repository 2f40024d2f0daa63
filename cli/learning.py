"""Commands that bring in labels, learn from them and score the result."""

import json
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fls_gpu
from fls_gpu.errors import SettingsError

from .options import Archive, Device, Json, RunName, Scheduler, Workers

app = typer.Typer()

METHODS = "auto|knn|svm|forest|logistic|patch-cnn|segment-cnn|detector"
Sources = Annotated[list[str], Argument(help="Labelled archives, or tables with a label column.")]
Features = Annotated[
    str | None, Option(metavar="paper|all|NAME,...", help="What to learn from; by default all.")
]
Scenes = Annotated[
    str | None,
    Option(metavar="FILE", help="A table of image and scene: what to hold out together."),
]
Balance = Annotated[bool, Option("--balance", help="Replicate the rows of rare classes.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Fix an option of the method, such as k=8."),
]
Seed = Annotated[int, Option(help="Of every random choice.")]


@app.command("import-labels")
def import_labels(
    archive: Archive,
    path: Annotated[str, Argument(help="A label file, or a folder of them.")],
    format: Annotated[
        str | None, Option(metavar="coco|yolo|xml|masks|csv", help="By default from the suffixes.")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="FILE|NAME,...", help="The names of numbered classes, in order.")
    ] = None,
) -> None:
    """Import boxes or masks as labels. They serve every run."""
    print(fls_gpu.import_labels(archive, path, format, classes).to_text())


@app.command()
def train(
    sources: Sources,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[
        str, Option(metavar=METHODS, help="auto picks by cross-validation.")
    ] = "auto",
    features: Features = None,
    scenes: Scenes = None,
    propagated: Annotated[
        bool, Option("--propagated", help="Learn from propagated labels too.")
    ] = False,
    balance: Balance = False,
    settings: Settings = None,
    seed: Seed = 0,
    run: RunName = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a classifier or a network. An archive with no run is run first."""
    model = fls_gpu.train(**_arguments(**locals()))
    rows = ", ".join(f"{name} {count:,}" for name, count in model.training["rows"].items())
    if model.features:
        print(f"{output}: {model.method} on {len(model.features)} features\n{rows}")
    else:
        held = ", ".join(f"{name} {value:.3f}" for name, value in model.training["figures"].items())
        print(f"{output}: {model.method}; its curves are in {output}.png\n{rows}\nHeld out: {held}")


@app.command("export-onnx")
def export_onnx(
    model: Annotated[str, Argument(help="A network from `fls train`.")],
    output: Annotated[str, Option("--output", "-o", help="The ONNX file.")],
) -> None:
    """Write a network as ONNX, checked against PyTorch."""
    print(f"{output}: within {fls_gpu.export_onnx(model, output):.1g} of PyTorch")


@app.command()
def evaluate(
    sources: Sources,
    method: Annotated[
        str | None, Option(metavar=METHODS, help="Cross-validate this; by default auto.")
    ] = None,
    model: Annotated[str | None, Option(metavar="FILE", help="Score this model instead.")] = None,
    features: Features = None,
    scenes: Scenes = None,
    split: Annotated[
        str, Option(metavar="auto|scene|recording|source|time|random", help="What to hold out.")
    ] = "auto",
    folds: Annotated[int, Option(help="At most this many.")] = 5,
    balance: Balance = False,
    settings: Settings = None,
    seed: Seed = 0,
    detection: Annotated[
        bool, Option("--detection", help="Score only the finding of imported objects.")
    ] = False,
    ignore: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Leave it out of the detection scores.")
    ] = None,
    top: Annotated[int | None, Option(metavar="N", help="A frame's best N candidates.")] = None,
    confusion: Annotated[str | None, Option(metavar="PNG", help="Draw the matrix.")] = None,
    studies: Annotated[
        str | None, Option(metavar="DIR", help="Write the studies of features there.")
    ] = None,
    pair: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="The features of the decision map.")
    ] = None,
    as_json: Json = False,
    run: RunName = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Score a method on held-out scenes, recordings or blocks of time, or score a model."""
    arguments = _arguments(**locals())
    del arguments["as_json"]
    result = fls_gpu.evaluate(**arguments)
    print(json.dumps(result.to_dict(), indent=1) if as_json else result.to_text())


def _arguments(settings: list[str] | None, balance: bool, **given: Any) -> dict[str, Any]:
    """A command's arguments, with `--set` and `--balance` as the method's options."""
    from fls_gpu.config import parse_overrides

    options = {"C" if key == "c" else key: v for key, v in parse_overrides(settings or []).items()}
    if taken := sorted({*options} & {*given}):
        raise SettingsError(f"{taken[0]} is no option of a method. Use --{taken[0]}.")
    return given | options | ({"balance": True} if balance else {})
