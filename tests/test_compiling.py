import os
import subprocess
import sys

from tests.archives import fls


def test_kernels_run_where_no_cache_can_be_written():
    # Numba finds no place for a cache when it may look only where notebooks keep theirs.
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    script = (
        "import fls_gpu, numpy; frames = numpy.full((1, 4, 4), 9, 'uint8');"
        "print(fls_gpu.enhance(frames, frames[0], device='cpu').sum())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | nowhere, capture_output=True, text=True
    )
    assert done.stdout == "144\n", done.stderr


def test_only_the_first_run_says_that_it_is_compiling(tmp_path, monkeypatch):
    fls("simulate", tmp_path / "a", "--frames", 1, "--bins", 32, "--beams", 32)
    fls("run", tmp_path / "a", "--config", "paper")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    first, second = (
        fls("show", tmp_path / "a", "-o", tmp_path / "a.png", "--enhanced").stderr for _ in "12"
    )
    assert any(line.startswith("Compiling kernels") for line in first.splitlines())
    assert "Compiling" not in second
