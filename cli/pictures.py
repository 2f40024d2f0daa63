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
    output: Annotated[str, Option("--output", "-o", help="The picture or clip.")],
    frame: int = 0,
    frames: Annotated[
        str | None, Option(metavar="A:B", help="Write frames A to B - 1 as a video.")
    ] = None,
    fps: Annotated[float | None, Option(help="The video's rate; by default the sonar's.")] = None,
    run: RunName = None,
    enhanced: Annotated[bool, Option("--enhanced", help="After the correction.")] = False,
    size: Annotated[int, Option(help="The longer side, in pixels.")] = 1400,
) -> None:
    """Draw a frame, or a clip of frames, with segments and track numbers."""
    fls_gpu.show(**locals())
    print(output)


@app.command()
def report(
    archive: Archive,
    output: Annotated[str, Option("--output", "-o", metavar="HTML", help="The report.")],
    run: RunName = None,
) -> None:
    """Write a mission's report: one HTML file that works offline."""
    print(fls_gpu.report(**locals()))
