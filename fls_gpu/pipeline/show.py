"""Pictures of an archive's frames, with a run's segments."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from fls_gpu.backend import choose_device
from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.pipeline.results import labelled_part
from fls_gpu.render import Outline, Tone, draw_frame
from fls_gpu.store.archive import Archive, Location, open_archive
from fls_gpu.store.runs import Run, list_runs, open_run, part_of
from fls_gpu.tables import replacing


def show(
    archive: Location | Archive,
    frame: int = 0,
    output: Location | None = None,
    *,
    run: str | None = None,
    enhanced: bool = False,
    size: int = 1400,
) -> Image.Image:
    """One frame as a fan, with its segments if the archive has a run; saved to `output` if given."""
    picture = next(pictures(archive, range(frame, frame + 1), run, enhanced, size))
    if output is not None:
        kind = Image.registered_extensions().get(Path(output).suffix.lower())
        if kind not in ("PNG", "JPEG", "TIFF", "WEBP"):
            raise SettingsError(f"Cannot write a picture as {output}. Name it .png or .jpg.")
        with replacing(Path(output)) as partial:
            picture.save(partial, kind)
    return picture


def pictures(
    archive: Location | Archive, frames: range, run: str | None, enhanced: bool, size: int
) -> Iterator[Image.Image]:
    """Consecutive frames on one display curve."""
    opened = open_archive(archive)
    found = open_run(opened, run) if run or enhanced or list_runs(opened) else None
    part, tone, classes = None, None, opened.labels.classes()
    if found:
        classes += [n for n in found.record.get("classes", {}).get("names", ()) if n not in classes]
    for number in frames:
        frame, outlines = opened.frame(number), []
        samples, row = frame.samples, opened.index(number, number + 1)
        title = f"{opened.name}, frame {number} ({row['source'].iloc[0]})"
        if found:
            if number >= found.frames:
                raise ArchiveError(f"The run {found.name} ends before frame {number}.")
            if part != part_of(number):
                part = part_of(number)
                columns = ["frame", "class", "label", "label_origin", "track_id"]
                table, cells = labelled_part(found, part, columns), found.cells(part)
            own = table[table["frame"] == number]
            outlines = [
                Outline(cells[place], name, "" if pd.isna(track) else str(track))
                for place, name, track in zip(own.index, _names(own), own["track_id"], strict=True)
            ]
            title += f": {len(own)} segment{'s' * (len(own) != 1)}"
            samples = enhanced_frame(found, row) if enhanced else samples
        tone = tone or Tone.of(samples)
        yield draw_frame(samples, frame.geometry, outlines, title, size, tone=tone, classes=classes)


def _names(rows: pd.DataFrame) -> list[str]:
    """A person's label, else the model's class, else any other label."""
    own = rows["label"].where(rows["label_origin"] == "person")
    return own.fillna(rows["class"]).fillna(rows["label"]).fillna("").tolist()


def enhanced_frame(run: Run, row: pd.DataFrame) -> NDArray[Any]:
    """The frame of one index row as the run corrected it, without padding."""
    from fls_gpu.pipeline.parts import batches

    detector, frames, _ = next(batches(run, row, choose_device("cpu")))
    return detector.enhance(frames)[0, : row["bins"].iloc[0]]
