"""Work on `dask.distributed`: processes that we start, or a cluster that exists."""

import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, as_completed

from fls_gpu import __version__
from fls_gpu.backend import cuda_fault
from fls_gpu.errors import DeviceError
from fls_gpu.pipeline.scheduler import Call
from fls_gpu.progress import log
from fls_gpu.store.files import Files

CONNECT_SECONDS = 10
QUEUED_PER_THREAD = 4


@dataclass(frozen=True)
class Cluster:
    """A `Scheduler` whose handles are futures, so frames move only between workers."""

    client: Any

    @property
    def threads(self) -> int:
        return max(1, int(sum(self.client.nthreads().values())))

    def hold(self, calls: Sequence[Call]) -> list[Any]:
        return [self.client.submit(*call, pure=False) for call in calls]

    def gather(self, calls: Sequence[Call]) -> list[Any]:
        return list(self.client.gather(self.hold(calls)))

    def each(self, calls: Iterable[Call], done: Callable[[Any], object]) -> None:
        calls, running, room = iter(calls), as_completed(loop=self.client.loop), 0
        try:
            while True:
                if running.count() <= room // 2:
                    room = QUEUED_PER_THREAD * self.threads  # workers come and go
                    running.update(self.hold(list(islice(calls, max(room - running.count(), 1)))))
                if running.is_empty():
                    return
                done(next(running).result())
        finally:
            self.client.cancel(list(running.futures))

    def require(self, files: Files) -> None:
        # A new file, since an old copy of the archive at the same path must not pass.
        token = f".probe-{uuid.uuid4().hex}"
        files.write(token)
        try:
            self.check(_access_fault, files, token)
        finally:
            files.remove(token)

    def require_readable(self, path: str) -> None:
        self.check(_sight_fault, path)

    def check(self, fault: Callable[..., str | None], *arguments: Any) -> None:
        """Fail, naming each worker on which `fault` returns a reason."""
        answers = self.client.run(fault, *arguments, on_error="return")
        if faults := [f"Worker {name}: {reason}." for name, reason in answers.items() if reason]:
            raise DeviceError(" ".join(faults) + " Mend or remove those workers.")


def _access_fault(files: Files, token: str) -> str | None:
    try:
        files.write(token, files.read(token))
    except Exception as error:  # each file system has errors of its own
        return f"cannot read and write {files.url} ({type(error).__name__})"
    return None


def _sight_fault(path: str) -> str | None:
    return None if Path(path).exists() else f"cannot see {path}"


def _version_check() -> Callable[[str], str | None]:
    """A nested function is sent by value, so it runs on a worker that lacks this module."""

    def fault(ours: str) -> str | None:
        try:
            theirs = __import__("fls_gpu").__version__
        except ImportError:
            return "fls-gpu is not installed"
        return None if theirs == ours else f"has fls-gpu {theirs}, not {ours}"

    return fault


def _start(workers: int | None, gpus: int) -> Any:
    options: dict[str, Any] = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
        "silence_logs": logging.CRITICAL,
    }
    if gpus > 1 and find_spec("dask_cuda"):
        from dask_cuda import LocalCUDACluster

        count = min(workers or gpus, gpus)
        threads = max(1, CPU_COUNT // count)  # they decode for the device
        return LocalCUDACluster(n_workers=count, threads_per_worker=threads, **options)
    if gpus > 1:
        log.info("Using one of %d GPUs: install dask-cuda to use them all.", gpus)
    threads = 1 if workers else CPU_COUNT
    return LocalCluster(n_workers=workers or 1, threads_per_worker=threads, **options)


@contextmanager
def open_cluster(workers: int | None, scheduler: Any, device: str, gpus: int) -> Iterator[Cluster]:
    """A cluster whose workers have been checked. A caller's own `Client` is left open."""
    with ExitStack() as stack:
        if scheduler is None:
            scheduler = stack.enter_context(_start(workers, gpus))
        try:
            client = scheduler
            if not isinstance(client, Client):
                client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
                stack.enter_context(client)
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"No Dask scheduler answers at {scheduler} ({error}). Check the address."
            ) from None
        if not client.nthreads():
            log.info("Waiting for a worker to join the cluster.")
            client.wait_for_workers(1)
        cluster = Cluster(client)
        cluster.check(_version_check(), __version__)
        if device == "cuda":
            cluster.check(cuda_fault)
        try:
            yield cluster
        except KilledWorker as error:
            raise DeviceError(
                "Workers keep dying on one task, perhaps for lack of memory. See their logs, "
                "then repeat the command to resume."
            ) from error
