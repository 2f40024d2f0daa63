"""The Zarr metadata and coordinates that let xarray open `frames.zarr`."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fls_gpu.store.archive import FORMAT_VERSION, Archive
from fls_gpu.store.groups import Group
from fls_gpu.store.shards import CODECS

BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
PER_FRAME = ["frame", "time", "source", "position", "bins", "range_start", "range_step"]
# What a row between two appends holds; it has no frame.
UNUSED = {"frame": -1, "source": "", "position": -1, "bins": 0}


def publish(archive: Archive) -> None:
    """Describe the committed frames to Zarr. Everything here follows from the index."""
    from zarr.storage import MemoryStore

    written: dict[str, Any] = {}
    index = pd.concat(archive.index_parts(["group", "row", *PER_FRAME]))
    for number, rows in index.groupby("group"):
        _describe(MemoryStore(written), archive.groups[int(str(number))], rows)
    files = {name: value.to_bytes() for name, value in written.items()}
    nodes = {
        name.removesuffix("/zarr.json"): json.loads(data)
        for name, data in files.items()
        if name.endswith("/zarr.json")
    }
    root = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": {"fls_format_version": FORMAT_VERSION},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": nodes},
    }
    files.pop("zarr.json")
    for name in sorted(files, key=lambda name: name.endswith("zarr.json")):
        archive.files.write(f"frames.zarr/{name}", files[name])
    archive.files.write_json("frames.zarr/zarr.json", root)


def _describe(store: Any, group: Group, rows: pd.DataFrame) -> None:
    import zarr

    setting, geometry = group.setting, group.geometry
    coordinates = " ".join([*PER_FRAME[1:], "range", "bearing"])
    attributes: dict[str, Any] = {"scale": setting.scale, "sonar": setting.sonar}
    attributes |= {"gain": setting.gain, "coordinates": coordinates}
    if group.link:
        attributes["link"] = asdict(group.link)
    node = zarr.open_group(store, path=group.name, attributes=attributes)

    def add(name: str, dimension: str, values: NDArray[Any], **attributes: Any) -> None:
        node.create_array(
            name,
            shape=values.shape,
            dtype=str if values.dtype == object else values.dtype,
            chunks=(min(len(values), 1 << 20),),
            dimension_names=[dimension],
            attributes=attributes,
            config={"write_empty_chunks": True},
        )[:] = values

    add("range", "bin", geometry.ranges, units=geometry.unit)
    add("bearing", "beam", geometry.bearings, units="degree")
    rows = rows.set_index("row").reindex(range(group.rows)).fillna(UNUSED)
    for name in PER_FRAME:
        values = rows[name].to_numpy()
        if name == "time":  # xarray reads the lowest integer as "no time"
            units = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
            add(name, "frame", values.view(np.int64), **units)
        else:
            whole = isinstance(UNUSED.get(name), int)
            add(name, "frame", values.astype(np.int64) if whole else values)
    if not group.link:
        sharding: dict[str, Any] = {
            "chunk_shape": [1, *group.shape],
            "codecs": [BYTES, CODECS[setting.dtype]],
            "index_codecs": [BYTES],
        }
        node.create_array(
            "intensity",
            shape=(group.rows, *group.shape),
            dtype=group.dtype,
            chunks=(group.shard_frames, *group.shape),
            serializer={"name": "sharding_indexed", "configuration": sharding},
            compressors=None,
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=["frame", "bin", "beam"],
        )
