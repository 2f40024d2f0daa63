import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real sonar data."""
    if not os.environ.get("FLS_TEST_DATA"):
        pytest.skip("FLS_TEST_DATA is not set; docs/data.md says where to get the data")
    return Path(os.environ["FLS_TEST_DATA"])


@pytest.fixture(scope="session")
def marina(data, tmp_path_factory):
    """The Aracati frames as an archive. Tests that write to it copy it first."""
    import fls_gpu

    path = tmp_path_factory.mktemp("real") / "marina"
    options = {"layout": "fan", "fov": 130, "max_range": 50, "bins": 896, "beams": 900}
    fls_gpu.ingest(data / "aracati2017", path, **options)
    return fls_gpu.open_archive(path)


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail GPU tests that would skip")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from fls_gpu.backend import cuda_fault

        if fault := cuda_fault():
            pytest.skip(fault)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("gpu") and item.config.getoption("require_gpu"):
        report.outcome = "failed"
    return report
