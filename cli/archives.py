"""Commands that make and inspect archives."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fls_gpu

from .options import Archive, Json, Scheduler, Workers

app = typer.Typer()
LISTED = 10  # lines of each list in text; --json has them all


@app.command()
def ingest(
    sources: Annotated[list[str], Argument(help="Recordings, or folders of them.")],
    output: Annotated[str, Option("--output", "-o", help="The archive, new or to add to.")],
    sonar: Annotated[str | None, Option(metavar="PRESET", help="Such as blueview-p900.")] = None,
    layout: Annotated[str | None, Option(metavar="polar|fan", help="Of images.")] = None,
    fov: Annotated[float | None, Option(metavar="DEG", help="Field of view.")] = None,
    min_range: Annotated[float | None, Option(metavar="M", help="Near edge.")] = None,
    max_range: Annotated[
        float | None, Option(metavar="M", help="Far edge. If unknown, lengths are in pixels.")
    ] = None,
    scale: Annotated[str | None, Option(metavar="linear|log", help="Of the samples.")] = None,
    bins: Annotated[int | None, Option(help="Bins to resample a fan to.")] = None,
    beams: Annotated[int | None, Option(help="Beams to resample a fan to.")] = None,
    fps: Annotated[float | None, Option(metavar="HZ", help="For frames with no time.")] = None,
    clock_offset: Annotated[float, Option(metavar="S", help="Added to every time.")] = 0,
    nav: Annotated[
        str | None, Option(metavar="FILE", help="Navigation: CSV, NMEA or a bag. See `fls nav`.")
    ] = None,
    topic: Annotated[str | None, Option(help="The sonar's topic in a bag.")] = None,
    variable: Annotated[str | None, Option(help="The frames in NetCDF, HDF5 or Zarr.")] = None,
    flip_bins: Annotated[bool, Option("--flip-bins", help="The farthest bin is first.")] = False,
    flip_beams: Annotated[bool, Option("--flip-beams", help="Swap left and right.")] = False,
    transpose: Annotated[bool, Option("--transpose", help="Rows are beams.")] = False,
    upside_down: Annotated[bool, Option("--upside-down", help="The sonar was.")] = False,
    strict: Annotated[bool, Option("--strict", help="Fail if anything is skipped.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Put recordings into an archive. Repeating it adds only what is new."""
    options = {name: value for name, value in locals().items() if name not in ("sources", "output")}
    result = fls_gpu.ingest(sources, output, **options)
    for line in _listed([f"Skipped {item.path}: {item.reason}" for item in result.skipped]):
        print(line, file=sys.stderr)
    print(f"{output}: {result.added:,} frames added, {result.frames:,} in all")


@app.command()
def simulate(
    archive: Archive,
    frames: int = 100,
    seed: int = 0,
    scene: Annotated[str, Option(metavar="harbour|river", help="A river's is fixed.")] = "harbour",
    bins: int = 896,
    beams: int = 900,
    bits: Annotated[int, Option(metavar="8|16")] = 8,
    fps: float = 5,
    fov: float = 130,
    max_range: float = 50,
    contrast: Annotated[float, Option(help="Scales the objects' echoes.")] = 1,
    density: Annotated[float, Option(help="Scales their number.")] = 1,
    labels: Annotated[bool, Option(help="Store the ground truth as labels.")] = True,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a simulated mission with its ground truth."""
    print(f"{archive}: {fls_gpu.simulate(**locals()).frames:,} simulated frames")


@app.command()
def info(archive: Archive, as_json: Json = False) -> None:
    """List an archive's sources, settings, time span, gaps, skipped input and runs."""
    facts = fls_gpu.info(archive)
    print(json.dumps(facts, indent=2) if as_json else "\n".join(_describe(facts)))


@app.command()
def verify(archive: Archive, workers: Workers = None, scheduler: Scheduler = None) -> None:
    """Check an archive's frames and results against their checksums."""
    frames = fls_gpu.verify(archive, workers=workers, scheduler=scheduler)
    print(f"{archive}: all {frames:,} frames and their results are whole")


def _listed(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - LISTED:,} more (`fls info --json` has them all)"]
    return lines if len(lines) <= LISTED + 1 else lines[:LISTED] + more


def _describe(facts: dict[str, Any]) -> Iterator[str]:
    yield f"{facts['path']}: {facts['frames']:,} frames, {facts['bytes'] / 1e6:,.1f} MB"
    if not facts["finished"]:
        yield "The ingest has not finished. If it was interrupted, repeat the command."
    span = f"{facts['start']} to {facts['end']}" if facts["start"] else "not recorded"
    untimed = facts["start"] and facts["frames_without_time"]
    yield f"Time: {span}" + (f" ({untimed:,} frames have none)" if untimed else "")
    sections = {
        "Settings": [
            "{name}: {frames:,} frames, {bins} bins x {beams} beams, {fov:.4g} degrees, "
            "{min_range:.4g} to {max_range:.4g} {unit}, {dtype}, {scale} scale {sonar}".format(
                **own
            )
            for own in facts["groups"]
        ],
        "Sources": ["{path} ({frames:,})".format(**own) for own in facts["sources"]],
        "Gaps": ["{seconds:+,.3f} s before frame {frame}".format(**own) for own in facts["gaps"]],
        "Skipped": [f"{own['path']}: {'; '.join(own['reasons'])}" for own in facts["skipped"]],
        "Labels": [f"{name}: {count:,}" for name, count in facts["labels"].items()],
        "Runs": [
            f"{own['name']}: {own['frames']:,} frames, "
            + (f"finished {own['finished'][:19]}Z" if own["finished"] else "not finished")
            for own in reversed(facts["runs"])
        ],
    }
    for title, lines in sections.items():
        if lines:
            yield f"{title}:"
            yield from (f"  {line.rstrip()}" for line in _listed(lines))
