"""Neural networks that read samples. PyTorch is imported only when one is trained or applied."""

from fls_gpu.cnn.applying import classify_segments, find_boxes, find_objects
from fls_gpu.cnn.labelled import Labelled, read_labelled
from fls_gpu.cnn.network import Network
from fls_gpu.cnn.portable import export_onnx
from fls_gpu.cnn.recipe import METHODS, Recipe, make_recipe
from fls_gpu.cnn.training import NotLearned, fit_network, score_network

__all__ = [
    "METHODS",
    "Labelled",
    "Network",
    "NotLearned",
    "Recipe",
    "classify_segments",
    "export_onnx",
    "find_boxes",
    "find_objects",
    "fit_network",
    "make_recipe",
    "read_labelled",
    "score_network",
]
