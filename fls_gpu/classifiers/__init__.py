"""Classifiers of segments, trained on tables of features."""

from fls_gpu.classifiers.candidates import METHODS
from fls_gpu.classifiers.examples import Examples, combine, read_examples
from fls_gpu.classifiers.folds import SPLITS
from fls_gpu.classifiers.model import Model
from fls_gpu.classifiers.modelfile import load_model, save_model
from fls_gpu.classifiers.pictures import draw_confusion
from fls_gpu.classifiers.scores import Scores, cross_validate, score
from fls_gpu.classifiers.studies import write_studies
from fls_gpu.classifiers.training import fit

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
