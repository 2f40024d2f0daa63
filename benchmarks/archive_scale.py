"""`fls run` on mission-sized archives: time, memory, workers and the scheduler's cost.

python -m benchmarks.archive_scale [size] [workers] [start] [scheduler] [opencv]

The archives repeat one shard of 64 harbour frames. Memory is the peak sum of resident sizes over
all processes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import fls_gpu
from benchmarks import baselines
from benchmarks.archives import harbour_frames, lengthen
from benchmarks.harness import FLS, fls
from fls_gpu.pipeline.scheduler import connect

SHARD = 64


def build(folder, frames, stored=None):
    """An archive of at least `frames` frames, of which only the first `stored` have shards."""
    path = folder / str(frames)
    if path.exists():
        return path
    if not (folder / "shard.npy").exists():
        np.save(folder / "shard.npy", np.resize(harbour_frames()[0], (SHARD, 896, 900)))
    fls_gpu.ingest(folder / "shard.npy", path, layout="polar", fov=130, max_range=50, fps=10)
    lengthen(path, frames, stored)
    return path


def run(path, *options):
    """The whole command's seconds and peak bytes, and the seconds that the run records."""
    for folder in ("runs", "patterns"):
        shutil.rmtree(path / folder, ignore_errors=True)
    seconds, peak = fls("run", path, *options)
    (record,) = path.glob("runs/*/run.json")
    return seconds, peak, json.loads(record.read_text())["seconds"]


def size(folder):
    run(build(folder, SHARD))  # compiles
    for frames in (11_800, 118_000):
        seconds, peak, _ = run(build(folder, frames))
        each = seconds / frames * 1e3
        print(f"{frames:,} frames: {seconds:.1f} s, {each:.3f} ms a frame, {peak / 1e6:.0f} MB")


def workers(folder):
    one, two = (run(build(folder, 118_000), "--workers", str(count)) for count in (1, 2))
    print(
        f"118,000 frames: 1 worker {one[0]:.1f} s, 2 workers {two[0]:.1f} s and "
        f"{two[1] / 1e6:.0f} MB: {one[0] / two[0]:.2f}x, and "
        f"{one[2] / two[2]:.2f}x without start-up and pattern"
    )


def start(folder):
    for path in (build(folder, 118_000), build(folder, 10_000_000, 20_000)):
        for options in ([], ["--set", "enhance.method=none"]):
            shutil.rmtree(path / "patterns", ignore_errors=True)
            began, text = time.perf_counter(), b""
            with subprocess.Popen([*FLS, "run", path, *options], stderr=subprocess.PIPE) as process:
                while not (bar := re.search(rb"(\w+): .*\| [1-9]\d*/", text)):
                    text += process.stderr.read1() or sys.exit(text.decode())
                process.kill()
            seconds = time.perf_counter() - began
            print(
                f"{int(path.name):,} frames: first {bar[1].decode()} progress after {seconds:.1f} s"
            )


def scheduler(folder):
    """The scheduler and the client share this process, so its CPU time is their cost."""
    (done,) = fls_gpu.run(build(folder, 11_800))
    part_seconds = done.record["seconds"] * os.cpu_count() / len(done.parts)
    with connect(workers=2) as dask:
        dask.each([(isinstance, done, int)] * 10, bool)
        began = time.process_time()
        dask.each([(isinstance, done, int)] * 3000, bool)
        cost = (time.process_time() - began) / 3000
    print(
        f"A task costs the scheduler and client {cost * 1e3:.2f} ms and a core {part_seconds:.2f} "
        f"s: one scheduler can feed {part_seconds / cost:.0f} cores"
    )


def opencv(folder):
    """The same job, pattern and classifier included, with zarr, OpenCV and a thread pool."""
    import cv2
    import pandas as pd
    import zarr
    from sklearn.ensemble import RandomForestClassifier

    cv2.setNumThreads(1)
    path, model = build(folder, 11_800), folder / "model"
    fls_gpu.simulate(folder / "training", 40, fps=0.2)
    ours = {}
    for features in ("paper", "all"):
        fls_gpu.train(folder / "training", model, features=features)
        run(build(folder, SHARD), "--model", model)  # compiles
        ours[features] = run(path, "--model", model)[0]
    frames = zarr.open_array(path / "frames.zarr/group0/intensity", mode="r")
    seen = np.array([row for frame in frames[:15] for row in baselines.opencv(frame)])
    forest = RandomForestClassifier(max_depth=5, random_state=0).fit(seen, seen[:, -1] > 100)
    starts, began = range(0, frames.shape[0], SHARD), time.perf_counter()

    def segments(first):
        shard = frames[first : first + SHARD]
        table = pd.DataFrame([row for frame in shard for row in baselines.opencv(frame, offsets)])
        return table.assign(guess=forest.predict(table.to_numpy())).rename(columns=str)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sums = pool.map(lambda n: frames[n : n + SHARD].sum(0, np.uint16), starts)
        mean = sum(own.astype(np.uint32) for own in sums) / frames.shape[0]
        offsets = np.rint(mean.mean() - mean).astype(np.int16)
        pd.concat(pool.map(segments, starts)).to_parquet(folder / "theirs.parquet")
        theirs, archive = time.perf_counter() - began, fls_gpu.open_archive(path)
        began = time.perf_counter()
        sum(
            pool.map(
                lambda n: len(archive.read(archive.index(n, n + 16))), range(0, archive.frames, 16)
            )
        )
    decoding = time.perf_counter() - began
    for features, seconds in ours.items():
        print(
            f"11,800 frames, features {features}: ours {seconds:.1f} s, zarr and OpenCV "
            f"{theirs:.1f} s: {theirs / seconds:.1f}x. Reading and decoding alone take "
            f"{decoding / seconds:.0%} of ours"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (size, workers, start, scheduler, opencv)}
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](Path(scratch))
