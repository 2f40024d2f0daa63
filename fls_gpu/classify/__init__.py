"""Classifiers of segments, trained on tables of features."""

from fls_gpu.classify.candidates import METHODS
from fls_gpu.classify.examples import Examples, combine, read_examples
from fls_gpu.classify.model import Model
from fls_gpu.classify.modelfile import load_model, save_model
from fls_gpu.classify.training import fit

__all__ = [
    "METHODS",
    "Examples",
    "Model",
    "combine",
    "fit",
    "load_model",
    "read_examples",
    "save_model",
]
