"""Read stacks of frames from NumPy, HDF5, NetCDF and Zarr."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.frame import Frame, Link, Skipped
from fls_gpu.geometry import Floats, Geometry
from fls_gpu.readers.images import still_frame
from fls_gpu.readers.intensity import Pixels, as_samples, brightness
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.outline import background
from fls_gpu.readers.part import Part, skip, stretches
from fls_gpu.readers.picture import check_size, clip_frame, orient, polar_geometry
from fls_gpu.readers.records import table_geometry
from fls_gpu.readers.stack import Stack, attributes, load_npy, open_stack
from fls_gpu.readers.survey import Fans, sample_positions, survey
from fls_gpu.readers.times import paced_time, start_time

MAX_STACK = 20_000_000  # frames; a month at 7 a second
_MAX_CHUNK = 1 << 31  # bytes
_METRES = {"mm": 1e-3, "cm": 1e-2, "km": 1e3, "ft": 0.3048}


@dataclass(frozen=True)
class _Plan:
    """What a look at the whole stack settled."""

    fans: Fans
    fractions: bool


def split(source: str, options: ReadOptions) -> list[Part]:
    with open_stack(source, options.variable) as stack:
        count, shape = _shape(stack)
        size = shape[0] * shape[1] * min(_dtype(stack).itemsize, 2)
        if len(stack.array.shape) == 2 and source.lower().endswith(".npy"):
            return [Part(source, 0, 1, size)]
        may_be_fan = options.layout != "polar" and "bearing" not in (
            *stack.axes,
            *stack.coordinates,
        )
        fractions, greys = _dtype(stack).kind == "f", []
        for position in sample_positions(count) if may_be_fan or fractions else []:
            with suppress(Exception):  # it is reported when its own turn comes
                values = _frames(stack, position, position + 1)[0]
                fractions = fractions and not (values > 1).any()
                greys.append(brightness(as_samples(values)))
                may_be_fan = may_be_fan and (len(greys) < 3 or any(map(_has_blank_corner, greys)))
            if not (may_be_fan or fractions):
                break
        plan = _Plan(survey(greys) if may_be_fan else (), fractions)
    return [Part(source, *stretch, locator=plan) for stretch in stretches([size] * count)]


def read(part: Part, options: ReadOptions) -> Iterator[Frame | Skipped]:
    if part.locator is None:
        yield still_frame(part.source, _single(part.source), _single, options)
        return
    plan: _Plan = part.locator
    with open_stack(part.source, options.variable) as stack:
        count, shape = _shape(stack)
        pictures = bool(plan.fans) or options.layout == "fan" or len(shape) == 3
        if not pictures:
            geometry, turns = _polar(stack, shape, options)
            whole = _dtype(stack) in (np.uint8, np.uint16) and _frame_axis(stack) == 0
            link = Link(stack.url, *turns) if stack.url and whole else None
        times = _times(stack, part, count, options)
        block = None
        with suppress(Exception):  # then frame by frame, to keep those that can be read
            block = _frames(stack, part.start, part.stop)
        scale, sonar = options.scale or "unknown", options.sonar or ""
        for row, (position, time) in enumerate(
            zip(range(part.start, part.stop), times, strict=True)
        ):
            try:
                values = _frames(stack, position, position + 1)[0] if block is None else block[row]
                values = as_samples(values, plan.fractions)
                if pictures:
                    yield clip_frame(values, plan.fans, position, time, options)
                else:
                    samples = orient(values, *turns)
                    yield Frame(samples, geometry, position, scale, time, sonar, link=link)
            except SettingsError:
                raise
            except Exception as error:
                yield skip(part.source, position, error)
        if isinstance(array := stack.array, np.memmap) and part.stop == count:
            spare = Path(part.source).stat().st_size - array.offset - array.nbytes
            if spare:
                yield skip(part.source, count, "the file is cut short")


def _has_blank_corner(grey: Pixels) -> bool:
    return background(grey) is not None


def _single(source: str) -> Pixels:
    array = load_npy(source)
    check_size(*array.shape)
    return as_samples(np.array(array))


def _dtype(stack: Stack) -> np.dtype[Any]:
    dtype: np.dtype[Any] = getattr(stack.array, "dtype", None) or stack.array.data.dtype
    return dtype


def _frame_axis(stack: Stack) -> int | None:
    if len(stack.array.shape) == 2:
        return None
    return stack.axes.index("time") if "time" in stack.axes else 0


def _shape(stack: Stack) -> tuple[int, tuple[int, ...]]:
    """The number of frames and the shape of one."""
    shape, axis = list(stack.array.shape), _frame_axis(stack)
    count = 1 if axis is None or not shape else shape.pop(axis)
    if len(shape) not in (2, 3) or (len(shape) == 3 and shape[2] not in (1, 3, 4)):
        raise SourceError(f"its shape is {stack.array.shape}, not [frame, bin, beam]")
    check_size(*shape[:2])
    chunk = math.prod(getattr(stack.array, "chunks", None) or ()) * _dtype(stack).itemsize
    if count > MAX_STACK or chunk > _MAX_CHUNK:
        raise SourceError(f"it claims over {MAX_STACK:,} frames or chunks of over 2 GiB")
    return count, tuple(shape)


def _frames(stack: Stack, start: int, stop: int) -> Pixels:
    axis = _frame_axis(stack)
    if axis is None:
        values = np.array(stack.array[:])[None]
    else:
        values = stack.array[(slice(None),) * axis + (slice(start, stop),)]
        values = np.moveaxis(np.array(values, copy=not values.flags.writeable or None), axis, 0)
    if values.dtype.kind == "i":  # NetCDF 3 has no unsigned types, and marks those that should be
        marks = attributes(stack.array)
        if str(marks.get("_Unsigned")).lower() == "true":
            return values.view(values.dtype.str.replace("i", "u"))
        if "_FillValue" in marks:
            return np.where(values == marks["_FillValue"], 0, values)
    return values


def _coordinate(stack: Stack, role: str, length: int) -> tuple[Floats, str] | None:
    array = stack.coordinates.get(role)
    if array is None or array.shape != (length,):
        return None
    return np.array(array[:], np.float64), str(attributes(array).get("units", "")).lower()


def _polar(
    stack: Stack, shape: tuple[int, ...], options: ReadOptions
) -> tuple[Geometry, tuple[bool, bool, bool]]:
    """The grid, and whether to transpose, flip bins and flip beams to reach it."""
    axes = [role for role in stack.axes if role != "time"]
    lengths = {role: array.shape[0] for role, array in stack.coordinates.items()}
    transpose = bool(options.transpose)
    if "bearing" in axes or "range" in axes:
        transpose = axes[0] == "bearing" or axes[-1] == "range"
    elif shape[0] != shape[1] and lengths.get("bearing") in shape:
        transpose = lengths["bearing"] == shape[0]
    bins, beams = shape[::-1] if transpose else shape
    flip_bins, flip_beams = bool(options.flip_bins), options.mirrored
    bearings, ranges = _coordinate(stack, "bearing", beams), _coordinate(stack, "range", bins)
    geometry = polar_geometry(bins, beams, replace(options, fov=1.0) if bearings else options)
    if ranges and bins > 1 and not ranges[1].startswith(("px", "pixel")):
        centres = ranges[0] * _METRES.get(ranges[1], 1)
        flip_bins, step = bool(centres[0] > centres[-1]), float(np.ptp(centres)) / (bins - 1)
        if not (step > 0 and np.ptp(np.sort(centres) - step * np.arange(bins)) < step / 2):
            raise SourceError("its ranges are not evenly spaced; resample it along range")
        start = max(float(centres.min()) - step / 2, 0.0)
        geometry = replace(geometry, range_start=start, range_step=step, unit="m")
    if bearings:
        centres, unit = bearings
        # No sonar's whole fan is within 3.2 degrees, so such values without a unit are radians.
        if unit.startswith("rad") or (not unit and np.ptp(centres) < 3.2):
            centres = np.degrees(centres)
        backwards = bool(centres[0] > centres[-1])
        table = (centres[::-1] if backwards else centres).tobytes()
        edges = table_geometry(bins, 0.0, 1.0, table, options.mirrored).bearing_edges
        geometry, flip_beams = replace(geometry, bearing_edges=edges), backwards != flip_beams
    return geometry, (transpose, flip_bins, flip_beams)


def _times(stack: Stack, part: Part, count: int, options: ReadOptions) -> list[int | None]:
    start, array = start_time(part.source), stack.coordinates.get("time")
    if array is None or array.shape != (count,):
        return [paced_time(start, position, options) for position in range(part.start, part.stop)]
    import xarray

    values, marks = np.array(array[part.start : part.stop]), attributes(array)
    marks = {key: marks[key] for key in ("units", "calendar") if key in marks}
    if values.dtype.kind != "M":
        if " since " not in marks.get("units", ""):  # since 1970, in the unit that makes it recent
            power = int(np.log10(max(np.nanmax(array[-1:], initial=1), 1)) - 8) // 3
            unit = ("seconds", "milliseconds", "microseconds", "nanoseconds")[min(max(power, 0), 3)]
            marks = {"units": f"{unit} since 1970-01-01"}
        values = values.astype(values.dtype.newbyteorder("="))
        values = xarray.decode_cf(xarray.Dataset({"t": ("n", values, marks)}))["t"].to_numpy()
    times: list[int | None] = values.astype("datetime64[ns]").tolist()
    return times
