"""Dask on this machine's threads, behind the interface that a cluster also has."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

from fls_gpu.backend import choose_device
from fls_gpu.errors import SettingsError
from fls_gpu.store.files import Files

Call = tuple[Callable[..., Any], *tuple[Any, ...]]  # a function, then its arguments
TASKS_PER_THREAD = 64  # in one graph, so that no graph grows with the archive


class Scheduler(Protocol):
    """Runs calls. A handle stands for a result that stays where it was computed."""

    @property
    def threads(self) -> int:
        """How many calls run at once."""

    def hold(self, calls: Sequence[Call]) -> list[Any]:
        """A handle for each call's result. Later calls take handles, or lists of them."""

    def gather(self, calls: Sequence[Call]) -> list[Any]:
        """Each call's result."""

    def each(self, calls: Iterable[Call], done: Callable[[Any], object]) -> None:
        """Hand each result to `done`, one at a time and in any order."""

    def require(self, files: Files) -> None:
        """Fail, naming them, if any workers cannot read and write this folder."""

    def require_readable(self, path: str) -> None:
        """Fail, naming them, if any workers cannot see this local path."""


@dataclass(frozen=True)
class Threads:
    """Dask's threaded scheduler. The kernels and the decoder release the GIL."""

    pool: ThreadPoolExecutor
    threads: int

    def gather(self, calls: Sequence[Call]) -> list[Any]:
        from dask.threaded import get

        # Dask starts independent tasks in descending order of key.
        graph = {
            f"task-{len(calls) - i:09}": (partial(f, *rest),) for i, (f, *rest) in enumerate(calls)
        }
        return list(get(graph, list(graph), pool=self.pool))

    hold = gather

    def each(self, calls: Iterable[Call], done: Callable[[Any], object]) -> None:
        def finish(function: Callable[..., Any], *arguments: Any) -> None:
            result = function(*arguments)
            with one_at_a_time:
                done(result)

        one_at_a_time, calls = threading.Lock(), iter(calls)
        while wave := [(finish, *call) for call in islice(calls, TASKS_PER_THREAD * self.threads)]:
            self.gather(wave)

    def require(self, files: Files) -> None:
        """These threads see what the caller sees."""

    def require_readable(self, path: str) -> None:
        """Likewise."""


@contextmanager
def connect(
    workers: int | None = None, scheduler: Any = None, device: str = "cpu"
) -> Iterator[Scheduler]:
    """This machine's cores, `workers` processes on it, or a cluster's address or `Client`."""
    if workers is not None and (scheduler is not None or not 1 <= workers <= 1024):
        raise SettingsError("Give either --workers, from 1 to 1,024, or --scheduler.")
    gpus = choose_device(device).count if scheduler is None else 0
    if workers is None and scheduler is None and gpus <= 1:
        from dask.system import CPU_COUNT

        pool = ThreadPoolExecutor(CPU_COUNT)
        try:
            yield Threads(pool, CPU_COUNT)
        finally:  # no task may outlive the lock on what it writes
            pool.shutdown(cancel_futures=True)
    else:
        from fls_gpu.pipeline.cluster import open_cluster

        with open_cluster(workers, scheduler, device, gpus) as cluster:
            yield cluster
