"""Pictures of frames, segments and patterns, made from arrays."""

from fls_gpu.render.colours import Tone, class_colour
from fls_gpu.render.fan import Fan
from fls_gpu.render.frames import Outline, draw_frame, frame_fan
from fls_gpu.render.pattern import draw_pattern
from fls_gpu.render.thumbnails import thumbnail

__all__ = [
    "Fan",
    "Outline",
    "Tone",
    "class_colour",
    "draw_frame",
    "draw_pattern",
    "frame_fan",
    "thumbnail",
]
