"""Annotated frames as a video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image, ImageOps

from fls_gpu.errors import SettingsError
from fls_gpu.progress import progress
from fls_gpu.render.colours import PAPER
from fls_gpu.replacing import replacing
from fls_gpu.store.archive import Archive
from fls_gpu.tracking.clock import clock

FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
UNTIMED_FPS = 5


def write_clip(
    archive: Archive, frames: range, images: Iterable[Image.Image], path: Path, fps: float | None
) -> None:
    """H.264 at `fps`, by default at the recording's own pace. Gaps take no time."""
    if path.suffix.lower() not in FORMATS:
        raise SettingsError(f"Cannot write a clip as {path}. Name it .mp4, .mov or .mkv.")
    if fps is None:
        rows = archive.index(frames.start, frames.stop)
        interval = clock(rows["time"].to_numpy(), rows["frame"].to_numpy() * 0)["interval"].median()
        fps = min(max(1 / interval, 1), 60) if interval > 0 else UNTIMED_FPS
    if not 0.1 <= fps <= 240:
        raise SettingsError(f"A clip cannot run at {fps:g} frames a second. Use 0.1 to 240.")
    with (
        replacing(path) as partial,
        av.open(str(partial), "w", format=FORMATS[path.suffix.lower()]) as video,
        progress("clip", len(frames)) as bar,
    ):
        rate, options = Fraction(fps).limit_denominator(1001), {"crf": "21", "preset": "veryfast"}
        stream, size = video.add_stream("h264", rate, options), None
        for image in images:
            if size is None:
                size = stream.width, stream.height = image.size
                stream.thread_type = "FRAME"  # it encodes while the next picture is drawn
            # Another sonar setting gives another shape.
            fitted = ImageOps.pad(image, size, color=PAPER)
            video.mux(stream.encode(av.VideoFrame.from_image(fitted)))  # type: ignore[no-untyped-call]
            bar.update()
        video.mux(stream.encode())
