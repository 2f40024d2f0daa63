"""A benchmark's results as a table or a chart."""

from pathlib import Path
from typing import Any

import pandas as pd

from fls_gpu.replacing import replacing

TOTALS = {
    "upload": "upload alone",
    "detect": "detect, frames in place",
    "detect_from_host": "detect, from host memory",
    "run": "fls run, all cores",
}


def _seconds(report: dict[str, Any]) -> pd.DataFrame:
    """A row for each stage and total, a column for each device."""
    columns = {
        f"{kind} ({own['hardware']})": own["stages"]
        | {"read and decode, one core": report["read"]}
        | {label: own[key] for key, label in TOTALS.items() if key in own}
        for kind, own in report["devices"].items()
    }
    return pd.DataFrame(columns).reindex(list(list(columns.values())[-1]))


def to_text(report: dict[str, Any]) -> str:
    frames, bins, beams = report["shape"]
    table = _seconds(report).map(
        lambda s: f"{s * 1e3:.4f} ms {1 / s:10,.0f} frames/s" if s > 0 else ""
    )
    table.loc["compile or load, once"] = [
        f"{own['compile']:.1f} s" for own in report["devices"].values()
    ]
    verdicts = {
        None: f"Only the CPU was timed ({report['machine']['reason']}).",
        True: "The devices agree: the same cells, and features within 1e-5.",
        False: "THE DEVICES DISAGREE. Use --device cpu, and please report this.",
    }
    lines = [
        f"{frames:,} frames ({report['source']}) of {bins} x {beams} {report['dtype']}, "
        f"{report['config']} settings, {report['segments_per_frame']:.1f} segments a frame. "
        f"The CPU's stages use 1 of its {report['machine']['cores']} cores.",
        table.to_string(),
        verdicts[report["agree"]],
    ]
    for method, devices in (report["classifiers"] or {}).items():
        times = (
            f"{d}: fit {t['fit']:.2f} s, predict {t['predict']:.2f} s" for d, t in devices.items()
        )
        lines.append(f"{method}, " + "; ".join(times))
    return "\n".join(lines)


def draw(report: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    (1 / _seconds(report)).plot.barh(ax=axes, logx=True, width=0.8, xlabel="frames a second")
    for bars in axes.containers:
        axes.bar_label(bars, fmt=lambda rate: f"{rate:,.0f}" if rate else "", padding=3)  # type: ignore[arg-type]
    axes.invert_yaxis()
    axes.set_xlim(axes.get_xlim()[0] / 2, axes.get_xlim()[1] * 2)
    axes.set_title("{1} x {2} frames".format(*report["shape"]))
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=130)
