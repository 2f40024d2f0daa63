import numpy as np
import pytest
from PIL import Image

import fls_gpu
from fls_gpu import cnn, spans
from fls_gpu.store.label import Label

SHAPES = {"bar": (6, 20), "block": (14, 14)}
SMALL = {
    "detector": {"steps": 80, "batch": 8, "size": 64, "rate": 0.01, "paste": 1, "rejoin": 1},
    "segment-cnn": {"steps": 40, "batch": 16, "size": 32, "trunk": "none"},
    "patch-cnn": {"steps": 100, "batch": 24, "size": 20, "rate": 0.002},
}


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed (the extra cnn)")


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """An archive of 40 frames of speckle, each with a labelled bar and block."""
    folder, rng, labels = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0), []
    (folder / "images").mkdir()
    for frame in range(40):
        samples = rng.rayleigh(25, (90, 70))
        for half, name in enumerate(rng.permutation(list(SHAPES))):
            row, column = 45 * half + rng.integers(4, 26), rng.integers(4, 44)
            mask = np.zeros(samples.shape, bool)
            mask[row : row + SHAPES[name][0], column : column + SHAPES[name][1]] = True
            samples[mask] += 130
            labels.append(Label(frame, spans.from_mask(mask), str(name), "imported"))
        picture = Image.fromarray(samples.clip(1, 255).astype(np.uint8))
        picture.save(folder / "images" / f"{frame:02}.png")
    options = {"layout": "polar", "fov": 30, "min_range": 10, "max_range": 19}
    fls_gpu.ingest(folder / "images", folder / "archive", **options)
    archive = fls_gpu.open_archive(folder / "archive")
    assert archive.frame(39).samples[spans.cells(labels[-1].spans)].min() >= 130
    archive.labels.add_import("truth", labels, range(40))
    return archive


@pytest.fixture(scope="session")
def labelled(shapes):
    return cnn.read_labelled([shapes]).with_scenes(np.arange(40) // 5)


@pytest.fixture(scope="session")
def trained(labelled, torch):
    """Gives a small network of a method, trained once."""
    networks = {}

    def network(method):
        if method not in networks:
            networks[method] = cnn.fit_network(labelled, method, device="cpu", **SMALL[method])
        return networks[method]

    return network
