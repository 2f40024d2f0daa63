import pytest

from fls_gpu.classifiers import fit
from tests.classifiers.samples import QUICK, examples


@pytest.fixture(scope="session")
def models():
    """A model of each kind, trained on overlapping classes."""
    return {k: fit(examples(noise=0.8), k, device="cpu", **options) for k, options in QUICK.items()}


@pytest.fixture(params=QUICK)
def model(request, models):
    return models[request.param]
