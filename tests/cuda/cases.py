"""Checks of the CUDA path, run on a device or, with smaller frames, in the simulator."""

import numpy as np
import pandas as pd

import fls_gpu
from fls_gpu import Geometry, detect, load_config
from tests import reference


def assert_same(ours, theirs):
    assert reference.cell_sets(ours) == reference.cell_sets(theirs)
    ours, theirs = (table.drop(columns="spans") for table in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5, atol=1e-9)


def paper_equals_the_reference(seed, bins, beams):
    image, overrides = reference.random_case(seed, bins, beams)
    config, geometry = load_config("paper", overrides), Geometry.uniform(*image.shape, 100, 1, 9)
    s = config.segment
    peaks = fls_gpu.find_peaks(image, config, device="cuda").drop(columns="frame")
    expected = reference.peaks(image, s.window, s.peak_height, s.start_bin)
    assert list(map(tuple, peaks.to_numpy().tolist())) == expected
    table = detect(image, geometry, config, device="cuda", cells=True)
    segments = reference.cell_sets(table)
    assert set(segments) == reference.paper(image, s, reference.segments_by_labelling)
    for row, cells in list(zip(table.to_dict("records"), segments, strict=True))[:20]:
        for name, value in reference.features(image, cells, geometry).items():
            np.testing.assert_allclose(row[name], value, 1e-5, 1e-9)


def scene(frames, bins, beams, dtype):
    """Speckle that fades with range, and a bright block that moves."""
    rng = np.random.default_rng(0)
    samples = rng.rayleigh(np.linspace(14, 8, bins)[:, None], (frames, bins, beams))
    for number, frame in enumerate(samples):
        first = (1 + 3 * number) % (beams - 4)
        frame[bins // 2 : bins // 2 + 5, first : first + 4] += 220
    return (samples.clip(0, 255) * (np.iinfo(dtype).max // 255)).astype(dtype)


VARIANTS = {
    "paper": ("paper", {"segment.peak_height": 90, "segment.min_size": 2}, "log"),
    "despeckled": (
        "paper",
        {"segment.peak_height": 12, "segment.smooth": 1, "segment.min_size": 2},
        "linear",
    ),
    "default": (
        "default",
        {
            "segment.window": 28,
            "segment.smooth": 1,
            "segment.min_size": 2,
            "segment.min_score": 0,
            "segment.exclude": [{"min_bearing": 35}],
            "features.extra": True,
        },
        "linear",
    ),
}
VARIANTS["flooded"] = (
    "default",
    VARIANTS["default"][1]
    | {"segment.max_size": 20, "segment.grow_sigma": 0.5, "features.extra": False},
    "log",
)


def devices_agree(variant, dtype, shape, upload=np.asarray):
    preset, overrides, scale = VARIANTS[variant]
    frames, config = scene(*shape, dtype), load_config(preset, overrides)
    geometry = Geometry.uniform(*shape[1:], 90, 1, 9)
    pattern = fls_gpu.compute_pattern(upload(frames))
    options = {"pattern": pattern, "scale": scale, "cells": True}
    expected = detect(frames, geometry, config, device="cpu", **options)
    assert len(expected) >= 2
    assert_same(detect(upload(frames), geometry, config, device="cuda", **options), expected)
    if variant == "default":  # `detect` scans no peaks for it
        peaks = fls_gpu.find_peaks(upload(frames), config, device="cuda")
        assert peaks.equals(fls_gpu.find_peaks(frames, config, device="cpu"))


def archive_runs_agree(folder, shape):
    """The frames' bin counts wobble, so they are padded."""
    from PIL import Image

    for number, frame in enumerate(scene(*shape, np.uint8)):
        Image.fromarray(frame[: len(frame) - 2 * (number % 2)]).save(folder / f"{number}.png")
    archive = folder / "archive"
    fls_gpu.ingest(sorted(folder.glob("*.png")), archive, layout="polar", fov=90, max_range=9)
    tables = []
    for device in ("cpu", "cuda"):
        fls_gpu.pattern(archive, picture=folder / "pattern.jpeg", device=device)
        (run,) = fls_gpu.run(archive, *VARIANTS["default"][:2], name=device, device=device)
        assert run.record["devices"] == [device]
        tables.append(run.segments(0).assign(spans=list(run.cells(0))))
    assert len(tables[0]) >= 2
    assert_same(*tables)
