"""Keeps a command's output from replacing an archive, or anything that it was made from."""

from collections.abc import Iterable
from pathlib import Path

from fls_gpu.errors import SettingsError
from fls_gpu.store.archive import MANIFEST, Archive, Location

ARCHIVE_ENTRIES = (MANIFEST, "frames.zarr", "index", "sums", "runs", "labels.sqlite")


def safe_output(
    output: Location, inputs: Iterable[Archive | Location] = (), *, folder: bool = False
) -> Path:
    """The path of a file, or of a `folder`, if writing it harms none of the user's data."""
    if "://" in str(output):
        raise SettingsError(f"Cannot write {output}. Give a local path, then copy the result.")
    path = Path(output).expanduser().resolve()
    for inner in (path, *path.parents):
        reserved = inner.name.lower().startswith(ARCHIVE_ENTRIES[-1])
        reserved |= inner.name.lower() in ARCHIVE_ENTRIES
        if _is_archive(inner.parent) and reserved:
            raise SettingsError(f"{output} belongs to an archive. Choose another output.")
    if _is_archive(path):
        raise SettingsError(f"{output} is an archive. Choose another output.")
    if path.exists() and path.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise SettingsError(f"{output} is a {found}. Give the name of a {wanted} to write.")
    if path.exists() and not folder:
        own = {str(path), *map(str, path.parents)}
        if any(own & _sources(one) for one in inputs):
            raise SettingsError(
                f"{output} is, or lies in, a source of this data. Choose another output."
            )
    return path


def _is_archive(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / "index").is_dir()


def _sources(one: Archive | Location) -> set[str]:
    """A file's own path, or those of an archive's recordings and imported labels."""
    if not isinstance(one, Archive):
        return {str(Path(one).expanduser().resolve())}
    history = one.labels.history(-1)
    recordings = (path for part in one.index_parts(["path"]) for path in part["path"].unique())
    return {*recordings, *history["note"][history["kind"] == "import"]}
