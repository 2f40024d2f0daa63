"""The three networks. Each takes raw samples `[n, channel, bin, beam]`."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fls_gpu.cnn.recipe import Recipe
from fls_gpu.cnn.trunk import WIDTH, Trunk

STRIDE = 8  # cells between the detector's outputs
MULTIPLE = 32  # the detector's input is a multiple of this along both axes
LEAN = 0.85  # added to a patch's logit of an object, since new objects get less than known ones
RARE = -4.0  # the detector's first logit of an object


class Levels(nn.Module):
    """Brings samples near 0 +/- 1. The root evens out speckle, which grows with the echo."""

    level: Tensor

    def __init__(self, level: float) -> None:
        super().__init__()
        self.register_buffer("level", torch.tensor(level))

    def forward(self, samples: Tensor) -> Tensor:
        return (samples * (4 / self.level)).sqrt_().sub_(2)


def _conv(before: int, after: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*(_conv(width, width) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.branch(x))


class Folded(nn.Module):
    """Squares of 4 x 4 cells as channels, which spares all work at full resolution."""

    def forward(self, x: Tensor) -> Tensor:
        # `pixel_unshuffle`, but with one copy that leaves the channels last in memory.
        squares = torch.unflatten(torch.unflatten(x, 2, (-1, 4)), 4, (-1, 4))
        return squares.permute(0, 2, 4, 1, 3, 5).flatten(3).permute(0, 3, 1, 2)


class PatchNet(nn.Module):
    """The paper's network, with the logits of background and object.

    If it was trained on both, it answers with the mean for a patch and its mirror image.
    """

    def __init__(self, recipe: Recipe, levels: nn.Module) -> None:
        super().__init__()
        self.mirrors, self.lean = recipe.augment, LEAN * recipe.balance
        layers, side, width = [levels], recipe.size, 2 * recipe.neighbours + 1
        for filters, kernel in ((32, 3), (64, 3), (128, 5)):
            padding = 0 if side > kernel else kernel // 2
            layers += [nn.Conv2d(width, filters, kernel, 1, padding), nn.MaxPool2d(2)]
            layers += [nn.BatchNorm2d(filters)] * (recipe.start != "paper") + [nn.ReLU()]
            side, width = (side + 2 * padding - kernel + 1) // 2, filters
        layers += [nn.Flatten(), nn.Linear(width * side**2, 256), nn.ReLU(), nn.Dropout(0.5)]
        self.layers = nn.Sequential(*layers, nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 2))
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                if recipe.start == "paper":
                    nn.init.normal_(layer.weight, std=math.sqrt(0.001))
                nn.init.constant_(layer.bias, 0.01)

    def forward(self, samples: Tensor) -> Tensor:
        logits: Tensor = self.layers(samples).float()
        if self.training or not self.mirrors:
            return logits
        logits = torch.add(logits, self.layers(samples.flip(3))) / 2
        return torch.add(logits, logits.new_tensor([0, self.lean]))


class CropNet(nn.Module):
    """The logits of a segment's classes, from two channels: samples, and 1 on its cells.

    The trunk sees the segment twice: tinted in its surroundings, and cut out of them. Each of its
    maps is averaged over the whole crop and over the segment.
    """

    temperature: Tensor

    def __init__(self, classes: int, levels: nn.Module) -> None:
        super().__init__()
        self.levels, self.trunk = levels, Trunk()
        last = nn.Linear(4 * WIDTH, classes)
        nn.init.zeros_(last.weight)
        self.head = nn.Sequential(nn.BatchNorm1d(4 * WIDTH, affine=False), nn.Dropout(0.3), last)
        self.register_buffer("temperature", torch.tensor(1.0))

    def forward(self, crops: Tensor) -> Tensor:
        grey, cells = 1.5 * self.levels(crops[:, :1]), crops[:, 1:]
        tinted = torch.cat([grey + cells, grey, grey - cells], 1)
        alone = ((grey + 3) * cells - 1.5).expand(-1, 3, -1, -1)
        means = []
        for view in (tinted, alone):
            maps = self.trunk(view.contiguous(memory_format=torch.channels_last))
            for stride, own in zip((8, 16), (one.float() for one in maps), strict=True):
                share = functional.avg_pool2d(cells, stride) + 1e-4
                means += [own.mean((2, 3)), (own * share).sum((2, 3)) / share.sum((2, 3))]
        logits: Tensor = self.head(torch.cat(means, 1))
        return logits.float() / self.temperature


class CentreNet(nn.Module):
    """For each square of STRIDE cells: the logit that an object's centre is in it, the way to the
    centre and the log of the box's size (both in squares), and the logits of the classes."""

    def __init__(self, recipe: Recipe, classes: int, levels: nn.Module) -> None:
        super().__init__()
        stem = _conv(16 * (2 * recipe.neighbours + 1), 32)
        self.fine = nn.Sequential(levels, Folded(), stem, _conv(32, 48, 2), Residual(48, 1))
        self.middle = nn.Sequential(_conv(48, 96, 2), Residual(96, 2), Residual(96, 1))
        self.coarse = nn.Sequential(
            _conv(96, 160, 2), Residual(160, 2), Residual(160, 2), _conv(160, 96, kernel=1)
        )
        self.merge = _conv(96, 48)
        last = nn.Conv2d(48, 5 + classes, 1)
        last.bias = nn.Parameter(torch.tensor([RARE, 0, 0, 1, 1] + [0] * classes))
        self.head = nn.Sequential(_conv(48, 48), last)

    def forward(self, samples: Tensor) -> Tensor:
        fine = self.fine(samples)
        middle = self.middle(fine)
        middle = self.merge(middle + functional.interpolate(self.coarse(middle), scale_factor=2.0))
        maps: Tensor = self.head(fine + functional.interpolate(middle, scale_factor=2.0))
        return maps.float()


class Answers(nn.Module):
    """A network with its outputs as probabilities and, for the detector, as boxes.

    The detector's are `scores`; `boxes`, the centre's bin and beam and the extents along both;
    and the classes' `probabilities`. All are `[n, channel, row, column]`.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Tensor) -> tuple[Tensor, ...]:
        out = self.network(samples)
        if not isinstance(self.network, CentreNet):
            return (out.softmax(1),)
        out = out.contiguous()
        rows, columns = (torch.arange(out.shape[n], device=out.device) + 0.5 for n in (2, 3))
        centres = torch.stack([out[:, 1] + rows[:, None], out[:, 2] + columns], 1)
        boxes = torch.cat([centres, out[:, 3:5].clamp(max=9).exp()], 1) * STRIDE
        return out[:, :1].sigmoid(), boxes, out[:, 5:].softmax(1)


def build(method: str, recipe: Recipe, classes: int, level: float = 1.0) -> nn.Module:
    """An untrained network. `level` is the mean sample."""
    levels = Levels(level) if recipe.normalise else nn.Identity()
    if method == "patch-cnn":
        return PatchNet(recipe, levels)
    return CentreNet(recipe, classes, levels) if method == "detector" else CropNet(classes, levels)


def fused(network: nn.Module) -> nn.Module:
    """The network for inference only, each normalisation worked into its convolution."""
    for block in list(network.eval().modules()):
        if isinstance(block, nn.Sequential):
            match list(block):
                case [nn.Conv2d() as convolution, nn.BatchNorm2d() as norm, *_]:
                    block[0] = nn.utils.fuse_conv_bn_eval(convolution, norm)
                    block[1] = nn.Identity()
    return network.requires_grad_(False)
