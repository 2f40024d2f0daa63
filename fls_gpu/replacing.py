"""Writes a file so that it appears whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fls_gpu.errors import FlsError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path for a new file or folder, which becomes `path` once the writing has succeeded."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FlsError(f"Cannot write {path}: {error}. Check the folder and its space.") from None
