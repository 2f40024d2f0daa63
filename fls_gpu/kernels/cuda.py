"""Launches of the shared stages on a CUDA device, a thread for each lane."""

from functools import cache
from typing import Any

import numpy as np
from numba import config, cuda

from fls_gpu.kernels import bits
from fls_gpu.kernels.enhance import blank
from fls_gpu.kernels.jit import Stage

THREADS = 128

if not config.ENABLE_CUDASIM:  # the simulator runs the plain bodies
    from numba.cuda.extending import overload

    for _plain, _compiled in (
        (bits.lowest, lambda word: np.int64(cuda.ffs(word)) - 1),
        (bits.highest, lambda word: 63 - np.int64(cuda.clz(word))),
        (bits.population, lambda word: np.int64(cuda.popc(word))),
        (bits.at_least, bits.at_least_by_bit),
        (bits.prefetch, lambda cells, offset: None),
    ):
        bits.implement(_plain, _compiled, overload, target="cuda")


def kernel_function(stage: Stage) -> Any:
    """The kernel that gives each lane of each frame a thread, not yet compiled."""

    def kernel(lanes: int, arguments: tuple[Any, ...]) -> None:
        lane = np.int64(cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x)
        if lane < lanes:
            stage(np.int64(cuda.blockIdx.x), lane, lane + 1, *arguments)

    return kernel


@cache
def _kernel(stage: Stage) -> Any:
    # The library's own warning is about small grids, which a short recording cannot avoid.
    getattr(cuda, "config", config).CUDA_LOW_OCCUPANCY_WARNINGS = 0
    return cuda.jit(kernel_function(stage))


def launch(stage: Stage, frames: int, lanes: int, *arguments: Any) -> None:
    """Queue a stage on CuPy's current stream."""
    import cupy

    stream = 0
    if not config.ENABLE_CUDASIM:
        if pointer := cupy.cuda.get_current_stream().ptr:
            stream = cuda.external_stream(pointer)
        # Everything is ordered by that one stream, so the views need not wait for it.
        arguments = tuple(
            cuda.as_cuda_array(value, sync=False) if isinstance(value, cupy.ndarray) else value
            for value in arguments
        )
    threads = min(lanes, THREADS)
    _kernel(stage)[(frames, -(-lanes // threads)), threads, stream](lanes, arguments)


def self_test() -> None:
    """Compile and run a small stage, since a working CuPy does not prove a working numba-cuda."""
    import cupy

    images = cupy.ones((1, 2, 2), np.uint8)
    launch(blank, 1, 2, images, cupy.zeros((1, 2, 2), np.int32))
    if images.any():
        raise RuntimeError("a test kernel gave the wrong result")
