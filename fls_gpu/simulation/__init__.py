"""Seeded sonar missions with ground truth."""

from fls_gpu.simulation.frames import Truth, render_frame
from fls_gpu.simulation.mission import Mission
from fls_gpu.simulation.survey import navigation, poles, to_wgs84
from fls_gpu.simulation.world import CLASSES

__all__ = ["CLASSES", "Mission", "Truth", "navigation", "poles", "render_frame", "to_wgs84"]
