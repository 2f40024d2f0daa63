"""Open the stack of frames in a NumPy, HDF5, NetCDF or Zarr source, with its coordinates."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fls_gpu.errors import SettingsError, SourceError

_ROLES = {
    "time": ("time", "times", "ping_time", "timestamp", "timestamps", "frame", "ping"),
    "range": ("range", "ranges", "bin", "bins", "range_bin", "sample", "range_sample"),
    "bearing": ("bearing", "bearings", "azimuth", "azimuths", "angle", "angles", "beam", "beams"),
}
_COUNTERS = ("frame", "ping", "bin", "bins", "range_bin", "sample", "range_sample", "beam", "beams")


@dataclass(frozen=True)
class Stack:
    """An array that is read by slicing."""

    array: Any
    axes: tuple[str, ...] = ()  # "time", "range", "bearing" or "", where axes are named
    coordinates: Mapping[str, Any] = field(default_factory=dict)  # arrays, by the same roles
    url: str | None = None  # of a Zarr array


def attributes(array: Any) -> dict[str, Any]:
    """An array's attributes, with text as str."""
    found = getattr(array, "attrs", None) or getattr(array, "_attributes", {})
    return {k: v.decode() if isinstance(v, bytes) else v for k in found for v in [found[k]]}


def load_npy(source: str) -> Any:
    """A NumPy file, mapped. One that was cut short has the frames that are left."""
    with Path(source).open("rb") as file:
        first = np.lib.format.read_magic(file) == (1, 0)
        header = (
            np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        )
        (shape, fortran, dtype), offset = header(file), file.tell()
    if dtype.kind not in "buif":
        raise SourceError(f"its values are of type {dtype}; save them as uint8 or uint16")
    if len(shape) > 2 and not fortran and (size := int(np.prod(shape[1:])) * dtype.itemsize) > 0:
        shape = (min(shape[0], (Path(source).stat().st_size - offset) // size), *shape[1:])
    if 0 in shape:
        raise SourceError("it holds no whole frame")
    return np.memmap(source, dtype, "r", offset, shape, "F" if fortran else "C")


@contextmanager
def open_stack(source: str, variable: str | None) -> Iterator[Stack]:
    """The source's only array of frames, or the one that `variable` names."""
    if "://" in source or Path(source).is_dir():
        import zarr

        root = zarr.open(source, mode="r")
        if isinstance(root, zarr.Array):
            yield Stack(root, _axes(root), url=source)
            return
        members = dict(root.members(max_depth=None))
        arrays = {name: node for name, node in members.items() if isinstance(node, zarr.Array)}
        yield _pick(arrays, variable, source)
    elif source.lower().endswith(".npy"):
        yield Stack(load_npy(source))
    else:
        with Path(source).open("rb") as file:
            classic = file.read(3) == b"CDF"
        if classic:
            from scipy.io import netcdf_file

            # The arrays keep the mapping alive, so it is left to them to close it.
            netcdf = netcdf_file(source, mmap=True)
            netcdf._mm_buf = None
            yield _pick(dict(netcdf.variables), variable)
            return
        import h5py

        with h5py.File(source, "r", locking=False) as hdf:
            names: list[str] = []
            hdf.visit(names.append)
            yield _pick({n: hdf[n] for n in names if isinstance(hdf[n], h5py.Dataset)}, variable)


def _axes(array: Any) -> tuple[str, ...]:
    names = getattr(getattr(array, "metadata", None), "dimension_names", None)
    names = names or getattr(array, "dimensions", None)
    if not names and hasattr(array, "dims"):  # HDF5, whose scales are NetCDF's dimensions
        with suppress(Exception):
            names = [
                axis[0].name.rpartition("/")[2] if len(axis) else axis.label for axis in array.dims
            ]
    names = names or getattr(array, "attrs", {}).get("_ARRAY_DIMENSIONS", ())
    role = {name: role for role, known in _ROLES.items() for name in known}
    return tuple(role.get(str(name).lower(), "") for name in names)


def _pick(arrays: dict[str, Any], variable: str | None, url: str | None = None) -> Stack:
    rank = {name: len(array.shape or ()) for name, array in sorted(arrays.items())}
    found = [n for n in rank if rank[n] in (3, 4)] or [n for n in rank if rank[n] == 2]
    if not found:
        raise SourceError("it holds no array of frames")
    name = variable.strip("/") if variable else found[0]
    if rank.get(name) not in (2, 3, 4) or (len(found) > 1 and not variable):
        problem = (
            f"no frames are named {variable!r}" if variable else "several arrays may be frames"
        )
        raise SettingsError(f"{problem}. Choose with --variable: {', '.join(found)}.")
    group = name[: name.rfind("/") + 1]
    beside = {n.lower(): arrays[n] for n in rank if rank[n] == 1}
    coordinates = {
        role: beside[group.lower() + known]
        for role, names in _ROLES.items()
        for known in reversed(names)
        if group.lower() + known in beside
        and (known not in _COUNTERS or "units" in attributes(beside[group.lower() + known]))
        # NetCDF keeps an empty placeholder for a dimension that has no coordinate.
        and "not a netCDF variable"
        not in str(attributes(beside[group.lower() + known]).get("NAME"))
    }
    return Stack(arrays[name], _axes(arrays[name]), coordinates, url and f"{url}/{name}")
