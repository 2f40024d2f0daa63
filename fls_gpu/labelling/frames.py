"""The frame view: one fan with its outlines, under the run's settings or trial ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import spans
from fls_gpu.backend import choose_device
from fls_gpu.config import load_config, parse_overrides
from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.geometry import Geometry
from fls_gpu.labelling.session import Session
from fls_gpu.labelling.tiles import facts
from fls_gpu.pipeline.parts import batches
from fls_gpu.pipeline.show import enhanced_frame
from fls_gpu.render import Fan, Outline, class_colour, draw_frame, frame_fan
from fls_gpu.render.inline import data_url
from fls_gpu.render.outlines import bounds
from fls_gpu.spans import Spans
from fls_gpu.store.runs import Run

WIDE, TALL = 1200, 760  # the longer side of a picture, as a laptop's screen has room for it


def with_settings(run: Run, settings: dict[str, str] | None) -> Run:
    """The run as it would be with other settings, each written as for `--set`."""
    if not settings:
        return run
    overrides = parse_overrides([f"{key}={text}" for key, text in settings.items()])
    config = load_config(run.config, overrides)
    if (
        config.enhance.method != "none"
        and config.scene.mount == "moving"
        and not run.record["pattern"]
    ):
        raise SettingsError("This run has no pattern to correct with. Set enhance.method to none.")
    return replace(run, record=run.record | {"settings": config.model_dump(mode="json")})


def settings_text(run: Run) -> dict[str, str]:
    """The settings that can be tried on one frame."""
    segment = run.config.segment.model_dump(exclude={"exclude"})
    own = {f"segment.{name}": str(value) for name, value in segment.items()}
    return {"enhance.method": run.config.enhance.method, **own}


def index_row(run: Run, number: int) -> pd.DataFrame:
    if not 0 <= number < run.frames:
        raise ArchiveError(f"There is no frame {number}: the run has 0 to {run.frames - 1}.")
    return run.archive.index(number, number + 1)


def _size(geometry: Geometry) -> int:
    return WIDE if geometry.fov > 80 else TALL


def _fan(run: Run, number: int) -> Fan:
    geometry = run.archive.geometry(index_row(run, number).iloc[0])
    return frame_fan(geometry, _size(geometry))


def frame_view(
    session: Session, number: int, enhanced: bool, settings: dict[str, str] | None
) -> dict[str, Any]:
    """The picture, and what lies where on it in pixels. Trial segments have no ids or classes."""
    run, catalogue = with_settings(session.run, settings), session.catalogue
    row, fan, classes = index_row(run, number), _fan(run, number), session.classes()
    if settings:
        detector, frames, _ = next(batches(run, row, choose_device("cpu")))
        outlines, segments = [Outline(cells) for cells in detector.detect(frames).cells], []
    else:
        rows = catalogue.on_frame(number)
        session.catch_up(0, [number])
        segments = facts(session.chooser, rows)
        outlines = [
            Outline(cells, segment["label"] or segment["guess"])
            for cells, segment in zip(catalogue.outlines(rows), segments, strict=True)
        ]
        for segment, outline in zip(segments, outlines, strict=True):
            middle = outline.spans[len(outline.spans) // 2].tolist()
            segment["box"] = bounds(outline.spans, fan.to_pixels)
            segment["mark"] = np.array(fan.to_pixels(*outline.spans[-1, ::2])).tolist()
            segment["beam"] = (middle[1] + middle[2]) // 2
    labels = session.store.read(number, number + 1)
    boxes = [
        {
            "label_id": label["label_id"],
            "label": label["label"],
            "origin": label["origin"],
            "colour": class_colour(label["label"], classes),
            "box": bounds(label["spans"], fan.to_pixels),
        }
        for label in labels[labels["kind"] == "box"].to_dict("records")
    ]
    samples = enhanced_frame(run, row) if enhanced else run.archive.frame(number).samples
    picture = draw_frame(samples, fan.geometry, outlines, size=_size(fan.geometry), classes=classes)
    time = row["time"].iloc[0]
    return {
        "image": data_url(picture),
        "width": fan.width,
        "height": fan.height,
        "apex": fan.apex,
        "reach": [fan.geometry.range_start * fan.scale, fan.geometry.max_range * fan.scale],
        "bearings": fan.geometry.bearings.round(3).tolist(),
        "source": row["source"].iloc[0],
        "time": None if pd.isna(time) else time.isoformat(" ", "milliseconds"),
        "count": len(outlines),
        "segments": segments,
        "boxes": boxes,
    }


def cells_in_box(run: Run, number: int, box: tuple[float, float, float, float]) -> Spans:
    """The cells whose centres lie between two corners, (column, row), on the frame's picture."""
    fan = _fan(run, number)
    bins, beams = np.ogrid[: fan.geometry.bins, : fan.geometry.beams]
    column, row = fan.to_pixels(bins + 0.5, beams + 0.5)
    (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
    found = spans.from_mask((left <= column) & (column <= right) & (top <= row) & (row <= bottom))
    if not len(found):
        raise SettingsError("The box holds no cell of the frame. Draw it on the fan.")
    return found
