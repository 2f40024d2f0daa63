"""Commands that put classes on segments."""

from typing import Annotated

import typer
from typer import Option

import fls_gpu

from .detecting import print_runs
from .options import Archives, Device, RunName, Scheduler, Workers

app = typer.Typer()


@app.command()
def classify(
    archives: Archives,
    model: Annotated[str, Option(metavar="FILE", help="From `fls train`.")],
    run: RunName = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Give the segments of a finished run their classes."""
    print_runs(fls_gpu.classify(**locals()))
