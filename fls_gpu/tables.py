"""Reads users' tables, as spreadsheets save them."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fls_gpu import schema
from fls_gpu.dates import parse_times
from fls_gpu.errors import SourceError, example
from fls_gpu.spreadsheets import GUARDED

HEAD_ROWS = 100  # the header is looked for in this many rows
NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
ISO_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?Z?"
AMBIGUOUS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # a thousand and more, or one and a bit
TOTAL = re.compile(r"(?i)\s*(grand )?totals?:?\s*")
UNIT = re.compile(
    r"(?i)\s*([(\[].*[)\]]|-|°|%|[cmk]?m[²2]?|m?s|px|pixels|deg(rees)?|rad(ians)?|utc|)\s*"
)
NUMBER = {
    mark: rf"(?i)[+-]?(((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"(e[+-]?\d+)?|inf)"
    for mark, group in (".,", ",.")
}


def column_name(heading: str) -> str:
    """A heading in lower case, with `_` between its words."""
    return re.sub(r"[\s_-]+", "_", heading.strip().lstrip("#'").strip().lower())


def read_table(
    path: str | Path,
    required: Collection[str] = (),
    text: Collection[str] = (),
    *,
    numeric: Collection[str] = (),
    lines: bool = False,
) -> pd.DataFrame:
    """A CSV, TSV or Parquet file, with its headings passed through `column_name`.

    Columns in `text` stay text and those in `numeric` must hold numbers; the segment table's
    columns count as one or the other. Any other column is numbers if all its values are. Empty
    cells are missing values. With `lines`, the index holds each row's line in the file.
    """
    path = Path(path)
    declared = {name: column.dtype for name, column in schema.COLUMNS.items() if name != "time"}
    text = {*text, *(name for name in declared if declared[name] == "str")} - {*numeric}
    numeric = {*numeric, *declared} - text
    with reading(path):
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise SourceError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
        if path.suffix.lower() in (".parquet", ".pq") or path.is_dir():
            table = pd.read_parquet(path).rename(columns=lambda name: column_name(str(name)))
            table.index = pd.RangeIndex(1, len(table) + 1)
            _check_names(path, list(table.columns), required)
            for name in text & {*table.columns}:
                table[name] = table[name].astype("string").astype(object).fillna("").astype(str)
                table[name] = table[name].mask(table[name] == "")
        else:
            table, delimiter = _cells(path, required)
            table = _typed(path, table, delimiter, text, numeric)
    for name in numeric & {*table.columns}:
        if declared.get(name) == "float64" and table[name].dtype == np.int64:
            table[name] = table[name].astype(np.float64)
    return table if lines else table.reset_index(drop=True)


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turn a failure to read or decode a user's file into a message."""
    try:
        yield
    except UnicodeDecodeError:
        raise SourceError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise SourceError(f"Cannot read {path}: {error}. Check the file.") from None


def _check_names(path: Path, names: list[str], required: Collection[str]) -> None:
    if missing := [name for name in required if name not in names]:
        raise SourceError(
            f"{path} has no column {', '.join(missing)}. Its columns are "
            f"{', '.join(names)[:300]}. Name the columns in a row above the values."
        )
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise SourceError(f"{path} has two columns called {twice[0]}. Rename or remove one.")


