"""Keeps a second writer out of a folder, without outliving a killed first one."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from fls_gpu.errors import ArchiveError
from fls_gpu.store.files import Files

LOCK = ".lock"
RENEW_SECONDS = 15
LEASE_SECONDS = 120


def locked(files: Files) -> AbstractContextManager[None]:
    """Hold the folder's lock, or refuse at once if another command does."""
    return _file_lock(files) if files.local else _lease(files)


def _busy(files: Files, detail: str = "") -> ArchiveError:
    return ArchiveError(f"Another command is writing to {files.url}{detail}. Wait for it to end.")


@contextmanager
def _file_lock(files: Files) -> Iterator[None]:
    from filelock import FileLock, Timeout

    Path(files.url).mkdir(parents=True, exist_ok=True)
    lock = FileLock(files.path(LOCK), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise _busy(files) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(files: Files) -> Iterator[None]:
    """Object stores have no locks, only "create if absent".

    Leases are numbered and never deleted, so of two commands that find the last one expired,
    only one can create the next.
    """
    import psutil

    host = socket.gethostname()
    last = max(map(int, files.names(LOCK)), default=0)
    if last:
        holder = files.read_json(f"{LOCK}/{last}")
        left = holder["until"] - time.time()
        if left > 0 and (holder["host"] != host or psutil.pid_exists(holder["pid"])):
            raise _busy(files, f" from {holder['host']} (if it died, for {left:.0f} s more)")

    def write(seconds: float, mode: str = "overwrite") -> None:
        holder = {"host": host, "pid": os.getpid(), "until": time.time() + seconds}
        files.fs.pipe_file(files.path(f"{LOCK}/{last + 1}"), json.dumps(holder).encode(), mode=mode)

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError):  # the lease outlasts several failed renewals
                write(LEASE_SECONDS)

    try:
        write(LEASE_SECONDS, "create")
    except FileExistsError:
        raise _busy(files) from None
    released = threading.Event()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        write(-LEASE_SECONDS)
