"""A training's progress as a picture."""

from pathlib import Path
from typing import TYPE_CHECKING

from fls_gpu.replacing import replacing

if TYPE_CHECKING:
    from fls_gpu.cnn.loop import History


def draw_curves(history: "History", title: str, path: Path) -> None:
    """The training loss beside the held-out figures, by step."""
    from matplotlib.figure import Figure

    figure = Figure((9, 3.6), dpi=120, layout="constrained")
    loss, scores = figure.subplots(1, 2)
    for name in [name for name in history[0] if name != "step"]:
        points = zip(*((own["step"], own[name]) for own in history if name in own), strict=True)
        (loss if name == "loss" else scores).plot(*points, ".-", label=name.replace("_", " "))
    loss.set(xlabel="step", ylabel="training loss")
    scores.set(xlabel="step", ylabel="held out", ylim=(0, 1.02))
    scores.legend()
    figure.suptitle(title, fontsize=10)
    with replacing(path) as partial:
        figure.savefig(partial, format="png")
