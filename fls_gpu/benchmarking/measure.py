"""Times detection stage by stage and end to end, on each device that works."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fls_gpu.backend import Device, choose_device
from fls_gpu.config import Config, ConfigSource, load_config
from fls_gpu.detection.arrays import compute_pattern, detect
from fls_gpu.detection.correction import make_correction
from fls_gpu.detection.detector import Detector, Frames
from fls_gpu.detection.transfer import staging
from fls_gpu.diagnosis import doctor, hardware
from fls_gpu.errors import SettingsError
from fls_gpu.pipeline.run import run
from fls_gpu.pipeline.simulate import simulate
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.groups import Group

ROUNDS = 3
MAX_BYTES = 8 << 30


def bench(
    archive: Location | None = None,
    *,
    frames: int = 512,
    config: ConfigSource = "paper",
    device: str = "auto",
    chart: Location | None = None,
) -> dict[str, Any]:
    """Seconds for each frame, on simulated frames or the first of an archive's largest group.

    The CPU is always timed, and a GPU unless `device` is `cpu`. `fls run` is timed on the whole
    archive, and its results are removed.
    """
    settings = load_config(config)
    devices = {one.kind: one for one in (choose_device("cpu"), choose_device(device))}
    if frames < 1:
        raise SettingsError("--frames must be at least 1.")
    with tempfile.TemporaryDirectory() as folder:
        source = open_archive(archive) if archive else simulate(folder, frames, labels=False)
        group = max(source.groups, key=lambda own: own.frames)
        rows = _first_rows(source, group, min(frames, MAX_BYTES // group.frame_bytes))
        samples = staging(choose_device(device), (len(rows), *group.shape), group.dtype)
        reading = _best(lambda: source.read(rows, samples)) / len(rows)
        timed = {kind: _time_device(one, samples, group, settings) for kind, one in devices.items()}
        for kind, (result, _) in timed.items():
            result["run"] = _time_run(source, settings, kind)
    tables = [table for _, table in timed.values()]
    report = {
        "machine": doctor(),
        "source": source.name if archive else "simulated",
        "config": "custom" if isinstance(config, Config) else str(config),
        "shape": [len(rows), *group.shape],
        "dtype": group.setting.dtype,
        "segments_per_frame": len(tables[0]) / len(rows),
        "read": reading,
        "devices": {kind: result for kind, (result, _) in timed.items()},
        "agree": _agree(*tables) if len(tables) > 1 else None,
        "classifiers": _time_classifiers(tables[0])
        if "cuda" in devices and find_spec("cuml")
        else None,
    }
    if chart is not None:
        from fls_gpu.benchmarking.present import draw

        draw(report, Path(chart))
    return report


def _first_rows(archive: Archive, group: Group, count: int) -> pd.DataFrame:
    found = archive.index(0, 0)
    for rows in archive.index_parts():
        found = pd.concat([found, rows[rows["group"] == group.number]])[:count]
        if len(found) == count:
            break
    return found


def _best(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    """The shortest of some runs of work that ends on the host, and so is synchronised."""
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def _time_device(
    device: Device, samples: Any, group: Group, config: Config
) -> tuple[dict[str, Any], pd.DataFrame]:
    count, scale, xp = len(samples), group.setting.scale, device.xp
    pattern = compute_pattern(samples)

    def work(frames: Any, cells: bool = False) -> pd.DataFrame:
        return detect(
            frames,
            group.geometry,
            config,
            pattern=pattern,
            device=device.kind,
            scale=scale,
            cells=cells,
        )

    def upload(target: Any) -> None:
        target.set(samples)
        device.synchronise()

    cold = _best(lambda: work(samples[:2]), 1)
    result: dict[str, Any] = {"hardware": hardware(device)}
    result["compile"] = max(cold - _best(lambda: work(samples[:2])), 0)
    resident = xp.asarray(samples)
    result["detect"] = _best(lambda: work(resident)) / count
    if device.kind == "cuda":
        result["upload"] = _best(lambda: upload(resident)) / count
        result["detect_from_host"] = _best(lambda: work(samples)) / count
    timings: dict[str, float] = defaultdict(float)
    correction = make_correction(pattern, config, scale, group.dtype)
    Detector(group.geometry, config, device, correction, scale, timings=timings).detect(
        Frames(resident)
    )
    result["stages"] = {stage: seconds / count for stage, seconds in timings.items()}
    return result, work(resident, cells=True)


def _time_run(archive: Archive, config: Config, device: str) -> float:
    """`fls run` on all cores, from shards to Parquet, under a name that is then removed."""
    name = f"bench-{time.time_ns()}"
    try:
        (done,) = run(archive, config, name=name, device=device)
        return float(done.record["seconds"]) / archive.frames
    finally:
        archive.files.remove(f"runs/{name}")


def _agree(cpu: pd.DataFrame, gpu: pd.DataFrame) -> bool:
    """The same cells, and features within 1e-5."""
    numbers = cpu.select_dtypes("number").columns
    return (
        len(cpu) == len(gpu)
        and all(map(np.array_equal, cpu["spans"], gpu["spans"]))
        and bool(np.allclose(cpu[numbers], gpu[numbers], rtol=1e-5, atol=1e-9))
    )


def _time_classifiers(segments: pd.DataFrame) -> dict[str, Any]:
    """Seconds to fit each method on 5,000 of the segments, by size, and to classify 200,000."""
    from fls_gpu.classifiers import Examples, fit

    if len(segments) < 30:
        return {}
    rows = segments.assign(label=pd.qcut(segments["area"].rank(method="first"), 3, labels=False))
    examples, many = Examples(rows[:5000]), rows.sample(200_000, replace=True, random_state=0)

    def timed(method: str, device: str) -> dict[str, float]:
        model = fit(examples, method, device=device)
        return {
            "fit": _best(lambda: fit(examples, method, device=device), 1),
            "predict": _best(lambda: model.predict(many, device), 2),
        }

    return {m: {device: timed(m, device) for device in ("cpu", "cuda")} for m in ("knn", "forest")}
