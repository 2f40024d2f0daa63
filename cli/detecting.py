"""Commands that find segments."""

from typing import Annotated, Any

import typer
from typer import Option

import fls_gpu

from .options import Archives, Device, Scheduler, Workers

app = typer.Typer()


@app.command()
def pattern(
    archives: Archives,
    output: Annotated[
        str | None, Option("--output", "-o", help="Save it, for `fls run --pattern`.")
    ] = None,
    picture: Annotated[str | None, Option(metavar="PNG", help="Where its picture goes.")] = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the insonification pattern of each sonar setting, and draw it."""
    print(*fls_gpu.pattern(**locals()), sep="\n")


@app.command()
def run(
    archives: Archives,
    config: Annotated[
        str | None, Option(metavar="PRESET|FILE", help="default, paper or a TOML file.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as segment.gap=2.")
    ] = None,
    model: Annotated[str | None, Option(metavar="FILE", help="Classify with this model.")] = None,
    pattern: Annotated[str | None, Option(metavar="FILE", help="A saved pattern.")] = None,
    name: Annotated[str | None, Option("--run", metavar="NAME", help="Name the run.")] = None,
    top: Annotated[int | None, Option(help="A detector's boxes kept in a frame.")] = None,
    min_score: Annotated[float | None, Option(help="A detector's weakest box kept.")] = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find and measure the segments of every frame. Repeating it resumes."""
    options = {name: value for name, value in locals().items() if name != "assignments"}
    from fls_gpu.config import parse_overrides

    print_runs(fls_gpu.run(overrides=parse_overrides(assignments or []), **options))


def print_runs(runs: list[Any]) -> None:
    for run in runs:
        pixels = any(group.geometry.unit == "px" for group in run.archive.groups)
        print(
            f"{run.archive.name}: {run.count():,} segments in {run.frames:,} frames "
            f"(run {run.name}{'; lengths in pixels, as the range is unknown' * pixels})"
        )
