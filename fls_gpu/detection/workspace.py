"""The buffers of the stages, on one device."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fls_gpu.backend import Device
from fls_gpu.kernels import jit
from fls_gpu.kernels.jit import Stage

# No buffer can overflow: each has room for the worst frame. This bounds them all together.
BYTES_PER_CELL = 28
LINE = 64  # bytes; a vector that straddles two cache lines costs twice as much


@dataclass
class _Tape:
    """Launches, each with the places of the inputs among its arguments."""

    key: Any = None
    inputs: list[int] = field(default_factory=list)  # their ids, while it is being recorded
    launches: list[tuple[Stage, int, list[Any], list[tuple[int, int]]]] = field(
        default_factory=list
    )
    result: Any = None


class Workspace:
    """Runs stages on `frames` frames at a time, reusing its buffers. It serves one thread."""

    def __init__(self, device: Device) -> None:
        self.device, self.xp, self.frames = device, device.xp, 0
        self.timings: dict[str, float] | None = None  # seconds by the stages' module, if wanted
        self._buffers: dict[str, Any] = {}
        self._launch, self._tape = jit.launch, _Tape()
        if device.kind == "cuda":
            from fls_gpu.kernels import cuda

            self._launch = cuda.launch

    def run(self, stage: Stage, lanes: int, *arguments: Any) -> None:
        if ids := self._tape.inputs:
            places = [(n, ids.index(id(own))) for n, own in enumerate(arguments) if id(own) in ids]
            kept = [None if id(own) in ids else own for own in arguments]
            self._tape.launches.append((stage, lanes, kept, places))
        if self.timings is None:
            return self._launch(stage, self.frames, lanes, *arguments)
        self.device.synchronise()
        start = time.perf_counter()
        self._launch(stage, self.frames, lanes, *arguments)
        self.device.synchronise()
        self.timings[stage.__module__.split(".")[2]] += time.perf_counter() - start
        return None

    def threads(self, lanes: int) -> int:
        """How many share a frame's lanes. Scratch that a stage indexes by `lo` needs that many."""
        return lanes if self.device.kind == "cuda" else 1

    def replay(self, plan: Callable[[], Any], inputs: Sequence[Any], *key: Any) -> Any:
        """What `plan` gives, which must only launch stages on buffers and on the whole `inputs`.

        While `key` stays the same its launches are repeated on the new inputs, since finding
        their arguments again would take as long as the smaller stages do.
        """
        tape, key = self._tape, (self.frames, *key)
        if tape.key != key:
            tape = self._tape = _Tape(None, [*map(id, inputs)])
            try:
                tape.result = plan()
            finally:
                tape.inputs = []
            tape.key = key
            return tape.result
        for stage, lanes, kept, places in tape.launches:
            arguments = kept.copy()
            for place, number in places:
                arguments[place] = inputs[number]
            self.run(stage, lanes, *arguments)
        return tape.result

    def buffer(
        self, name: str, dtype: DTypeLike, *shape: int, zero: bool = False, lined: bool = False
    ) -> Any:
        """An array `[frame, *shape]`. With `zero` it starts as zeros; nothing clears it later.

        With `lined` its rows are widened, so that each starts a cache line.
        """
        key, held = (dtype, shape), self._buffers.get(name)
        if held is None or held[0] != key or len(held[1]) < self.frames:
            if lined:
                shape = (*shape[:-1], shape[-1] + -shape[-1] % LINE)
            array = self._allocate((self.frames, *shape), np.dtype(dtype), zero)
            held = self._buffers[name] = key, array
        return held[1] if len(held[1]) == self.frames else held[1][: self.frames]

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any], zero: bool) -> Any:
        allocate = self.xp.zeros if zero else self.xp.empty
        if self.device.kind == "cuda":
            return allocate(shape, dtype)
        raw = allocate(math.prod(shape) * dtype.itemsize + LINE, np.uint8)
        return np.ndarray(shape, dtype, raw, -raw.ctypes.data % LINE)

    def release(self) -> None:
        """Give the memory back, to other streams too."""
        self._buffers.clear()
        self._tape = _Tape()
        if self.xp is not np:
            self.xp.get_default_memory_pool().free_all_blocks()
