"""Compilation of the plain functions that both devices share."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.compiler import Compiler
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

from fls_gpu.progress import log

Array = NDArray[Any]
Stage = Callable[..., None]
F = TypeVar("F", bound=Callable[..., Any])

OPTIONS = {"_nrt": False, "error_model": "numpy"}
ANY_ORDER = {"reassoc", "contract", "arcp", "nnan", "nsz"}
_summing: set[Stage] = set()

# Numba tests a signed index for being negative, which in a hot loop costs as much as the access.
index: Callable[[Any], Any] = np.uint64
# Signed, and wide enough for any sum of samples, in compiled code and in the simulator alike.
widened: Callable[[Any], int] = np.int64  # type: ignore[assignment]


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run."""

    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            log.info("Compiling kernels. Each takes a few seconds, the first time only.")
        self.said = True

    def on_end(self, _: Any) -> None:
        """Numba requires it."""


event.register("numba:run_pass", _Notice())


class _Unaliased(Compiler):  # type: ignore[misc]
    """Tells LLVM that a stage's arrays do not overlap, so that no vector loop has to test it."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


def compiled(function: F, **options: Any) -> F:
    """`function` for the CPU, without the GIL. The code is kept on disk if that can be written."""
    options = {"nogil": True, "error_model": "numpy"} | options
    try:
        return cast(F, numba.njit(function, cache=True, **options))
    except RuntimeError:  # neither the install nor the user's home is writable
        return cast(F, numba.njit(function, **options))


def shared(function: F) -> F:
    """Let compiled code on either device call `function`, which must allocate nothing."""
    return cast(F, register_jitable(**OPTIONS, forceinline=True)(function))


def summing(stage: F) -> F:
    """A shared stage whose floating-point sums the CPU may take in any order, and so as vectors."""
    _summing.add(stage)
    return shared(stage)


@cache
def source_digest(folder: Path) -> str:
    """Changes with any kernel there or here. Numba's own cache watches only the launcher's file."""
    files = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def _cpu_kernel(stage: Stage) -> Any:
    digest = source_digest(Path(stage.__code__.co_filename).parent)

    def kernel(frames: int, lanes: int, arguments: tuple[Any, ...]) -> None:
        _ = digest  # closure variables are part of the cache's key
        for f in range(frames):
            stage(f, 0, lanes, *arguments)

    kernel.__qualname__ = stage.__name__
    options = OPTIONS | {"forceinline": True, "pipeline_class": _Unaliased}
    options["fastmath"] = ANY_ORDER if stage in _summing else False
    overload(stage, target="cpu", strict=False, jit_options=options)(lambda *_: stage)
    return compiled(kernel, _nrt=False)


def launch(stage: Stage, frames: int, lanes: int, *arguments: Any) -> None:
    """Run a stage on this thread, without the GIL."""
    _cpu_kernel(stage)(frames, lanes, arguments)
