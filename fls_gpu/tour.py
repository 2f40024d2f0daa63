"""A simulated mission taken through every stage."""

from pathlib import Path
from typing import Any

from fls_gpu.exporting.export import export
from fls_gpu.pipeline.evaluate import evaluate
from fls_gpu.pipeline.nav import store_navigation
from fls_gpu.pipeline.patterns import pattern
from fls_gpu.pipeline.run import run
from fls_gpu.pipeline.show import show
from fls_gpu.pipeline.simulate import simulate
from fls_gpu.pipeline.track import track
from fls_gpu.pipeline.train import train
from fls_gpu.progress import log
from fls_gpu.reporting.report import report
from fls_gpu.simulation import Mission, navigation
from fls_gpu.store.archive import Location

# The vehicle covers more ground between training frames, so that they show more objects.
TRAINING: dict[str, Any] = {"frames": 48, "seed": 1, "fps": 0.2}
SURVEY: dict[str, Any] = {"frames": 120, "seed": 2, "fps": 3}


def demo(folder: Location = "fls-demo", *, device: str = "auto") -> dict[str, Any]:
    """Learn from one simulated mission and survey another. Returns scores and the files made."""
    home = Path(folder)
    training, mission, model = home / "training", home / "mission", home / "model.flsmodel"
    log.info("1/5 Simulating two labelled missions.")
    simulate(training, **TRAINING)
    store_navigation(simulate(mission, **SURVEY), navigation(Mission(**SURVEY)))
    log.info("2/5 Finding the segments of the first, and training a classifier on them.")
    train(training, model, device=device)
    log.info("3/5 Finding and classifying the segments of the second.")
    run(mission, "default", {"features.extra": True}, model=model, device=device)
    scores = evaluate(mission, model=model, device=device).to_dict()
    log.info("4/5 Linking them into tracks.")
    tracks = track(mission)
    log.info("5/5 Writing the table, the pictures and the report.")
    names = "segments.csv", "pattern.png", "frame.png", "report.html"
    table, insonification, picture, page = files = [home / name for name in names]
    export(mission, table)
    pattern(mission, picture=insonification)
    show(mission, SURVEY["frames"] // 2, picture)
    report(mission, page)
    return {
        "accuracy": scores["accuracy"],
        "tracks": len(tracks),
        "files": [mission, model, *files],
    }