def _rows(path: Path, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, with their line numbers."""
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))  # outlines make long cells
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        line = 1
        for row in reader:
            if (
                reader.line_num > line
                and row[-1].endswith("\n")
                and delimiter in row[-1]
                and strict
            ):
                raise SourceError(f"{path}, line {line}: a quote is never closed. Close it.")
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1


def _header(path: Path, required: Collection[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the header's line and its names: the row that best heads the rows below."""
    candidates = []
    for delimiter in "\t;|,":
        rows = list(islice(_rows(path, delimiter, strict=False), HEAD_ROWS))
        for at, (line, row) in enumerate(rows):
            names = [column_name(cell) for cell in row]
            below = [len(other) for _, other in rows[at + 1 :]]
            rank = (
                sum(name in names for name in required),
                not below or np.median(below) >= sum(map(bool, names)) > 1,
                sum(bool(re.search(r"[^\W\d]", name)) for name in names),
            )
            candidates.append((rank, delimiter, line, names))
            if any(re.fullmatch(r"[+-]?[\d.,]+", cell.strip()) for cell in row) and at > 20:
                break
    if not candidates:
        raise SourceError(f"{path} is empty. It needs a row of column names, then the values.")
    last = max(line for _, _, line, _ in candidates)
    # A last row heads nothing, so it is the header only when nothing above it could be.
    best = max(candidates, key=lambda c: (c[0][0], c[0][1] and c[2] < last, c[0][2], -c[2]))
    return best[1:]


def _cells(path: Path, required: Collection[str]) -> tuple[pd.DataFrame, str]:
    """The named columns as text, indexed by line."""
    delimiter, start, names = _header(path, required)
    _check_names(path, names, required)
    width = max((at + 1 for at, name in enumerate(names) if name), default=0)

    def body() -> Iterator[list[Any]]:
        for line, row in _rows(path, delimiter, strict=True):
            if line <= start or (row[0].startswith("#") and len(row) < width):
                continue
            if len(row) < width or any(map(str.strip, row[width:])):
                raise SourceError(
                    f"{path}, line {line}: {len(row)} cells under {width} column names. Give "
                    f"each column a cell, close every quote, and quote text with {delimiter!r}."
                )
            if row[0].strip().lower() != names[0] or list(map(column_name, row)) != names:
                yield [line, *row[:width]]

    rows, chunks = body(), []
    fields = pa.schema([("", pa.int64()), *((name, pa.string()) for name in names[:width])])
    while chunk := list(islice(rows, 20_000)):
        chunks.append(pa.record_batch(list(map(list, zip(*chunk, strict=True))), schema=fields))
    line, *columns = pa.Table.from_batches(chunks, fields).columns
    table = pd.DataFrame(
        {name: cells.to_pandas() for name, cells in zip(names, columns, strict=False) if name}
    )
    table = table.set_axis(line.to_numpy())
    if len(table) > 1 and TOTAL.fullmatch(table.iloc[-1].iloc[0]):
        table = table.iloc[:-1].copy()
    if len(table) > 1 and all(map(UNIT.fullmatch, table.iloc[0])):
        # A row of units is left out, but radians must not pass for degrees.
        radians = {name: f"{name}_(rad)" for name in table if "rad" in table[name].iloc[0].lower()}
        table = table.iloc[1:].rename(columns=radians)
    return table, delimiter


def _typed(
    path: Path, table: pd.DataFrame, delimiter: str, text: Collection[str], numeric: Collection[str]
) -> pd.DataFrame:
    """Text as numbers where it is numbers. One decimal mark serves a whole file."""
    numbers: dict[str, pd.Series[str]] = {}
    marks: dict[str, str] = {}  # the decimal marks that values prove, each with an example
    doubts: dict[str, str] = {}
    for name in table.columns:
        cells = table[name].astype("string[pyarrow]")
        if name not in text:
            values = cells.str.strip().replace({"\u2212": "-", "[\xa0\u202f]": " "}, regex=True)
            values = values[~values.str.lower().isin(NO_NUMBER)]
            fits = {mark: values.str.fullmatch(pattern) for mark, pattern in NUMBER.items()}
            bad = values[~(fits["."] | fits[","])]
            if bad.empty:
                numbers[name] = values
                for mark, other in (".,", ",."):
                    if (sure := fits[mark] & ~fits[other]).any():
                        marks.setdefault(mark, example(values[sure]))
                    unsure = values.str.fullmatch(AMBIGUOUS.replace(".,", mark))
                    if unsure.any():
                        doubts.setdefault(mark, example(values[unsure]))
                continue
            if name in numeric:
                raise SourceError(f"{path}, {example(bad)} is not a number. Correct or clear it.")
            if values.str.fullmatch(ISO_TIME).all():
                table[name] = pd.Series(parse_times(values, str(path)), values.index)
                continue
        guarded = cells.str.startswith("'") & cells.str[1:].str.contains(GUARDED)
        cells = cells.str.strip().mask(guarded, cells.str[1:])
        table[name] = cells.astype(str).mask(cells == "")
    if len(marks) > 1:
        raise SourceError(f"{path} mixes decimal marks ({'; '.join(marks.values())}). Use one.")
    doubt = doubts.get(",") or (doubts.get(".") if delimiter == ";" else None)
    if doubt and not marks:
        raise SourceError(
            f"{path}, {doubt} may have a decimal mark or a thousands separator. Save the table "
            "with commas between cells, decimal points and no thousands separators."
        )
    for name, values in numbers.items():
        values = values.str.replace("[. ']" if "," in marks else "[, ']", "", regex=True)
        values = values.str.replace(",", ".").str.removeprefix("+")
        whole = len(values) and values.str.fullmatch(r"-?(\d{1,18}|[1-8]\d{18})").all()
        parsed = pc.cast(pa.array(values), pa.int64() if whole else pa.float64())
        table[name] = pd.Series(parsed.to_numpy(), values.index)
    return table
