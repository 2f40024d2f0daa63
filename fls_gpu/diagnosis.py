"""What is installed, which device is used, and why."""

import platform
import re
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from fls_gpu import __version__
from fls_gpu.backend import Device, choose_device

PACKAGES = (
    *("numpy", "numba", "pandas", "dask", "distributed", "zarr", "xarray", "scikit-learn"),
    *("av", "rosbags", "s3fs", "torch", "cupy", "numba-cuda", "cuml", "dask-cuda"),
)


def doctor() -> dict[str, Any]:
    """The versions, the hardware, and the device that `auto` chooses with the reason."""
    from dask.system import CPU_COUNT

    # CUDA builds are named such as cupy-cuda13x and cuml-cu13.
    found = {
        re.sub(r"-cu(da)?\d+x?$", "", str(own.name).lower().replace("_", "-")): own.version
        for own in distributions()
    }
    device = choose_device("auto")
    return {
        "version": __version__,
        "python": platform.python_version(),
        "cpu": hardware(choose_device("cpu")),
        "cores": CPU_COUNT,
        "gpu": hardware(device) if device.count else None,
        "gpus": device.count,
        "device": device.kind,
        "reason": device.reason,
        "packages": {name: found.get(name) for name in PACKAGES},
    }


def hardware(device: Device) -> str:
    """The processor's or the GPU's name."""
    if device.kind == "cuda":
        cuda = device.xp.cuda
        return str(cuda.runtime.getDeviceProperties(cuda.Device().id)["name"].decode())
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text() if listing.exists() else "")
    return model[1] if model else platform.processor() or platform.machine()
