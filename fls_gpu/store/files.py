"""A folder, local or behind an fsspec URL, in which every write is atomic."""

import json
import os
import uuid
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from fls_gpu.errors import ArchiveError

PARTIAL = ".partial"


@dataclass(frozen=True)
class Files:
    """Names are relative to `url`, with forward slashes."""

    url: str

    @classmethod
    def at(cls, location: "str | os.PathLike[str]") -> "Files":
        """The folder at a path or URL, named so that another process finds the same one."""
        text = os.fspath(location)
        if "://" in text and not text.startswith("file://"):
            return cls(text.rstrip("/"))
        return cls(str(Path(text.removeprefix("file://")).expanduser().resolve()))

    @property
    def local(self) -> bool:
        return "://" not in self.url

    @cached_property
    def fs(self) -> Any:
        if self.local:
            return fsspec.filesystem("file")
        try:
            return fsspec.core.url_to_fs(self.url, use_listings_cache=False)[0]
        except (ImportError, ValueError) as error:
            raise ArchiveError(
                f"Cannot open {self.url}: {error}. For s3:// install the extra `s3`."
            ) from error

    def __truediv__(self, name: str) -> "Files":
        return Files(self.path(name))

    def __reduce__(self) -> tuple[Any, ...]:
        return Files, (self.url,)

    def path(self, name: str) -> str:
        return f"{self.url}/{name}" if name else self.url

    def exists(self, name: str = "") -> bool:
        return bool(self.fs.exists(self.path(name)))

    def names(self, folder: str = "") -> list[str]:
        """What a folder holds, without unfinished writes; nothing if it does not exist."""
        try:
            paths = self.fs.ls(self.path(folder), detail=False)
        except FileNotFoundError:
            return []
        return sorted(path.rsplit("/", 1)[-1] for path in paths if not path.endswith(PARTIAL))

    def read(self, name: str, start: int | None = None, stop: int | None = None) -> bytes:
        return bytes(self.fs.cat_file(self.path(name), start=start, end=stop))

    def write(self, name: str, *pieces: Any) -> None:
        """Replace a file with the pieces, joined. Readers see the old file or the whole new one."""
        if not self.local:
            self.fs.pipe_file(self.path(name), b"".join(pieces))
            return
        target = Path(self.path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        if self.exists(name):
            self.fs.rm(self.path(name), recursive=True)

    def sweep(self, deep: bool = True) -> None:
        """Delete the unfinished writes of a killed process. The caller holds the folder's lock."""
        if self.local:
            for partial in Path(self.url).glob(f"{'**/' * deep}.*{PARTIAL}"):
                partial.unlink()

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise ArchiveError(
                f"{self.path(name)} is damaged ({error}). Restore it from a copy."
            ) from error

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1).encode())

    def read_table(self, name: str, holds: str, columns: list[str] | None = None) -> pa.Table:
        """A Parquet file; `holds` says what is lost if it is missing or damaged."""
        try:
            file = pq.ParquetFile(pa.BufferReader(self.read(name)), page_checksum_verification=True)
            return file.read(columns, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise ArchiveError(
                f"{self.path(name)}, which holds {holds}, is missing or damaged. "
                "Restore it from a copy, or delete its run and run again."
            ) from error

    def write_table(self, name: str, table: pa.Table) -> None:
        texts = [field.name for field in table.schema if "string" in str(field.type)]
        sink = pa.BufferOutputStream()
        pq.write_table(
            table.replace_schema_metadata(None),
            sink,
            use_dictionary=texts,
            write_page_checksum=True,
        )
        self.write(name, sink.getvalue())
