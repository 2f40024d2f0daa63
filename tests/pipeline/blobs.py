"""Archives of polar images that each show a small post and a wide hull at known places."""

import numpy as np
import pandas as pd
from PIL import Image

import fls_gpu

WIDTH, HEIGHT = 96, 160
# With these settings each object is one segment, pixel for pixel.
EXACT = {"enhance.method": "none", "segment.peak_height": 60, "segment.gap": 1}


def draw(folder, frames=12, seed=0, dtype=np.uint8):
    """Write the images, and return their objects' boxes."""
    random, rows = np.random.default_rng(seed), []
    folder.mkdir(parents=True)
    for frame in range(frames):
        pixels = random.integers(10, 30, (HEIGHT, WIDTH))
        for label, top, width, level in (("post", 30, 8, 220), ("hull", 100, 24, 150)):
            x, y = random.integers(5, 60), top + random.integers(20)
            w, h = width + random.integers(2), 7 + random.integers(2)
            pixels[y : y + h, x : x + w] += level
            rows.append((f"{frame}.png", label, x, y, x + w, y + h))
        Image.fromarray(pixels.astype(dtype)).save(folder / f"{frame}.png")
    return pd.DataFrame(rows, columns=["source", "label", "xmin", "ymin", "xmax", "ymax"])


def ingest(images, path):
    fls_gpu.ingest(images, path, layout="polar", fov=30, max_range=10)
    return path


def import_boxes(path, boxes, name="boxes.csv"):
    boxes.to_csv(path.parent / name, index=False)
    return fls_gpu.import_labels(path, path.parent / name)


def archive(folder, *, run=True, labels=True, **options):
    """The path of an archive in `folder`, and its objects' boxes."""
    boxes = draw(folder / "images", **options)
    path = ingest(folder / "images", folder / "site")
    if labels:
        import_boxes(path, boxes)
    if run:
        fls_gpu.run(path, "paper", EXACT)
    return path, boxes
