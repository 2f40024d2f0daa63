"""Commands that put classes on segments."""

from typing import Annotated, Any

import typer
from typer import Option

import fls_gpu

from .detecting import print_runs
from .options import Archive, Archives, Device, RunName, Scheduler, Workers

app = typer.Typer()


@app.command()
def label(
    archive: Archive,
    port: Annotated[
        int | None, Option(metavar="N", help="By default 8765 or, if that is taken, any free one.")
    ] = None,
    run: RunName = None,
) -> None:
    """Label segments in the browser, a page of look-alikes at a time."""
    fls_gpu.label(**locals())


@app.command()
def classify(
    archives: Archives,
    model: Annotated[str, Option(metavar="FILE", help="From `fls train`.")],
    min_confidence: Annotated[
        float | None,
        Option(metavar="P", help="Also label the unlabelled segments that are at least this sure."),
    ] = None,
    run: RunName = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Give the segments of a finished run their classes."""
    options: dict[str, Any] = {"device": device, "workers": workers, "scheduler": scheduler}
    if min_confidence is None:
        print_runs(fls_gpu.classify(archives, model, run=run, **options))
        return
    from fls_gpu.pipeline.propagate import propagate

    for done, count in propagate(archives, model, min_confidence, run=run, **options):
        print_runs([done])
        audit = " To estimate their precision, open Audit in `fls label`." if count else ""
        print(f"{done.archive.name}: {count:,} propagated labels.{audit}")
