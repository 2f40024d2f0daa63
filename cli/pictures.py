"""Commands that draw."""

from typing import Annotated

import typer
from typer import Option

import fls_gpu

from .options import Archive, RunName

app = typer.Typer()


@app.command()
def show(
    archive: Archive,
    output: Annotated[str, Option("--output", "-o", help="The picture.")],
    frame: int = 0,
    run: RunName = None,
    enhanced: Annotated[bool, Option("--enhanced", help="After the correction.")] = False,
    size: Annotated[int, Option(help="The longer side, in pixels.")] = 1400,
) -> None:
    """Draw a frame with its segments."""
    fls_gpu.show(**locals())
    print(output)
