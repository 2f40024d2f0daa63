"""Times `fls track` and `fls report` on a large archive, and measures their peak memory.

    python -m benchmarks.tracking_speed [--frames 118000] [--segments 5000000]

256 simulated frames are repeated, each time a minute later, with their strongest segments, classes
and navigation. Each command is a new process.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fls_gpu
from benchmarks.archives import PERIOD, lengthen, repeat_part
from benchmarks.harness import fls
from fls_gpu.simulation import Mission, navigation
from fls_gpu.store.runs import PART_FRAMES


def build(path, frames, segments):
    fls_gpu.simulate(path, PART_FRAMES, seed=100)
    (run,) = fls_gpu.run(path, name="large")
    fls_gpu.track(path)  # compiles the linker
    table, repeats = run.read("segments", 0).to_pandas(), -(-frames // PART_FRAMES)
    kept = np.sort(table["score"].nlargest(-(-segments // repeats)).index)
    labels = fls_gpu.read_segments(path, columns=["label"])["label"][kept]
    classes = pd.DataFrame({"class": labels.fillna("background"), "confidence": 0.9})
    run = repeat_part(run, lengthen(path, frames), table.iloc[kept], run.cells(0).take(kept))
    for part in run.parts:
        run.write("classes/truth", part, classes)
    run.updated(classes={"key": "truth", "method": "truth", "names": sorted({*classes["class"]})})
    log = navigation(Mission(PART_FRAMES, seed=100))
    pd.concat(
        log.assign(time=log["time"] + n * PERIOD, latitude=log["latitude"] + n / 1000)
        for n in range(repeats)
    ).to_parquet(path / "log.parquet")
    fls_gpu.nav(path, path / "log.parquet")
    print(f"{len(kept) * repeats:,} segments in {run.frames:,} frames", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=118_000)
    parser.add_argument("--segments", type=int, default=5_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder) / "archive", Path(folder) / "report.html"
        build(path, options.frames, options.segments)
        for arguments in (["track", path], ["report", path, "-o", page]):
            seconds, peak = fls(*arguments)
            print(f"fls {arguments[0]}: {seconds:.1f} s, {peak / 1e9:.2f} GB")
        print(f"The report has {page.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
