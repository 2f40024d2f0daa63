"""Compiles for sm_90 every stage that the checks launch, with the arguments that they give it."""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numba.cuda.dispatcher
import numpy as np
from numba import cuda
from numba.cuda.typing.typeof import typeof

from fls_gpu.kernels import cuda as launcher
from fls_gpu.kernels import jit
from tests.cuda import cases, fake_cupy

numba.cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
fake_cupy.install()
signatures = {}


def record(stage, frames, lanes, *arguments):
    signatures[stage, (typeof(lanes), typeof(arguments))] = None
    jit.launch(stage, frames, lanes, *arguments)


launcher.launch = record
dtype = np.dtype(sys.argv[1])
for variant in cases.VARIANTS:
    cases.devices_agree(variant, dtype, (3, 24, 14))
if dtype == np.uint8:
    with tempfile.TemporaryDirectory() as folder:
        cases.archive_runs_agree(Path(folder), (3, 24, 14))
for stage, signature in signatures:
    ptx, _ = cuda.compile_ptx(launcher.kernel_function(stage), signature, cc=(9, 0))
    assert ".target sm_90" in ptx
    assert "NRT_" not in ptx, f"{stage.__name__} allocates"
    print(stage.__name__)
