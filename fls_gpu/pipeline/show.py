"""Pictures of an archive's frames, with a run's segments."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from fls_gpu.backend import choose_device
from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.pipeline.outputs import safe_output
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.render import Outline, Tone, draw_frame
from fls_gpu.replacing import replacing
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.runs import Run, list_runs, open_run, part_of


def show(
    archive: Location | Archive,
    frame: int = 0,
    output: Location | None = None,
    *,
    run: str | None = None,
    enhanced: bool = False,
    size: int = 1400,
    frames: range | str | None = None,
    fps: float | None = None,
) -> Image.Image:
    """One frame as a fan, with its segments if there is a run; saved to `output` if given.

    With `frames`, a range or "A:B" without B, `output` is a video, and its first frame is returned.
    """
    opened = open_archive(archive)
    path = None if output is None else safe_output(output, [opened])
    if frames is not None:
        from fls_gpu.pipeline.clip import write_clip

        if path is None or frame:
            raise SettingsError("A clip needs --frames and an output, and takes no --frame.")
        span = _span(opened, frames)
        images = pictures(opened, span, run, enhanced, size)
        first = next(images)
        write_clip(opened, span, chain([first], images), path, fps)
        return first
    picture = next(pictures(opened, range(frame, frame + 1), run, enhanced, size))
    if path is not None:
        kind = Image.registered_extensions().get(path.suffix.lower())
        if kind not in ("PNG", "JPEG", "TIFF", "WEBP"):
            raise SettingsError(
                f"Cannot write a picture as {output}. Name it .png or .jpg; for a clip, give "
                "--frames A:B."
            )
        with replacing(path) as partial:
            picture.save(partial, kind)
    return picture


def _span(archive: Archive, frames: range | str) -> range:
    """As in a Python slice, either end may be left out, and the end may lie past the last frame."""
    if isinstance(frames, str):
        if not (ends := re.fullmatch(r"\s*(\d{,18})\s*:\s*(\d{,18})\s*", frames)):
            raise SettingsError(f"{frames!r} is no range of frames. Write it as 100:200.")
        frames = range(int(ends[1] or 0), int(ends[2] or archive.frames))
    span = range(frames.start, min(frames.stop, archive.frames), frames.step)
    if not span:
        raise SettingsError(
            f"{frames.start}:{frames.stop} holds no frame of {archive.name}, whose frames are "
            f"0:{archive.frames}. The end is not included."
        )
    return span


def class_names(archive: Archive, run: Run | None) -> list[str]:
    """The classes of the labels and of the run's model, which settle one another's colours."""
    modelled = run.record.get("classes", {}).get("names", ()) if run else ()
    return list(dict.fromkeys([*archive.labels.classes(), *modelled]))


def pictures(
    archive: Location | Archive,
    frames: range,
    run: str | None,
    enhanced: bool,
    size: int,
    outlined: bool = True,
) -> Iterator[Image.Image]:
    """Consecutive frames on one display curve for each sonar setting."""
    opened = open_archive(archive)
    found = open_run(opened, run) if run or enhanced or list_runs(opened) else None
    part, classes = None, class_names(opened, found)
    tones: dict[int, Tone] = {}
    for number in frames:
        frame, outlines = opened.frame(number), []
        samples, row = frame.samples, opened.index(number, number + 1)
        title = f"{opened.name}, frame {number} ({row['source'].iloc[0]})"
        if found and outlined:
            if number >= found.frames:
                raise ArchiveError(f"The run {found.name} ends before frame {number}.")
            if part != part_of(number):
                part = part_of(number)
                columns = ["frame", "class", "label", "label_origin", "track_id"]
                table, cells = labelled_part(found, part, columns), found.cells(part)
            own = table[table["frame"] == number]
            outlines = [
                Outline(cells[place], name, "" if pd.isna(track) else str(track))
                for place, name, track in zip(
                    own.index, shown_names(own), own["track_id"], strict=True
                )
            ]
            title += f": {len(own)} segment{'s' * (len(own) != 1)}"
            samples = enhanced_frame(found, row) if enhanced else samples
        tone = tones.setdefault(row["group"].iloc[0], Tone.of(samples))
        yield draw_frame(samples, frame.geometry, outlines, title, size, tone=tone, classes=classes)


def shown_names(rows: pd.DataFrame) -> list[str]:
    """A person's label, else the model's class, else any other label."""
    own = rows["label"].where(rows["label_origin"] == "person")
    return own.fillna(rows["class"]).fillna(rows["label"]).fillna("").tolist()


def enhanced_frame(run: Run, row: pd.DataFrame) -> NDArray[Any]:
    """The frame of one index row as the run corrected it, without padding."""
    from fls_gpu.pipeline.parts import batches

    detector, frames, _ = next(batches(run, row, choose_device("cpu")))
    return detector.enhance(frames)[0, : row["bins"].iloc[0]]
