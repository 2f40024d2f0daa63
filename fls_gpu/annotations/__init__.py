"""Label files of other tools: reading them onto frames, and writing them."""

from fls_gpu.annotations.annotation import Annotation
from fls_gpu.annotations.locate import Located, locate
from fls_gpu.annotations.names import match_names
from fls_gpu.annotations.placing import place, source_box
from fls_gpu.annotations.read import FORMATS, read_annotations
from fls_gpu.annotations.write import FrameLabels, write_coco, write_label_csv, write_yolo

__all__ = [
    "FORMATS",
    "Annotation",
    "FrameLabels",
    "Located",
    "locate",
    "match_names",
    "place",
    "read_annotations",
    "source_box",
    "write_coco",
    "write_label_csv",
    "write_yolo",
]
