"""Times `fls track` and `fls report` on a large archive, and measures their peak memory.

    python benchmarks/tracking_speed.py [--frames 118000] [--segments 5000000]

256 simulated frames are repeated, each time a minute later, with their strongest segments, classes
and navigation. Every part has files of its own, but the frames share their shards, so they are
read from the system's cache. Each command is a new process. Unix only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import fls_gpu
from fls_gpu.schema import IDS_PER_FRAME
from fls_gpu.simulation import Mission, navigation
from fls_gpu.store import index
from fls_gpu.store.runs import PART_FRAMES

MINUTE = pd.Timedelta(minutes=1)


def build(path, frames, segments):
    archive = fls_gpu.simulate(path, PART_FRAMES, seed=100)
    (run,) = fls_gpu.run(path)
    fls_gpu.track(path)  # compiles the linker
    repeats = -(-frames // PART_FRAMES)
    table, rows = run.read("segments", 0).to_pandas(), archive.index()
    kept = np.sort(table["score"].nlargest(-(-segments // repeats)).index)
    labels = fls_gpu.read_segments(path, columns=["label"])["label"][kept]
    classes = pd.DataFrame({"class": labels.fillna("background"), "confidence": 0.9})
    table, cells = table.iloc[kept], run.cells(0).take(kept)
    log, logs, more = navigation(Mission(PART_FRAMES, seed=100)), [], []
    for n in range(repeats):
        first = n * PART_FRAMES
        numbers = table["segment_id"] + first * IDS_PER_FRAME
        run.write_segments(
            first, table.assign(frame=table.frame + first, segment_id=numbers), cells
        )
        run.write("classes/truth", first, classes)
        more.append(rows.assign(frame=rows["frame"] + first, time=rows["time"] + n * MINUTE))
        logs.append(log.assign(time=log["time"] + n * MINUTE, latitude=log["latitude"] + n / 1000))
    index.append(archive.files, 0, pa.Table.from_pandas(pd.concat(more), index.SCHEMA))
    replace(archive, frames=repeats * PART_FRAMES).commit()
    known = {"key": "truth", "method": "truth", "names": sorted(set(classes["class"]))}
    run.updated(frames=repeats * PART_FRAMES, classes=known)
    pd.concat(logs).to_parquet(path / "log.parquet")
    fls_gpu.nav(path, path / "log.parquet")
    print(f"{len(table) * repeats:,} segments in {repeats * PART_FRAMES:,} frames", flush=True)


def measure(*arguments):
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "fls_gpu.cli", "-q", *arguments])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"fls {arguments[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"fls {arguments[0]}: {time.perf_counter() - started:.1f} s, {peak / 1e9:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=118_000)
    parser.add_argument("--segments", type=int, default=5_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder) / "archive", Path(folder) / "report.html"
        # A child's peak memory starts from its parent's, so the parent builds nothing itself.
        sizes = options.frames, options.segments
        builder = get_context("spawn").Process(target=build, args=(path, *sizes))
        builder.start()
        builder.join()
        if builder.exitcode:
            sys.exit("The archive could not be built.")
        measure("track", path)
        measure("report", path, "-o", page)
        print(f"The report has {page.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
