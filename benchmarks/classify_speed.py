"""Times `fls classify` on millions of stored segments, and measures its peak memory.

python -m benchmarks.classify_speed [--segments 5000000] [--method auto] [--features paper|all]

The rows are a simulated mission's, repeated with noise, with every feature stored. The model is
trained on that mission. A tenth as many segments go first, to show that memory does not grow.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import fls_gpu
from benchmarks.harness import fls
from fls_gpu import schema
from fls_gpu.spans import SpanLists

PER_FRAME = 42  # 5 million segments in 118,000 frames


def prepare(folder: Path, frames: int, method: str, features: str) -> str:
    fls_gpu.simulate(folder / "mission", frames, seed=100)
    fls_gpu.run(folder / "mission", "default", {"features.extra": True}, name="seed")
    return repr(fls_gpu.train(folder / "mission", folder / "model", method, features=features))


def store(folder: Path, segments: int) -> None:
    """Write a finished run named after its size. It has no frames behind it, and needs none."""
    seed = fls_gpu.open_run(folder / "mission", "seed")
    rows, random = seed.read("segments", 0).to_pandas(), np.random.default_rng(0)
    measured = [name for name in schema.TRAINABLE if rows[name].dtype == float]
    run = replace(seed, name=str(segments)).updated(frames=-(-segments // PER_FRAME))
    for part in run.parts:
        places = np.arange(part * PER_FRAME, min(run.stop(part) * PER_FRAME, segments))
        frame, rank = np.divmod(places, PER_FRAME)
        table = rows.sample(len(places), replace=True, random_state=random, ignore_index=True)
        table[measured] *= random.normal(1, 0.02, (len(table), len(measured)))
        table = table.assign(frame=frame, segment_id=frame * schema.IDS_PER_FRAME + rank)
        cells = SpanLists.between(np.empty((0, 3), np.int16), np.zeros(len(table) + 1, np.int64))
        run.write_segments(part, table, cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segments", type=int, default=5_000_000)
    parser.add_argument("--frames", type=int, default=100, help="simulated, to train on")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--features", default="all")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(prepare(folder, given.frames, given.method, given.features), flush=True)
        for segments in (given.segments // 10, given.segments):
            store(folder, segments)
            options = "--model", folder / "model", "--run", segments, "--device", given.device
            seconds, peak = fls("classify", folder / "mission", *options)
            classes = fls_gpu.read_segments(folder / "mission", str(segments), ["class"])
            assert classes["class"].count() == segments
            print(f"{segments:>10,} segments: {seconds:5.1f} s, peak memory {peak / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
