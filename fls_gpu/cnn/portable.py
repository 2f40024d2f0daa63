"""Writes a network as ONNX, for a vehicle that has no PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from fls_gpu.cnn.network import Network, require
from fls_gpu.errors import ModelError
from fls_gpu.replacing import replacing

TOLERANCE = 1e-3


def export_onnx(network: Network, path: str | Path) -> float:
    """Write the file if ONNX Runtime agrees with PyTorch on it; gives the largest difference.

    Differences are relative for outputs above 1. docs/networks.md describes inputs and outputs.
    """
    require("onnx", "onnxruntime", "onnxscript")
    import onnxruntime
    import torch

    from fls_gpu.cnn.engine import restored
    from fls_gpu.cnn.layers import MULTIPLE, Answers

    answers, recipe = Answers(restored(network)).eval(), network.recipe
    detector = network.method == "detector"
    channels = 2 * recipe.neighbours + 1 if network.finds else 2
    levels = [float(v) for name, v in answers.named_buffers() if name.endswith("level")]
    rng = np.random.default_rng(0)

    def example(count: int, bins: int, beams: int) -> Any:
        shape = (bins * MULTIPLE, beams * MULTIPLE) if detector else (recipe.size, recipe.size)
        samples = rng.rayleigh(max(levels, default=50), (count, channels, *shape))
        if not network.finds:
            samples[:, 1] = samples[:, 1] > samples[:, 1].mean()
        return torch.from_numpy(samples.astype(np.float32))

    axes: dict[int, Any] = {0: torch.export.Dim("n")}
    if detector:
        axes |= {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    names = ["scores", "boxes", "probabilities"] if detector else ["probabilities"]
    program = torch.onnx.export(
        answers,
        (example(2, 3, 4),),
        input_names=["samples"],
        output_names=names,
        dynamic_shapes=[axes],
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # stack traces, with the paths of this machine
        del node.metadata_props[:]
    classes = ("background", *network.classes) if network.method == "patch-cnn" else network.classes
    notes = {"method": network.method, "classes": classes, "unit": network.unit}
    for key, value in (notes | {"recipe": recipe.model_dump(), "digest": network.digest}).items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    written = model.SerializeToString()

    session = onnxruntime.InferenceSession(written, providers=["CPUExecutionProvider"])
    worst = 0.0
    for samples in (example(1, 5, 2), example(3, 2, 7)):
        theirs, ours = session.run(None, {"samples": samples.numpy()}), answers(samples)
        for given, wanted in zip(theirs, (out.numpy() for out in ours), strict=True):
            error = abs(given - wanted) / np.maximum(abs(wanted), 1)
            worst = float(np.maximum(worst, error.max()))
    if not worst <= TOLERANCE:
        raise ModelError(
            f"The ONNX network differs from PyTorch's by {worst:.2g}, so it was not written. "
            "Upgrade torch, onnxscript and onnxruntime."
        )
    with replacing(Path(path)) as partial:
        partial.write_bytes(written)
    return worst
