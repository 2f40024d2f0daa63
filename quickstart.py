"""Sets up `.venv` beside this file if need be, then runs the demo, the tests or the linters.

python3 quickstart.py demo|test|lint [ARGUMENTS]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# The extras that each task needs, and the modules that it runs.
TASKS = {
    "demo": ("", [["fls_gpu.cli", "demo"]]),
    "test": ("[test]", [["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]]),
    "lint": ("[test,lint,cnn]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
}


def python(*arguments: str, folder: Path = ROOT) -> None:
    if status := subprocess.call([PYTHON, "-m", *arguments], cwd=folder):
        sys.exit(status)


def main(task: str = "", *arguments: str) -> None:
    if task not in TASKS or sys.version_info < (3, 11):
        sys.exit(f"Usage, with Python 3.11 or later: python3 quickstart.py {'|'.join(TASKS)}")
    extras, commands = TASKS[task]
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    wanted, stamp = (ROOT / "pyproject.toml").read_bytes(), HOME / f"installed-for-{task}"
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing into {HOME}; this takes a few minutes, once.", file=sys.stderr)
        python("pip", "install", "--quiet", "--editable", f".{extras}")
        stamp.write_bytes(wanted)
    for command in commands:
        python(*command, *arguments, folder=Path.cwd() if task == "demo" else ROOT)


if __name__ == "__main__":
    main(*sys.argv[1:])
