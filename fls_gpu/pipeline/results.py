"""A run's rows together with the archive's labels."""

from collections.abc import Sequence

import pandas as pd

from fls_gpu import schema
from fls_gpu.errors import SettingsError
from fls_gpu.store.archive import Archive, Location
from fls_gpu.store.runs import Run, open_run

LABEL_COLUMNS = ["label", "label_origin"]


def labelled_part(run: Run, part: int, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """One part's rows, with the labels that they overlap, in the order of the schema."""
    own = columns and list({"frame", *columns} - {*LABEL_COLUMNS})
    table = run.segments(part, own)
    if columns is None or {*columns} & {*LABEL_COLUMNS}:
        store, stop = run.archive.labels, run.stop(part)
        labels, complete = store.read(part, stop), store.complete_frames(part, stop)
        matches = pd.DataFrame(None, table.index, LABEL_COLUMNS)
        if len(labels) or len(complete):
            from fls_gpu.store.matching import match_labels

            matches = match_labels(table["frame"], list(run.cells(part)), labels, complete)
        table = table.assign(**{name: matches[name].astype("str") for name in LABEL_COLUMNS})
    return table[columns or [name for name in schema.COLUMNS if name in table]]


def read_segments(
    archive: Location | Archive, run: str | None = None, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """A finished run's whole table, by default the latest run's."""
    opened = open_run(archive, run)
    known = [*opened.segments(0), *LABEL_COLUMNS]
    if unknown := [name for name in columns or () if name not in known]:
        raise SettingsError(f"No column {', '.join(unknown)}. The run has {', '.join(known)}.")
    wanted = None if columns is None else list(columns)
    return pd.concat([labelled_part(opened, p, wanted) for p in opened.parts], ignore_index=True)
