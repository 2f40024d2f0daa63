"""What a worker does with one part of a run: read its frames once, write its tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu import schema
from fls_gpu.backend import Device, choose_device
from fls_gpu.config import Config, load_config
from fls_gpu.detection.correction import make_correction
from fls_gpu.detection.detector import COLUMNS, Detector, Frames
from fls_gpu.detection.segments import Segments
from fls_gpu.detection.transfer import own_stream, staging
from fls_gpu.kernels.jit import Array
from fls_gpu.pipeline.background import backgrounds
from fls_gpu.pipeline.models import AnyModel
from fls_gpu.store import index, patterns
from fls_gpu.store.files import Files
from fls_gpu.store.groups import Group
from fls_gpu.store.runs import PATTERN, SIDES, Run

DECODE_BYTES = {"cpu": 16 << 20, "cuda": 256 << 20}
EXTRAS = schema.names(schema.EXTRA_FEATURES)


@dataclass(frozen=True)
class Done:
    frames: int
    device: str


def process_part(run: Run, part: int, fresh: bool, model: "AnyModel | None", device: str) -> Done:
    """Find a part's segments if it is `fresh`, and classify them if there is a model."""
    if model and model.finds:
        return _find_boxes(run, part, model, device)
    chosen = choose_device(device)
    needs = [name for name in EXTRAS if model and name in model.features]
    with own_stream(chosen):
        if fresh:
            table = _segment(run, part, chosen, bool(needs))
        else:
            table = run.read("segments", part).to_pandas(use_threads=False)
            table = with_extras(run, part, table, chosen) if needs else table
        if model:
            classes = _classes(run, part, table, model, device)
            run.write(f"classes/{model_key(model)}", part, classes)
    return Done(run.stop(part) - part, chosen.kind)


def _classes(run: Run, part: int, table: pd.DataFrame, model: Any, device: str) -> Any:
    if model.features:
        return model.predict(table, device)
    from fls_gpu.cnn import classify_segments

    rows = run.archive.index(part, run.stop(part))
    return classify_segments(model, run.archive, rows, table["frame"], run.cells(part), device)


def _find_boxes(run: Run, part: int, network: Any, device: str) -> Done:
    from fls_gpu.cnn import find_objects
    from fls_gpu.cnn.engine import torch_device
    from fls_gpu.detection.extras import measure_cells

    rows, classes = run.archive.index(part, run.stop(part)), list(SIDES["classes"])
    columns, cells = find_objects(network, run.archive, rows, device)
    measured = []
    for detector, frames, numbers in batches(run, rows, choose_device("cpu")):
        own = np.flatnonzero(np.isin(columns["frame"], numbers))
        places = np.searchsorted(numbers, columns["frame"][own])
        measured.append(measure_cells(detector, frames, places, cells.take(own)).numbered(numbers))
    table = _table(run, rows, Segments(Segments.join(measured).columns | columns, cells))
    run.write(f"classes/{model_key(network)}", part, table[classes].astype({"class": "str"}))
    run.write_segments(part, table.drop(columns=classes), cells)
    return Done(len(rows), torch_device(device))


def model_key(model: AnyModel) -> str:
    return model.digest[:16]


def _segment(run: Run, part: int, device: Device, describe: bool) -> pd.DataFrame:
    rows, stored, found = run.archive.index(part, run.stop(part)), run.config.features.extra, []
    for detector, frames, numbers in batches(run, rows, device):
        segments = detector.detect(frames)
        if stored or describe:
            segments = detector.describe(frames, segments)
        found.append(segments.numbered(numbers))
    segments = Segments.join(found)
    table = _table(run, rows, segments)
    kept = table if stored else table.drop(columns=EXTRAS, errors="ignore")
    run.write_segments(part, kept, segments.cells)
    return table


def _table(run: Run, rows: pd.DataFrame, segments: Segments) -> pd.DataFrame:
    """A part's segments, with what its index rows say of their frames."""
    places = segments.columns["frame"] - rows["frame"].iloc[0]
    units = pd.Series([group.geometry.unit for group in run.archive.groups])
    per_frame = {"time": rows["time"], "source": rows["source"], "unit": units[rows["group"]]}
    return segments.table(**{name: own.values.take(places) for name, own in per_frame.items()})


def with_extras(run: Run, part: int, table: pd.DataFrame, device: Device) -> pd.DataFrame:
    """Some of a part's rows, indexed by their places in it, with the extra features.

    If the run did not store those, they are measured from its cells.
    """
    if EXTRAS[0] in table:
        return table
    extras, cells = np.empty((len(table), len(EXTRAS))), run.cells(part)
    frame = table["frame"].to_numpy()
    rows = run.archive.index(part, run.stop(part))
    for detector, frames, numbers in batches(run, rows[rows["frame"].isin(frame)], device):
        own = np.flatnonzero(np.isin(frame, numbers))
        columns = {name: table[name].to_numpy()[own] for name in COLUMNS}
        columns["frame"] = np.searchsorted(numbers, frame[own])
        segments = Segments(columns, cells.take(table.index.to_numpy()[own]))
        measured = detector.describe(frames, segments).columns
        extras[own] = np.column_stack([measured[name] for name in EXTRAS])
    return pd.concat([table, pd.DataFrame(extras, table.index, EXTRAS)], axis=1)


def batches(
    run: Run, rows: pd.DataFrame, device: Device
) -> Iterator[tuple[Detector, Frames, Array]]:
    """The frames of some of one part's index rows, with the run's detector and their numbers.

    Each batch's samples are overwritten by the thread's next.
    """
    for detector, group, own in _detectors(run, rows, device):
        size = max(1, DECODE_BYTES[device.kind] // group.frame_bytes)
        valid, numbers = index.valid(own, group.shape[1]), own["frame"].to_numpy()
        ranges = np.column_stack([own["range_start"], own["range_step"]])
        for first in range(0, len(own), size):
            batch = slice(first, first + size)
            out = staging(device, (len(numbers[batch]), *group.shape), group.dtype)
            samples = run.archive.read(own.iloc[batch], out)
            yield detector, Frames(samples, valid[batch], ranges[batch]), numbers[batch]


def _detectors(
    run: Run, rows: pd.DataFrame, device: Device
) -> Iterator[tuple[Detector, Group, pd.DataFrame]]:
    config = run.config
    for number in rows["group"].unique().tolist():
        group, own = run.archive.groups[number], rows[rows["group"] == number]
        if config.scene.mount == "moving" or config.enhance.method == "none":
            yield _steady(run.files, run.record["pattern"], config, group, device), group, own
            continue
        for block, mean, enough in backgrounds(run, own):
            brief = {} if enough else {"scene.mount": "moving", "enhance.method": "profile"}
            yield _detector(load_config(config, brief), group, mean, device), group, block


@lru_cache(8)
def _steady(
    files: Files, pattern: str | None, config: Config, group: Group, device: Device
) -> Detector:
    """The detector for all of a group's frames. `pattern` is the digest of the run's, if any."""
    mean = None
    if pattern:
        found = patterns.from_bytes(files.read(PATTERN), files.path(PATTERN))
        mean = patterns.pattern_for(group, found).mean(group.bins)
    return _detector(config, group, mean, device)


def _detector(config: Config, group: Group, mean: Array | None, device: Device) -> Detector:
    from dask.system import CPU_COUNT

    correction = make_correction(mean, config, group.setting.scale, group.dtype)
    return Detector(
        group.geometry, config, device, correction, group.setting.scale, share=0.8 / CPU_COUNT
    )
