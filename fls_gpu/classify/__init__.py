"""Classifiers of segments, trained on tables of features."""

from fls_gpu.classify.candidates import METHODS
from fls_gpu.classify.examples import Examples, combine, read_examples
from fls_gpu.classify.folds import SPLITS
from fls_gpu.classify.model import Model
from fls_gpu.classify.modelfile import load_model, save_model
from fls_gpu.classify.pictures import draw_confusion
from fls_gpu.classify.scores import Scores, cross_validate, score
from fls_gpu.classify.studies import write_studies
from fls_gpu.classify.training import fit

__all__ = [
    "METHODS",
    "SPLITS",
    "Examples",
    "Model",
    "Scores",
    "combine",
    "cross_validate",
    "draw_confusion",
    "fit",
    "load_model",
    "read_examples",
    "save_model",
    "score",
    "write_studies",
]
