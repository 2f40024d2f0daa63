"""Ingest of native formats against only compressing the same frames, on the same cores.

FLS_TEST_DATA=... python -m benchmarks.ingest_speed

The real ARIS and Oculus recordings are repeated to about 1 GB each.
"""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fls_gpu
from benchmarks import harness
from fls_gpu.store.files import Files
from fls_gpu.store.shards import codec

# The recordings, and the length of each one's file header.
SOURCES = {"aris/sample.aris": 1024, "oculus-packets/three_pings_8bit.raw": 0}


def compress(shards, pool, files):
    def one(number):
        chunks = list(map(codec("uint8").encode, shards[number]))
        if files:
            files.write(str(number), *chunks)

    start = time.perf_counter()
    list(pool.map(one, range(len(shards))))
    return time.perf_counter() - start


def main():
    for name, header in SOURCES.items():
        source = harness.data(name)
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
            data, long = source.read_bytes(), Path(folder, source.name)
            long.write_bytes(data[:header] + data[header:] * (10**9 // len(data)))
            os.sync()
            fls_gpu.ingest(source, Path(folder, "warm"))
            start = time.perf_counter()
            fls_gpu.ingest(long, Path(folder, "archive"))
            ingesting = time.perf_counter() - start
            archive = fls_gpu.open_archive(Path(folder, "archive"))
            frames = archive.read(archive.index())
            shards = [frames[n : n + 64] for n in range(0, len(frames), 64)]
            compressing, storing = (
                compress(shards, pool, files) for files in (None, Files(folder) / "floor")
            )
        print(
            f"{name}: {len(frames):,} frames ingested in {ingesting:.2f} s, which is "
            f"{compressing / ingesting:.2f} of the speed of compressing them and "
            f"{storing / ingesting:.2f} of that of compressing and writing them"
        )


if __name__ == "__main__":
    main()
