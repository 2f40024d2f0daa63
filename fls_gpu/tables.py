"""Users' tables, as spreadsheets save and open them."""

import csv
import re
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from fls_gpu import schema
from fls_gpu.errors import FlsError, SourceError

HEAD_ROWS = 100  # the header is looked for in this many rows
# Text that a spreadsheet would run, or that reading would trim, is written after an apostrophe.
GUARDED = r"(?s)^'*[=+\-@\s]|\s$"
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


def example(values: "pd.Series[Any]") -> str:
    """The first of some cells that are indexed by line, for a message."""
    return f"line {values.index[0]}: {values.name or 'the value'} {str(values.iloc[0])[:60]!r}"


def parse_times(
    values: Iterable[Any], where: str = "The table", day_first: bool | None = None
) -> NDArray[np.datetime64]:
    """Dates with times, or counts since 1970, as UTC in nanoseconds. No zone means UTC.

    Messages start with `where`, and take the index of a Series for line numbers.
    """
    given = values if isinstance(values, pd.Series) else pd.Series(list(values))
    known = given.dropna()
    if pd.api.types.is_numeric_dtype(known):
        # From 1973 to 2096, seconds, milli-, micro- and nanoseconds do not overlap.
        typical = known.median() if len(known) else 0
        unit = 1000 ** sum(bool(typical > limit) for limit in (1e11, 1e14, 1e17))
        known_ok = known[known.between(1e8 * unit, 4e9 * unit)]
        whole = known_ok.astype(np.int64)
        part = ((known_ok - whole) * 1e6 / unit).round().astype(np.int64) * 1000
        times = pd.to_datetime(whole * (10**9 // unit) + part, utc=True).reindex(known.index)
    elif pd.api.types.is_datetime64_any_dtype(known):
        times = pd.to_datetime(known, utc=True)
    else:
        known = known.astype(str).str.strip()
        words = known.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
        words = words.str.replace(r"\s*(?:UTC|GMT)\s*([+-]\d)", r" \1", regex=True)
        words = _year_first(words, where, day_first)
        times = pd.to_datetime(words, format="ISO8601", utc=True, errors="coerce")
        # The lenient parser would give a time without a date today's.
        dated = r"\d{4}[-/.]\d\d?[-/.]\d|\d[-. ]*[A-Za-z]{3,}[-., ]+\d\d|[A-Za-z]{3}.*\d.*\d{4}"
        fussy = times.isna() & ~words.str.contains(dated)
        form = "mixed" if times.isna().any() else "ISO8601"
        times = pd.to_datetime(words.mask(fussy), format=form, utc=True, errors="coerce")
    if len(bad := known[~times.dt.year.between(1900, 2200)]):
        raise SourceError(
            f"{where}, {example(bad)} is not a date with a time. Write it as "
            "2024-03-15 14:30:05 (UTC), or as seconds since 1970."
        )
    return np.asarray(times.dt.tz_localize(None).reindex(given.index), "datetime64[ns]")


def _year_first(words: "pd.Series[str]", where: str, day_first: bool | None) -> "pd.Series[str]":
    """Dates such as 15/03/2024 as 2024-03-15. One order serves a whole column."""
    parts = words.str.extract(r"^\D*?(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?!\d),?(.*)")
    parts = parts[~words.str.match(r"\d{4}")].dropna()
    if parts.empty:
        return words
    first, second = parts[0].astype(int), parts[2].astype(int)
    if day_first is None:
        day_first = bool((first > 12).any() or ((parts[1] == ".").all() and (second <= 12).all()))
        if not day_first and (second <= 12).all() and (first != second).any():
            raise SourceError(
                f"{where}, {example(words[parts.index[first != second]])} may give the day or "
                "the month first. Write dates as year-month-day, such as 2024-03-15."
            )
    day, month = (parts[0], parts[2]) if day_first else (parts[2], parts[0])
    year = parts[3].where(parts[3].str.len() == 4, "20" + parts[3])
    dates = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[4]
    return dates.reindex(words.index).fillna(words)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path for a new file or folder, which becomes `path` once the writing has succeeded."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FlsError(f"Cannot write {path}: {error}. Check the folder and its space.") from None


def write_csv(frames: Iterable[pd.DataFrame], path: str | Path) -> int:
    """Write tables with the same columns as one CSV file, and return the number of rows."""
    rows, columns = 0, None
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        for frame in frames:
            options = pyarrow.csv.WriteOptions(include_header=columns is None)
            columns = list(frame.columns) if columns is None else columns
            table = pa.Table.from_pandas(frame[columns], preserve_index=False)
            names = _guard(pa.array(table.column_names, pa.string())).to_pylist()
            pyarrow.csv.write_csv(pa.table(list(map(_guard, table.columns)), names), file, options)
            rows += len(frame)
    return rows


def _guard(cells: Any) -> Any:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells
    risky = pc.match_substring_regex(cells, GUARDED)
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
