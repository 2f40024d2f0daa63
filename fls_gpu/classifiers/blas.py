"""Keeps matrix products on the calling thread.

Ours are small. Split over threads they round differently from machine to machine, and on busy
cores they run several times slower.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

_lock = Lock()
_users = 0
_limit = ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first thread in sets it and the last lifts it."""
    from threadpoolctl import threadpool_limits

    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
