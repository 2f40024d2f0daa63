"""Changes to training images that a sonar could have made itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from fls_gpu import spans as span_sets
from fls_gpu.cnn import boxes
from fls_gpu.cnn.views import offsets, pick
from fls_gpu.spans import Spans

SCALE = 0.25  # the most that the log of a size changes ...
# ... and, beyond this, that of its bins and of its beams, which an object fills fewer of with range
STRETCH = 0.15, 0.4
MARGIN = 4  # cells of its surroundings that go with a pasted object
BLEND = 0.75  # how far, in logs, a pasted object takes on the brightness of its new place
LONGEST_SHADOW = 40  # bins


def steps(rng: np.random.Generator, strength: float = 1) -> Any:
    """Cells to a pixel along each axis. Only beams are flipped, since shadows fall outward."""
    scales = np.exp(rng.uniform(-SCALE, SCALE) + rng.uniform(-1, 1, 2) * STRETCH)
    return scales**strength * (1, 1 if rng.random() < 0.5 else -1)


def relit(samples: Tensor, level: float, noise: Tensor) -> Tensor:
    """Each image with another gain, contrast and speckle. `noise` is from `speckle`."""
    gain, contrast, strength = torch.rand(3, len(samples), 1, 1, 1).to(samples.device)
    first = int(torch.randint(len(noise) - samples.numel() + 1, ()))
    logs: Tensor = noise[first : first + samples.numel()].view(samples.shape) * (0.2 * strength**2)
    logs.addcmul_((samples / level).add_(1e-4).log_(), 0.8 + 0.4 * contrast)
    return logs.add_(0.7 * gain - 0.35).exp_().mul_(level)


def speckle(samples: int, device: str) -> Tensor:
    """Noise to take slices of, which is far quicker than drawing it anew."""
    return torch.randn(2 * samples, generator=torch.Generator().manual_seed(0)).to(device)


@dataclass(frozen=True)
class Cutout:
    """An object with its shadow: `layers` are its samples, then their opacity out of 255."""

    layers: Any
    box: Any  # within the layers
    level: float  # of its surroundings


def cut_out(samples: Any, spans: Spans, box: Any, others: Any) -> Cutout:
    """`others` are the boxes of the frame's other objects, which must not come along."""
    margin = MARGIN + 2 * (len(samples) - 1)  # room to move in the neighbouring frames
    shadow = int(min(box[2], LONGEST_SHADOW))
    where = boxes.window(box + np.array([shadow / 2, 0, shadow, 0]), 2 * margin)
    own = span_sets.to_mask(spans, samples.shape[1:])[where]
    cast = ndimage.maximum_filter1d(
        own, 2 * (shadow // 2) + 1, 0, origin=shadow // 2, mode="constant"
    )
    opaque = ndimage.maximum_filter(cast, 2 * margin + 1)
    origin = np.array([where[0].start, where[1].start, 0, 0])
    for other in others:
        opaque[boxes.window(other - origin, 2)] = False
    values = samples[:, where[0], where[1]]
    opacity = np.maximum(ndimage.uniform_filter(opaque * 255.0, 5, mode="constant"), own * 255)
    layers = np.concatenate([values, (opacity * (values[0] > 0))[None].astype(values.dtype)])
    around = values[(values > 0) & ~cast]
    return Cutout(layers, box - origin, max(float(np.median(around)) if around.size else 0, 1))


def paste(image: Any, cutout: Cutout, taken: Any, rng: np.random.Generator) -> Any | None:
    """Put the object on a free place of a float image, and give its box; None if none was."""
    step, shape = steps(rng), np.array(image.shape[1:])
    sides = cutout.box[2:] / abs(step)
    tries = np.hstack([rng.random((6, 2)) * (shape - sides) + sides / 2, np.tile(sides, (6, 1))])
    free = boxes.overlaps(tries, taken).max(1, initial=0) < 0.02
    for corner in boxes.corners(tries):  # cells outside the frame hold 0
        free &= image[0][tuple(corner.astype(int).clip(0, shape - 1).T)] > 0
    if (sides >= shape).any() or not free.any():
        return None
    box = tries[free.argmax()]
    size = np.array(cutout.layers.shape[1:])
    centre = box[:2] + (size / 2 - cutout.box[:2]) / step
    rows, columns = boxes.window(np.concatenate([centre, size / abs(step)]))
    under = image[:, rows, columns]
    places = (
        cutout.box[axis] + (offsets(n) + n / 2 + own.start - box[axis]) * step[axis]
        for axis, (own, n) in enumerate(zip((rows, columns), under.shape[1:], strict=True))
    )
    layers = pick(cutout.layers, *places).astype(np.float32)
    layers[-1] *= under[0] > 0
    for other in taken:  # a shadow must not wipe out an object that stays labelled
        layers[-1][boxes.window(other - np.array([rows.start, columns.start, 0, 0]))] = 0
    level = (under[0] * layers[-1]).sum() / max(layers[-1].sum(), 1)
    gain = float(np.clip(level / cutout.level, 0.4, 2.5)) ** BLEND
    under += (layers[:-1] * gain - under) * (layers[-1] / 255)
    return box
