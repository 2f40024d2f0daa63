import pytest


@pytest.fixture
def short_parts(monkeypatch):
    """Parts of seven frames, so that small recordings have several."""
    monkeypatch.setattr("fls_gpu.readers.part.MAX_FRAMES", 7)
