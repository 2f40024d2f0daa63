"""The first three stages of a ResNet-18, with weights that were trained on photographs.

A mission holds too few objects to learn edges and textures from. The names of the layers are those
in the published weights.
"""

from pathlib import Path

import safetensors.torch
from torch import Tensor, nn
from torch.nn import functional

from fls_gpu.errors import ModelError

WIDTH = 128 + 256  # channels of the two stages that are given out
WEIGHTS = "model.safetensors"


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(after), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(before, after, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(after))

    def forward(self, x: Tensor) -> Tensor:
        branch: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return branch.add_(self.downsample(x)).relu_()


class Trunk(nn.Module):
    """From three channels, the maps at an eighth and at a sixteenth of their size."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Block(before, after), Block(after, after))
            for before, after in ((64, 64), (64, 128), (128, 256))
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        middle = self.layer2(self.layer1(x))
        return middle, self.layer3(middle)

    def adopt(self, source: str) -> None:
        """Take, and keep fixed, the weights in a file, a folder or a Hugging Face repository."""
        from huggingface_hub import hf_hub_download

        path = Path(source).expanduser()
        try:
            if not (path.exists() or path.suffix == ".safetensors"):
                path = Path(hf_hub_download(source, WEIGHTS))
            weights = safetensors.torch.load_file(path / WEIGHTS if path.is_dir() else path)
            self.load_state_dict({name: weights[name] for name in self.state_dict()})
        except (OSError, ValueError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
            raise ModelError(
                f"Cannot get the weights of a ResNet-18 from {source} ({type(error).__name__}: "
                f"{str(error).strip().splitlines()[0][:200]}). Without the internet, give "
                f"--set trunk=FILE a copy of its {WEIGHTS}, or start afresh with --set trunk=none."
            ) from None
        self.requires_grad_(False).eval()
