import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fls_gpu

ROOT = Path(__file__).parents[2]
pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def test_the_cuda_path_in_the_simulator():
    arguments = "-m", "pytest", "-qx", "-p", "no:cacheprovider", "tests/cuda/simulated.py"
    assert re.search(r"^\d+ passed in", python(*arguments, NUMBA_ENABLE_CUDASIM="1"), re.M)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_every_stage_compiles_for_sm_90(dtype):
    sources = (Path(fls_gpu.__file__).parent / "kernels").rglob("*.py")
    text = "".join(path.read_text() for path in sources)
    stages = set(re.findall(r"@(?:shared|summing)\ndef (\w+)\(\s*f: int,\s*lo: int", text))
    compiled = set(python("-m", "tests.cuda.compile_kernels", dtype).split())
    assert len(stages) > 10
    assert stages - compiled == ({"extend", "blank"} - compiled if dtype == "uint16" else set())


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("raise ImportError('libcudart.so.13: cannot open')", "libcudart.so.13"),
        ("def zeros(n): raise RuntimeError('cudaErrorInsufficientDriver')", "InsufficientDriver"),
    ],
)
def test_a_broken_cupy_falls_back_with_its_reason(tmp_path, module, reason):
    (tmp_path / "cupy.py").write_text(module)
    script = (
        "from fls_gpu.backend import choose_device\n"
        "print(choose_device('auto'))\n"
        "try: choose_device('cuda')\n"
        "except Exception as error: print(repr(error))"
    )
    fallback, refusal = python("-c", script, PYTHONPATH=str(tmp_path)).splitlines()
    assert "kind='cpu'" in fallback
    assert reason in fallback
    assert refusal.startswith("DeviceError")
    assert reason in refusal
