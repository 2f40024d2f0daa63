"""What the benchmarks share: the test data, and ways to time things."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

FLS = [sys.executable, "-m", "fls_gpu.cli"]


def data(name):
    """A path in the test data. Without the data, the benchmark ends."""
    if not os.environ.get("FLS_TEST_DATA"):
        sys.exit("FLS_TEST_DATA is not set. docs/data.md says where to get the data.")
    return Path(os.environ["FLS_TEST_DATA"], name)


def race(contestants, rounds, clock=time.process_time):
    """Each contestant's median seconds, after a round to warm up."""
    seconds = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, work in contestants.items():
            start = clock()
            work()
            seconds[name].append(clock() - start)
    return {name: float(np.median(times[1:])) for name, times in seconds.items()}


def fls(*arguments):
    """A whole command's seconds, and the peak sum of its processes' resident bytes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([*FLS, "-q", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_info().rss for one in family))
            time.sleep(min(0.1, (time.perf_counter() - start) / 50))
    if process.returncode:
        sys.exit(f"fls {arguments[0]} failed")
    return time.perf_counter() - start, peak
