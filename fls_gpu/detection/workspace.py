"""The buffers of the stages, on one device."""

import time
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fls_gpu.backend import Device
from fls_gpu.kernels import jit
from fls_gpu.kernels.jit import Stage

# No buffer can overflow: each has room for the worst frame. This bounds them all together.
BYTES_PER_CELL = 40


class Workspace:
    """Runs stages on `frames` frames at a time, reusing its buffers. It serves one thread."""

    def __init__(self, device: Device) -> None:
        self.device, self.xp, self.frames = device, device.xp, 0
        self.timings: dict[str, float] | None = None  # seconds by the stages' module, if wanted
        self._buffers: dict[str, Any] = {}
        self._launch = jit.launch
        if device.kind == "cuda":
            from fls_gpu.kernels import cuda

            self._launch = cuda.launch

    def run(self, stage: Stage, lanes: int, *arguments: Any) -> None:
        if self.timings is None:
            return self._launch(stage, self.frames, lanes, *arguments)
        self.device.synchronise()
        start = time.perf_counter()
        self._launch(stage, self.frames, lanes, *arguments)
        self.device.synchronise()
        self.timings[stage.__module__.split(".")[2]] += time.perf_counter() - start
        return None

    def buffer(self, name: str, dtype: DTypeLike, *shape: int, zero: bool = False) -> Any:
        """An array `[frame, *shape]`. With `zero` it starts as zeros; nothing clears it later."""
        held = self._buffers.get(name)
        fits = held is not None and held.shape[1:] == shape and held.dtype == dtype
        if held is None or not fits or len(held) < self.frames:
            allocate = self.xp.zeros if zero else self.xp.empty
            held = self._buffers[name] = allocate((self.frames, *shape), np.dtype(dtype))
        return held[: self.frames]

    def release(self) -> None:
        """Give the memory back, to other streams too."""
        self._buffers.clear()
        if self.xp is not np:
            self.xp.get_default_memory_pool().free_all_blocks()
