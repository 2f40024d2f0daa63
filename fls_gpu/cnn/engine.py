"""Runs networks on a device, in the fastest precision that it has."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from fls_gpu.backend import choose_device
from fls_gpu.cnn.layers import Answers, build, fused
from fls_gpu.cnn.network import Network
from fls_gpu.errors import DeviceError, ModelError

Ask = Callable[[Any], list[Any]]  # samples to the outputs of `Answers`, all NumPy
KEPT = 4  # networks kept ready in a process

_ready: dict[tuple[str, str], Ask] = {}
_lock = threading.Lock()


def torch_device(choice: str) -> str:
    """`cpu` or `cuda`. A network needs PyTorch's CUDA, and no CuPy."""
    if choice not in ("auto", "cuda"):
        return choose_device(choice).kind
    if torch.cuda.is_available():
        return "cuda"
    if choice == "cuda":
        raise DeviceError("PyTorch finds no CUDA device. Install its CUDA build, or use the CPU.")
    return "cpu"


@cache
def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def precision(device: str) -> Any:
    return torch.autocast(device, torch.bfloat16, _has_bfloat16(device))


def placed(network: nn.Module, device: str) -> nn.Module:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def upload(array: Any, device: str) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(device)


def to_bytes(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({k: v.detach().cpu().contiguous() for k, v in tensors.items()})


def restored(network: Network) -> nn.Module:
    """The trained layers, on the CPU."""
    with torch.random.fork_rng([]):
        layers = build(network.method, network.recipe, len(network.classes))
    try:
        layers.load_state_dict(safetensors.torch.load(network.weights))
    except (RuntimeError, safetensors.SafetensorError):
        raise ModelError(f"The weights do not fit a {network.method}. Train it again.") from None
    return fused(layers)


def asking(layers: nn.Module, device: str) -> Ask:
    answers = Answers(layers).eval()

    def ask(samples: Any) -> list[Any]:
        with torch.no_grad(), precision(device):
            return [out.float().cpu().numpy() for out in answers(upload(samples, device))]

    return ask


@contextmanager
def applied(network: Network, choice: str) -> Iterator[Ask]:
    """The network on one core, since each of Dask's threads applies it at once."""
    key, threads = (network.digest, torch_device(choice)), torch.get_num_threads()
    with _lock:
        if key not in _ready:
            if len(_ready) >= KEPT:
                del _ready[next(iter(_ready))]
            _ready[key] = asking(placed(restored(network), key[1]), key[1])
        ask = _ready[key]
    torch.set_num_threads(1)
    try:
        yield ask
    finally:
        torch.set_num_threads(threads)
