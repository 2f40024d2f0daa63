"""Commands that show what the product does on this machine."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

import fls_gpu

from .options import Device, Json

app = typer.Typer()


@app.command()
def demo(folder: Annotated[str, Argument()] = "fls-demo", device: Device = "auto") -> None:
    """Simulate a labelled mission and take it through every stage."""
    result = fls_gpu.demo(folder, device=device)
    print(
        f"{result['accuracy']:.0%} of the simulated mission's labelled segments got the right "
        f"class, and there are {result['tracks']} tracks. Open the report:",
        *result["files"],
        sep="\n  ",
    )


@app.command()
def bench(
    archive: Annotated[str | None, Argument(help="By default, simulated frames.")] = None,
    frames: int = 512,
    config: Annotated[str, Option(metavar="PRESET|FILE")] = "paper",
    device: Device = "auto",
    chart: Annotated[str | None, Option(metavar="PNG", help="Draw the rates too.")] = None,
    as_json: Json = False,
) -> None:
    """Time each stage on the CPU and the GPU, and check that they agree."""
    from fls_gpu.benchmarking.present import to_text

    report = fls_gpu.bench(archive, frames=frames, config=config, device=device, chart=chart)
    print(json.dumps(report, indent=2) if as_json else to_text(report))
    if report["agree"] is False:
        raise typer.Exit(1)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Say what is installed, which device is used, and why."""
    facts = fls_gpu.doctor()
    lines = [
        "fls-gpu {version} on Python {python}".format(**facts),
        "CPU: {cpu}, {cores} cores".format(**facts),
        "GPU: " + ("{gpus} x {gpu}".format(**facts) if facts["gpu"] else "none in use"),
        "Device: {device}, because {reason}".format(**facts),
        *(f"  {name:13}{own or 'not installed'}" for name, own in facts["packages"].items()),
    ]
    print(json.dumps(facts, indent=2) if as_json else "\n".join(lines))
