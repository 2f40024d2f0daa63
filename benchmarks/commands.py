"""Every command and public function, each beside its floor.

python -m benchmarks.commands [--frames 6 4096] [--shapes wide narrow] [--bits 8 16]
    [--only NAME ...]

The frames are simulated with a seed that nothing was tuned on. A floor only moves the bytes that
the work must: it decodes frames, compresses and writes them, or reads and writes a run's tables.
Functions are timed warm. Commands are timed as new processes, so they include the imports.
"""

import argparse
import io
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from PIL import Image

import fls_gpu
from benchmarks.archives import PERIOD, lengthen
from benchmarks.harness import fls
from fls_gpu.simulation import Mission, navigation
from fls_gpu.store.files import Files
from fls_gpu.store.shards import codec
from fls_gpu.store.sums import read_sums

SHAPES = {"wide": {"bins": 896, "beams": 900}, "narrow": {"bins": 2000, "beams": 48, "fov": 30}}
SEED, SHARD = 4242, 64
IN_MEMORY = 256  # the most frames that are ingested, or given as an array


class Trial:
    """An archive with labels, a model, a classified run and tracks."""

    def __init__(self, folder, frames, **settings):
        self.folder, self.path, self.model = folder, folder / "archive", folder / "model"
        self.settings = {"seed": SEED, **settings}
        fls_gpu.simulate(folder / "training", 24, fps=0.2, **self.settings | {"seed": SEED + 1})
        fls_gpu.train(folder / "training", self.model)
        self.archive = fls_gpu.simulate(self.path, min(frames, SHARD), **self.settings)
        if frames > SHARD:
            self.archive = lengthen(self.path, frames)
        (self.run,) = fls_gpu.run(self.path, model=self.model, name="kept")
        self.samples = self.archive.read(self.archive.index(0, IN_MEMORY))
        self.mean = fls_gpu.compute_pattern(self.samples)
        np.save(folder / "frames.npy", self.samples)
        log, repeats = navigation(Mission(SHARD, **self.settings)), -(-frames // SHARD)
        logs = (log.assign(time=log["time"] + n * PERIOD) for n in range(repeats))
        pd.concat(logs).to_csv(folder / "log.csv", index=False)
        fls_gpu.nav(self.path, folder / "log.csv")
        fls_gpu.track(self.path)
        fls_gpu.export(self.path, folder / "labels.json", table="labels")

    def reset(self, name):
        """Remove what the last timing of this name left, so that it is done anew."""
        made = {
            "run": ["archive/runs/new", "archive/patterns"],
            "pattern": ["archive/patterns"],
            "classify": ["archive/runs/kept/classes"],
        }
        for leftover in ["new", *made.get(name.split()[0], [])]:
            shutil.rmtree(self.folder / leftover, ignore_errors=True)
        if name == "track":
            run = fls_gpu.open_run(self.path, "kept")
            run.updated(tracks=run.record["tracks"] | {"key": "none"})
        if name == "import-labels":
            self.archive.labels.undo()

    def on_all_cores(self, work, items):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(work, items))

    def decode(self, frames=None):
        def some(first):
            self.archive.read(self.archive.index(first, min(first + 16, stop)))

        stop = min(frames or self.archive.frames, self.archive.frames)
        self.on_all_cores(some, range(0, stop, 16))

    def store(self, frames):
        def shard(first):
            encoded = map(codec(self.samples.dtype.name).encode, own[first : first + SHARD])
            Files.at(self.folder / "new").write(str(first), *encoded)

        own = self.samples[:frames]
        self.on_all_cores(shard, range(0, len(own), SHARD))

    def sums(self):
        group = self.archive.groups[0]
        shards = range(-(-group.rows // group.shard_frames))
        self.on_all_cores(lambda shard: read_sums(self.archive.files, group, shard), shards)

    def tables(self, *folders, write=False):
        for part, folder in product(self.run.parts, folders):
            table = self.run.read(folder, part)
            if write:
                pq.write_table(table, io.BytesIO())

    def picture(self):
        Image.fromarray(self.archive.frame(0).samples).save(io.BytesIO(), "PNG")


def cases(t):
    """By name: the command's arguments if there is one, the function, and the floor."""
    a, f, new, model = t.path, t.folder, t.folder / "new", t.model
    grid, few = t.archive.groups[0].geometry, min(t.archive.frames, SHARD)
    polar, simulated = {"layout": "polar", "fov": 30}, {"frames": few, **t.settings}

    def flags(options):
        return [f"--{name}={value}" for name, value in options.items()]

    def exporting(name, *floor, **options):
        return (
            ["export", a, "-o", f / name, "--run", "kept", *flags(options)],
            lambda: fls_gpu.export(a, f / name, run="kept", **options),
            lambda: t.tables(*floor, write=True),
        )

    return {
        "ingest": (
            ["ingest", f / "frames.npy", "-o", new, *flags(polar)],
            lambda: fls_gpu.ingest(f / "frames.npy", new, **polar),
            lambda: t.store(IN_MEMORY),
        ),
        "simulate": (
            ["simulate", new, *flags(simulated)],
            lambda: fls_gpu.simulate(new, **simulated),
            lambda: t.store(few),
        ),
        "info": (["info", a], lambda: fls_gpu.info(a), lambda: list(t.archive.index_parts())),
        "verify": (["verify", a], lambda: fls_gpu.verify(a), t.decode),
        "pattern": (["pattern", a], lambda: fls_gpu.pattern(a), t.sums),
        "classify": (
            ["classify", a, "--model", model, "--run", "kept"],
            lambda: fls_gpu.classify(a, model, run="kept"),
            t.decode,  # the model needs the extra features, which the run did not store
        ),
        "train": (["train", a, "-o", f / "m"], lambda: fls_gpu.train(a), lambda: t.decode(few)),
        "evaluate": (
            ["evaluate", a, "--model", model],
            lambda: fls_gpu.evaluate(a, model=model),
            lambda: t.decode(few),
        ),
        "nav": (
            ["nav", a, f / "log.csv"],
            lambda: fls_gpu.nav(a, f / "log.csv"),
            lambda: pd.read_csv(f / "log.csv"),
        ),
        "track": (["track", a], lambda: fls_gpu.track(a), lambda: t.tables("segments")),
        "export csv": exporting("s.csv", "segments"),
        "export parquet": exporting("s.parquet", "segments"),
        "export coco": exporting("s.json", "segments", "cells"),
        "export mot": exporting("s.txt", "segments"),
        "export geojson": exporting("s.geojson", "segments", table="tracks"),
        "show": (
            ["show", a, "-o", f / "s.png"],
            lambda: fls_gpu.show(a, 0, f / "s.png"),
            t.picture,
        ),
        "show clip": (
            ["show", a, "-o", f / "s.mp4", "--frames", ":32"],
            lambda: fls_gpu.show(a, 0, f / "s.mp4", frames=":32"),
            lambda: t.decode(32),
        ),
        "report": (
            ["report", a, "-o", f / "r.html"],
            lambda: fls_gpu.report(a, f / "r.html"),
            lambda: (t.tables("segments"), t.decode(500)),
        ),
        "read_segments": (None, lambda: fls_gpu.read_segments(a), lambda: t.tables("segments")),
        "import-labels": (
            ["import-labels", a, f / "labels.json"],
            lambda: fls_gpu.import_labels(a, f / "labels.json"),
            lambda: pd.read_json(f / "labels.json", typ="series"),
        ),
        "run": (["run", a, "--run", "new"], lambda: fls_gpu.run(a, name="new"), t.decode),
        "run with a model": (
            ["run", a, "--run", "new", "--model", model],
            lambda: fls_gpu.run(a, name="new", model=model),
            t.decode,
        ),
        "compute_pattern": (None, lambda: fls_gpu.compute_pattern(t.samples), t.samples.max),
        "enhance": (None, lambda: fls_gpu.enhance(t.samples, t.mean), t.samples.copy),
        "find_peaks": (None, lambda: fls_gpu.find_peaks(t.samples), t.samples.max),
        "detect": (None, lambda: fls_gpu.detect(t.samples, grid, pattern=t.mean), t.samples.max),
    }


def timed(trial, name, work):
    """The better of two tries, or one that takes long."""
    best = np.inf
    for _ in range(2):
        trial.reset(name)
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
        if best > 3:
            break
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, nargs="+", default=[6, 4096])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--bits", type=int, nargs="+", choices=[8, 16], default=[8, 16])
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--no-commands", action="store_true", help="time only the functions")
    given = parser.parse_args()
    print(*(f"fls {name}: {fls(name)[0]:.2f} s" for name in ("--help", "doctor")), sep="\n")
    for frames, shape, bits in product(given.frames, given.shapes, given.bits):
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(Path(folder), frames, bits=bits, **SHAPES[shape])
            print(f"\n{frames:,} frames, {shape}, {bits} bits: {trial.run.count():,} segments")
            print(f"{'seconds':18} {'floor':>8} {'function':>9} {'ratio':>7} {'command':>8}")
            for name, (arguments, function, floor) in cases(trial).items():
                if given.only and name.split()[0] not in given.only:
                    continue
                least, ours = timed(trial, "floor", floor), timed(trial, name, function)
                whole = ""
                if arguments and not given.no_commands:
                    trial.reset(name)
                    whole = f"{fls(*arguments)[0]:8.2f}"
                print(f"{name:18} {least:8.4f} {ours:9.3f} {ours / least:7.1f} {whole}", flush=True)


if __name__ == "__main__":
    main()
