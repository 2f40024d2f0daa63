"""What the `default` preset finds, untrained, in Marine Debris and in the DIDSON pings.

FLS_TEST_DATA=... python -m benchmarks.detection_recall
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import fls_gpu
from benchmarks import harness
from fls_gpu import spans
from fls_gpu.pipeline.recall import detection_scores

DIDSON = {"layout": "polar", "fov": 28.8, "min_range": 2.25, "max_range": 11.25}


def run(source, archive, **options):
    fls_gpu.ingest(source, archive, **options)
    return fls_gpu.run(archive)[0]


def main(data, folder):
    for split in ("train", "test"):
        found = run(data / "marine-debris" / split / "images", folder / split)
        fls_gpu.import_labels(folder / split, data / "marine-debris" / split / "boxes")
        print(f"Marine Debris {split}, the 10 best a frame:", detection_scores(found, ["Wall"], 10))
    empty = run(data / "didson-polar/empty-water", folder / "empty", **DIDSON)
    print(f"Empty water: {empty.count() / empty.frames:.2f} segments a frame")
    targets = run(data / "didson-polar/targets", folder / "targets", **DIDSON)
    frames, cells = targets.segments(0)["frame"], list(targets.cells(0))
    for number, path in enumerate(sorted((data / "didson-polar/target-masks").iterdir())):
        mask = np.asarray(Image.open(path).convert("L")) > 0
        own = [mask[spans.cells(cells[row])].sum() for row in frames.index[frames == number]]
        print(
            f"{path.name}: {np.count_nonzero(own)} of {len(own)} segments lie on the return, "
            f"and hold {sum(own)} of its {mask.sum()} marked cells"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(harness.data("."), Path(scratch))
