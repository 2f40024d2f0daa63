"""Times the labelling app's pages on a large run, and measures its memory.

    python benchmarks/labelling_speed.py [--segments 5000000] [--pages 20] [--think 1]

256 simulated frames are repeated until the run has that many segments. Every part has files of
its own, but the frames share their shards, so they are read from the system's cache. The server
is a process of its own; a page is labelled before the next is asked for.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa

import fls_gpu
from fls_gpu.schema import IDS_PER_FRAME
from fls_gpu.store import index
from fls_gpu.store.runs import PART_FRAMES


def build(path, segments, stored_extras):
    archive = fls_gpu.simulate(path, PART_FRAMES, seed=100, labels=False)
    (run,) = fls_gpu.run(path, overrides={"features.extra": stored_extras})
    table, cells, rows = run.read("segments", 0).to_pandas(), run.cells(0), archive.index()
    firsts = range(PART_FRAMES, -(-segments // len(table)) * PART_FRAMES, PART_FRAMES)
    for first in firsts:
        moved = table.assign(
            frame=table["frame"] + first, segment_id=table["segment_id"] + first * IDS_PER_FRAME
        )
        run.write_segments(first, moved, cells)
    if firsts:
        more = pd.concat(rows.assign(frame=rows["frame"] + first) for first in firsts)
        index.append(archive.files, PART_FRAMES, pa.Table.from_pandas(more, index.SCHEMA))
    frames = PART_FRAMES * (len(firsts) + 1)
    replace(archive, frames=frames).commit()
    run.updated(frames=frames)
    print(f"{len(table) * (len(firsts) + 1):,} segments in {frames:,} frames")


def measure(path, pages, think):
    started = time.perf_counter()
    command = [sys.executable, "-m", "fls_gpu.cli", "label", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http\S+", server.stdout.readline()).group()
            with httpx.Client(base_url=f"{url}api/", timeout=600, trust_env=False) as client:
                _measure(client, psutil.Process(server.pid), started, pages, think)
        finally:
            server.kill()


def _measure(client, process, started, pages, think):
    memory, turns = [], iter(range(10**6))

    def post(path, **body):
        before = time.perf_counter()
        answer = client.post(path, json=body).raise_for_status().json()
        memory.append(process.memory_info().rss)
        return answer, 1000 * (time.perf_counter() - before)

    def sitting(title, pause, mode):
        saves, waits = [], []
        page, _ = post("page", query={"mode": mode}, turn=next(turns))
        for _ in range(pages):
            time.sleep(pause)
            name = "small" if page["tiles"][0]["size"] < 1 else "large"
            saves.append(post("label", name=name, ids=[tile["id"] for tile in page["tiles"]])[1])
            page, wait = post("page", query={"mode": mode}, turn=next(turns))
            waits.append(wait * 100 / max(len(page["tiles"]), 1))
        print(
            f"{title}: 100 thumbnails in {np.median(waits):.0f} ms (worst {max(waits):.0f}), "
            f"saved in {np.median(saves):.0f} ms (worst {max(saves):.0f})"
        )
        return page

    page, _ = post("page")
    print(f"First page, {len(page['tiles'])} thumbnails: {time.perf_counter() - started:.2f} s")
    for name in ("small", "large"):
        post("class", name=name)
    sitting(f"While loading, {think:g} s a page", think, "clusters")
    while client.get("state").json()["unloaded"]:
        time.sleep(0.5)
    print(f"All loaded within {time.perf_counter() - started:.0f} s")
    sitting(f"Loaded, {think:g} s a page", think, "suggestions")
    page = sitting("Loaded, no pause", 0, "suggestions")
    _, wait = post("page", query={"mode": "similar", "like": page["tiles"][0]["id"]})
    print(f"More like this: {wait:.0f} ms")
    print(f"Most memory seen: {max(memory) / 1e9:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--segments", type=int, default=5_000_000)
    parser.add_argument("--pages", type=int, default=20)
    parser.add_argument("--think", type=float, default=1, help="seconds spent on each page")
    parser.add_argument("--extras", action="store_true", help="the run stores the extra features")
    parser.add_argument("--keep", metavar="ARCHIVE", help="build here, unless it exists")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(options.keep or Path(folder) / "large")
        if not path.exists():
            build(path, options.segments, options.extras)
        measure(path, options.pages, options.think)


if __name__ == "__main__":
    main()
