# The public names. `__init__.py` imports each from here when it is first used.
from .benchmarking.measure import bench as bench
from .config import Config as Config
from .config import load_config as load_config
from .detection.arrays import compute_pattern as compute_pattern
from .detection.arrays import detect as detect
from .detection.arrays import enhance as enhance
from .detection.arrays import find_peaks as find_peaks
from .diagnosis import doctor as doctor
from .errors import FlsError as FlsError
from .exporting.export import export as export
from .geometry import Geometry as Geometry
from .labelling.serve import label as label
from .pipeline.evaluate import evaluate as evaluate
from .pipeline.import_labels import import_labels as import_labels
from .pipeline.info import info as info
from .pipeline.ingest import ingest as ingest
from .pipeline.nav import nav as nav
from .pipeline.networks import export_onnx as export_onnx
from .pipeline.patterns import pattern as pattern
from .pipeline.results import read_segments as read_segments
from .pipeline.run import classify as classify
from .pipeline.run import run as run
from .pipeline.show import show as show
from .pipeline.simulate import simulate as simulate
from .pipeline.track import track as track
from .pipeline.train import train as train
from .pipeline.verify import verify as verify
from .reporting.report import report as report
from .store.archive import open_archive as open_archive
from .store.runs import open_run as open_run
from .tour import demo as demo

__version__: str
