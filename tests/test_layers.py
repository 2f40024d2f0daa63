import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import fls_gpu

ROOT = Path(__file__).parents[1]
# A module imports only from its own package and from earlier lines.
LAYERS = [
    "errors schema progress gaps spans",
    "config dates geometry replacing",
    "frame spreadsheets",
    "tables",
    "kernels",
    "backend",
    "readers navigation",
    "store",
    "detection",
    "annotations classifiers render simulation tracking",
    "cnn",
    "pipeline",
    "exporting",
    "reporting labelling diagnosis",
    "benchmarking tour",
]
DEPTH = {name: depth for depth, line in enumerate(LAYERS) for name in line.split()}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_layers_import_only_from_earlier_ones():
    upward = []
    for path in set((ROOT / "fls_gpu").rglob("*.py")) - {ROOT / "fls_gpu/__init__.py"}:
        own = path.relative_to(ROOT / "fls_gpu").parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imports(path) if name.startswith("fls_gpu.")}
        upward += [(path.name, n) for n in used - {own, "__version__"} if DEPTH[n] >= DEPTH[own]]
    assert upward == []


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("fls_gpu/**/*.py")}
    assert set(listed) == found | {"fls_gpu.cli", "fls_gpu.configs"}


def test_every_public_name_is_documented():
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert all(callable(getattr(fls_gpu, name)) for name in fls_gpu.__all__)
    assert [name for name in fls_gpu.__all__ if f"`{name}" not in page] == []


def loaded(script):
    code = f"import sys\n{script}\nprint(*{{name.split('.')[0] for name in sys.modules}})"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_the_command_line_starts_without_heavy_libraries():
    assert not loaded("import fls_gpu.cli.main") & {"numpy", "pandas", "numba", "pydantic", "dask"}


def test_a_run_needs_no_reader_web_or_learning_library(tmp_path):
    script = (
        f"import fls_gpu; fls_gpu.run(fls_gpu.simulate({str(tmp_path)!r}, 2, bins=64, beams=64))"
    )
    optional = {"av", "rosbags", "h5py", "tifffile", "fastapi", "sklearn", "torch", "matplotlib"}
    assert not loaded(script) & optional
