"""NumPy standing in for CuPy, so that the CUDA simulator can drive the real launch code."""

import sys
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np


class Device(nullcontext):
    id = 0


class Resident(np.ndarray):
    def set(self, values):
        self[...] = values


def install():
    cupy = ModuleType("cupy")
    vars(cupy).update({name: getattr(np, name) for name in np.__all__})
    cupy.free = 1 << 30
    runtime = SimpleNamespace(getDeviceCount=lambda: 1, memGetInfo=lambda: (cupy.free, 1 << 30))
    runtime.getDeviceProperties = lambda _: {"name": b"simulator"}
    cupy.cuda = SimpleNamespace(
        Device=Device, Stream=nullcontext, alloc_pinned_memory=bytearray, runtime=runtime
    )
    cupy.cuda.get_current_stream = lambda: SimpleNamespace(synchronize=lambda: None)
    pool = SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None)
    cupy.get_default_memory_pool = lambda: pool
    # Device memory starts with whatever was there before.
    cupy.empty = lambda shape, dtype=float: np.full(shape, 77, dtype)
    sys.modules["cupy"] = cupy
    return cupy
