"""The stages as functions of arrays, for callers who have no archive."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any, get_args

import numpy as np
import pandas as pd

from fls_gpu.backend import choose_device, to_host
from fls_gpu.config import Config, ConfigSource, load_config
from fls_gpu.detection import stages
from fls_gpu.detection.correction import make_correction
from fls_gpu.detection.detector import Detector, Frames
from fls_gpu.detection.segments import Segments
from fls_gpu.detection.stages import Batch
from fls_gpu.detection.transfer import own_stream
from fls_gpu.detection.workspace import Workspace
from fls_gpu.errors import SettingsError
from fls_gpu.geometry import Geometry
from fls_gpu.kernels.jit import Array
from fls_gpu.schema import Scale

UPLOAD_STREAMS = 3
UPLOAD_BYTES = 512 << 20


def compute_pattern(frames: Any) -> Array:
    """The mean of each cell over `frames[frame, bin, beam]`, from exact sums, as NumPy.

    The sums are taken where the frames are: by NumPy, CuPy or Dask.
    """
    frames = _checked(frames)
    if not len(frames):
        raise SettingsError("A pattern needs at least one frame.")
    narrow = len(frames) * np.iinfo(frames.dtype).max < 2**32
    total = frames.sum(axis=0, dtype=np.uint32 if narrow else np.uint64)
    return np.asarray(to_host(total.compute() if _is_dask(total) else total) / len(frames))


def detect(
    frames: Any,
    geometry: Geometry,
    config: ConfigSource = "default",
    *,
    pattern: Any = None,
    device: str = "auto",
    scale: Scale = "unknown",
    cells: bool = False,
) -> pd.DataFrame:
    """A row for each segment of `frames[frame, bin, beam]`: NumPy, CuPy or Dask, 8 or 16 bits.

    Without `pattern` the insonification is not corrected. With `cells`, the column `spans` has
    each segment's cells as rows of (bin, first beam, one past the last beam).
    """
    frames = _checked(frames)
    detector = _detector(frames, geometry, config, pattern, device, scale)
    if _is_dask(frames) and len(frames):
        from dask.base import compute
        from dask.delayed import delayed

        frames = frames.rechunk({1: -1, 2: -1})
        starts = np.cumsum([0, *frames.chunks[0]])
        blocks = zip(frames.to_delayed().ravel(), starts, strict=False)
        task = delayed(_detect_from, pure=False)
        found = Segments.join(list(compute(*(task(detector, *block) for block in blocks))))
    elif detector.device.kind == "cuda" and isinstance(frames, np.ndarray) and len(frames):
        found = _detect_while_uploading(detector, frames)
    else:
        found = _detect_from(detector, frames, 0)
    count = len(found.cells)
    table = found.table(unit=_repeated(geometry.unit, 1 << count.bit_length())[:count])
    return table.assign(spans=pd.Series(list(found.cells), dtype=object)) if cells else table


def enhance(
    frames: Any,
    pattern: Any,
    config: ConfigSource = "default",
    *,
    device: str = "auto",
    scale: Scale = "unknown",
) -> Array:
    """The frames with their insonification evened out, as NumPy."""
    frames = _checked(frames)
    detector = _detector(frames, None, config, pattern, device, scale)
    return detector.enhance(Frames(frames))


def find_peaks(
    frames: Any, config: ConfigSource = "default", *, device: str = "auto"
) -> pd.DataFrame:
    """A row for each peak of enhanced frames: `frame`, `beam`, the bins `start`, `stop` (one past
    the last) and `seed`, and `level`.
    """
    frames = _checked(frames)
    detector = _detector(frames, None, config, None, device, "unknown")
    settings = detector.config.segment

    def step(work: Workspace, batch: Batch) -> Array:
        image = stages.detection_image(work, batch, batch.frames, settings)
        peaks, counts = stages.find_peaks(work, batch, image, settings)
        frame, beam, k = work.xp.nonzero(counts[:, :, None] > work.xp.arange(int(counts.max())))
        return np.column_stack([to_host(a) for a in (frame, beam, peaks[frame, k, beam])])

    def rows() -> Iterator[Array]:
        yield np.empty((0, 6), np.int64)
        for first, found in detector.batches(Frames(frames), step):
            yield found + np.array([first, 0, 0, 0, 0, 0])

    columns = ["frame", "beam", "start", "stop", "seed", "level"]
    return pd.DataFrame(np.concatenate(list(rows())), columns=columns)


@lru_cache(8)
def _repeated(text: str, count: int) -> Any:
    """Slicing a column of text is far quicker than making one."""
    return pd.array([text], "str").repeat(count)


def _is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")


def _checked(frames: Any) -> Any:
    if hasattr(frames, "dims"):  # xarray
        frames = frames.data
    if not (_is_dask(frames) or hasattr(frames, "__cuda_array_interface__")):
        frames = np.asarray(frames)
    if frames.dtype.kind != "u" or frames.dtype.itemsize > 2 or frames.ndim not in (2, 3):
        raise SettingsError(
            f"Frames must be uint8 or uint16, as [frame, bin, beam]; these are {frames.dtype} "
            f"with the shape {frames.shape}. Scale and convert them first."
        )
    frames = frames.astype(frames.dtype.newbyteorder("="), copy=False)
    return frames[None] if frames.ndim == 2 else frames


def _detector(
    frames: Any,
    geometry: Geometry | None,
    config: ConfigSource,
    pattern: Any,
    device: str,
    scale: Scale,
) -> Detector:
    geometry = geometry or Geometry.uniform(frames.shape[1], frames.shape[2], 90)
    shapes = {"geometry": (geometry.bins, geometry.beams)}
    if pattern is not None:
        pattern = np.asarray(to_host(pattern))
        shapes["pattern"] = pattern.shape
    for name, shape in shapes.items():
        if shape != frames.shape[1:]:
            raise SettingsError(
                f"The frames have (bins, beams) = {frames.shape[1:]}, but the {name} has {shape}."
            )
    if scale not in get_args(Scale):
        raise SettingsError(f"Unknown scale {scale!r}. Use one of {', '.join(get_args(Scale))}.")
    settings = config if isinstance(config, Config) else load_config(config)
    correction = make_correction(pattern, settings, scale, frames.dtype)
    return Detector(geometry, settings, choose_device(device), correction, scale)


def _detect_from(detector: Detector, frames: Any, first: int) -> Segments:
    with own_stream(detector.device):
        batch = Frames(frames)
        found = detector.detect(batch)
        if detector.config.features.extra:
            found = detector.describe(batch, found)
    return found.numbered(first + np.arange(len(frames)))


def _detect_while_uploading(detector: Detector, frames: Array) -> Segments:
    """Each thread has a stream, so one's upload overlaps the others' kernels."""
    detector = replace(detector, share=detector.share / UPLOAD_STREAMS)
    size = max(1, UPLOAD_BYTES // frames[0].nbytes)
    starts, gpu = range(0, len(frames), size), detector.device.xp.cuda.Device().id

    def task(first: int) -> Segments:
        with detector.device.xp.cuda.Device(gpu):
            return _detect_from(detector, frames[first : first + size], first)

    with ThreadPoolExecutor(UPLOAD_STREAMS) as pool:
        return Segments.join(list(pool.map(task, starts)))
