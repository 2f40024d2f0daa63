"""The command that writes results for other tools."""

from typing import Annotated

import typer
from typer import Option

import fls_gpu

from .options import Archive, RunName

app = typer.Typer()


@app.command()
def export(
    archive: Archive,
    output: Annotated[str, Option("--output", "-o", help="A file, or a new folder for YOLO.")],
    format: Annotated[
        str | None,
        Option(metavar="csv|parquet|coco|yolo|mot|geojson", help="By default from the suffix."),
    ] = None,
    table: Annotated[
        str, Option(metavar="segments|labels|tracks|counts|contacts", help="What to write.")
    ] = "segments",
    run: RunName = None,
    interval: Annotated[
        float | None, Option(metavar="SECONDS", help="The period of counts.")
    ] = None,
    masks: Annotated[bool, Option("--masks", help="Add outlines to COCO's boxes.")] = False,
) -> None:
    """Write segments, labels or tracks as a table or a data set."""
    count = fls_gpu.export(archive, output, format, table, run, interval, masks=masks)
    print(f"{output}: {count:,} record{'s' * (count != 1)}")
