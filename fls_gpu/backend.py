"""The one place that decides between the CPU and a CUDA device."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal

from fls_gpu.errors import DeviceError, SettingsError


@dataclass(frozen=True)
class Device:
    """Where the work runs, and why there."""

    kind: Literal["cpu", "cuda"]
    reason: str

    @property
    def xp(self) -> Any:
        """The array library: NumPy or CuPy."""
        return __import__("cupy" if self.kind == "cuda" else "numpy")

    @property
    def count(self) -> int:
        """How many GPUs this process can use."""
        return int(self.xp.cuda.runtime.getDeviceCount()) if self.kind == "cuda" else 0

    def synchronise(self) -> None:
        """Wait for the work that this thread has queued."""
        if self.kind == "cuda":
            self.xp.cuda.get_current_stream().synchronize()


@cache
def cuda_fault() -> str | None:
    """Why CUDA cannot be used in this process, or None if it can."""
    try:
        if "cupy" not in sys.modules and find_spec("cupy") is None:
            return "CuPy is not installed (install the extra cuda12 or cuda13)"
        import cupy

        # CuPy imports without a driver, so only an allocation proves a device.
        cupy.zeros(1).sum()
        from fls_gpu.kernels.cuda import self_test

        self_test()
    except Exception as error:  # a broken install raises anything
        return f"CUDA does not work here ({type(error).__name__}: {str(error).strip()[:300]})"
    return None


def choose_device(choice: str = "auto") -> Device:
    """`auto` falls back to the CPU with the reason; `cuda` fails if there is no device."""
    if choice not in ("auto", "cpu", "cuda"):
        raise SettingsError(f"Unknown device {choice!r}. Use auto, cpu or cuda.")
    if choice == "cpu":
        return Device("cpu", "asked for")
    fault = cuda_fault()
    if fault is None:
        return Device("cuda", "a CUDA device works")
    if choice == "cuda":
        raise DeviceError(f"{fault}. See `fls doctor`, or use --device cpu.")
    return Device("cpu", fault)


def to_host(array: Any) -> Any:
    """A NumPy or CuPy array as NumPy."""
    return array.get() if hasattr(array, "__cuda_array_interface__") else array
