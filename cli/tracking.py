"""Commands that follow objects and put them on the map."""

from datetime import datetime
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fls_gpu

from .options import Archive, RunName

app = typer.Typer()


@app.command()
def track(
    archive: Archive,
    run: RunName = None,
    upstream: Annotated[
        str | None,
        Option(metavar="left|right|away|toward", help="As seen from the sonar; remembered."),
    ] = None,
    nav: Annotated[str | None, Option(metavar="FILE", help="Add this navigation log.")] = None,
    mount: Annotated[
        str | None, Option(metavar="fixed|moving", help="By default the run's scene.mount.")
    ] = None,
    min_frames: Annotated[int, Option(help="Anything seen in fewer gets no track.")] = 5,
) -> None:
    """Link segments into tracks, and count them by class and direction."""
    tracks = fls_gpu.track(**locals())
    from fls_gpu.tracking.counts import count

    counts = count(tracks)
    background = len(tracks) - counts["count"].sum()
    aside = f", of which {background:,} are background and not counted" if background else ""
    print(f"{len(tracks):,} track{'s' * (len(tracks) != 1)}{aside}")
    if len(counts):
        print(counts.to_string(index=False))


@app.command()
def nav(
    archive: Archive,
    path: Annotated[
        str | None, Argument(metavar="[FILE]", help="A table, an NMEA log or a ROS bag.")
    ] = None,
    forward: Annotated[float | None, Option(metavar="M", help="From antenna to sonar.")] = None,
    starboard: Annotated[float | None, Option(metavar="M", help="From antenna to sonar.")] = None,
    yaw: Annotated[
        float | None, Option(metavar="DEG", help="Clockwise from the bow to the sonar's axis.")
    ] = None,
    clock_offset: Annotated[
        float | None, Option(metavar="S", help="Added to a frame's time to get the log's.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Drop the earlier logs.")] = False,
    topic: Annotated[str | None, Option(help="A bag's position topic.")] = None,
    heading_topic: Annotated[str | None, Option(help="A bag's heading topic.")] = None,
    day: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="The first day of a log without dates.")
    ] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 03/04/2024.")
    ] = None,
    declination: Annotated[
        float | None, Option(metavar="DEG", help="East; corrects magnetic headings.")
    ] = None,
) -> None:
    """Add a navigation log to an archive, or change the sonar's mounting."""
    options: dict[str, Any] = locals() | {"day": day and day.date()}
    done = fls_gpu.nav(**options)
    print(f"{done.placed:,} of {done.frames:,} frames have a position.")
    print(", ".join(f"{name} {value:g}" for name, value in vars(done.mounting).items()))
