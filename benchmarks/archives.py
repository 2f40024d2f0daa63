"""Archives of a mission's size, made in moments by repeating a short one.

The repeats are hard links, so frames are read from the system's cache and not from the disk.
"""

import os
import tempfile
from dataclasses import replace

import numpy as np
import pyarrow as pa

import fls_gpu
from benchmarks.harness import data
from fls_gpu.pipeline.append import finish
from fls_gpu.schema import IDS_PER_FRAME
from fls_gpu.simulation import Mission, render_frame
from fls_gpu.store import index
from fls_gpu.store.shards import shard_name
from fls_gpu.store.sums import sums_name

PERIOD = np.timedelta64(60, "s")  # between the starts of two repeats


def harbour_frames():
    """15 frames of 896 x 900, and their geometry: Aracati's if the test data is there."""
    if "FLS_TEST_DATA" not in os.environ:
        print("Simulated frames, since FLS_TEST_DATA is not set.")
        mission = Mission(300, seed=100)
        frames = [render_frame(mission, n)[0].samples for n in range(0, 300, 20)]
        return np.stack(frames), mission.geometry
    with tempfile.TemporaryDirectory() as folder:
        grid = {"layout": "fan", "fov": 130, "max_range": 50, "bins": 896, "beams": 900}
        fls_gpu.ingest(data("aracati2017"), folder, **grid)
        archive = fls_gpu.open_archive(folder)
        return archive.read(archive.index()), archive.groups[0].geometry


def lengthen(path, frames, stored=None):
    """Repeat an archive of whole shards to at least `frames`, of which `stored` get shards."""
    archive = fls_gpu.open_archive(path)
    (group,), rows = archive.groups, archive.index()
    total, own = frames + -frames % len(rows), len(rows) // group.shard_frames
    for shard in range(own, -(-(stored or total) // group.shard_frames)):
        for name in (shard_name, sums_name):
            os.link(path / name(group, shard % own), path / name(group, shard))
    for first in range(0, total, index.PART_FRAMES):
        numbers = np.arange(first, min(first + index.PART_FRAMES, total))
        repeats, places = divmod(numbers, len(rows))
        part = rows.iloc[places].assign(frame=numbers, row=numbers, position=numbers)
        part["time"] += repeats * PERIOD
        index.append(archive.files, first, pa.Table.from_pandas(part, index.SCHEMA, False))
    groups = (replace(group, frames=total, rows=total),)
    return finish(replace(archive, frames=total, groups=groups, unfinished=None if stored else []))


def repeat_part(run, archive, table, cells):
    """The run over a lengthened archive, with these rows of its first part in every part."""
    run = replace(run, archive=archive).updated(frames=archive.frames)
    for part in run.parts:
        ids = table["segment_id"] + part * IDS_PER_FRAME
        run.write_segments(part, table.assign(frame=table["frame"] + part, segment_id=ids), cells)
    return run
