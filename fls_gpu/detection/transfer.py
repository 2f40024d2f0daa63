"""Lets one thread's decoding and upload overlap other threads' kernels."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fls_gpu.backend import Device
from fls_gpu.kernels.jit import Array

_thread = threading.local()


@contextmanager
def own_stream(device: Device) -> Iterator[None]:
    """Queue this thread's work on a stream that it keeps, since CuPy pools memory by stream."""
    if device.kind == "cpu":
        yield
        return
    cuda, streams = device.xp.cuda, vars(_thread).setdefault("streams", {})
    gpu = cuda.Device().id
    if gpu not in streams:
        streams[gpu] = cuda.Stream()  # blocking: it waits for arrays made on the default stream
    with streams[gpu]:
        yield


def staging(device: Device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A host array to decode into, pinned for a GPU. The thread's next call reuses its memory."""
    size, buffers = int(np.prod(shape)) * dtype.itemsize, vars(_thread).setdefault("staging", {})
    if len(buffers.get(device.kind, ())) < size:
        if device.kind == "cuda":
            buffers["cuda"] = np.frombuffer(
                device.xp.cuda.alloc_pinned_memory(size), np.uint8, size
            )
        else:
            buffers["cpu"] = np.empty(size, np.uint8)
    array: Array = buffers[device.kind][:size].view(dtype).reshape(shape)
    return array
