"""Times the labelling app's pages on a large run, and measures its memory.

    python -m benchmarks.labelling_speed [--segments 5000000] [--pages 20] [--think 1]

256 simulated frames are repeated until the run has that many segments. The server
is a process of its own; a page is labelled before the next is asked for.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil

import fls_gpu
from benchmarks.archives import lengthen, repeat_part
from benchmarks.harness import FLS
from fls_gpu.store.runs import PART_FRAMES


def build(path, segments, stored_extras):
    fls_gpu.simulate(path, PART_FRAMES, seed=100, labels=False)
    (run,) = fls_gpu.run(path, overrides={"features.extra": stored_extras})
    table = run.read("segments", 0).to_pandas()
    archive = lengthen(path, -(-segments // len(table)) * PART_FRAMES)
    run = repeat_part(run, archive, table, run.cells(0))
    print(f"{len(table) * len(run.parts):,} segments in {run.frames:,} frames")


def measure(path, pages, think):
    started = time.perf_counter()
    command = [*FLS, "label", path, "--port", "0"]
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
