"""Find the recordings among files and folders, and tell their formats."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fls_gpu.errors import SourceError
from fls_gpu.frame import Skipped
from fls_gpu.readers.options import ReadOptions

# Each reader's module, and the suffixes that it reads.
FORMATS = {
    "images": ".png .jpg .jpeg .bmp .pgm .ppm .pnm .tif .tiff",
    "arrays": ".npy .nc .nc4 .cdf .h5 .hdf5 .hdf .zarr",
    "soundmetrics": ".aris .ddf",
    "oculus": ".oculus",
    "ros": ".bag .mcap .db3",
    "video": ".avi .mp4 .m4v .mov .mkv .webm .wmv .mpg .mpeg .mts .ogv",
}
_BY_SUFFIX = {suffix: name for name, suffixes in FORMATS.items() for suffix in suffixes.split()}
_BY_MAGIC = {b"DDF": "soundmetrics", b"\x44\x33\x22\x11": "oculus", b"#ROSBAG": "ros"}
_OCULUS_PING = re.compile(rb"SO....\x23\x00[\x00-\x02]\x00", re.DOTALL)
_CLOSED = {
    ".son": "BlueView's .son format is closed. Open the file in ProViewer, export its frames as "
    "grey images or video, and ingest those with --sonar blueview-p900 or blueview-m900",
    **{
        suffix: f"Tritech's {suffix} format is not read. Open the log in Genesis or the Gemini "
        "software, export its frames as grey images or video, and ingest those with --sonar gemini"
        for suffix in (".glf", ".ecd")
    },
}
_JUNK = {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information"}
_LABEL_FOLDER = re.compile(r"(.*[-_ ])?(masks|labels|annotations)", re.IGNORECASE)
_DIGITS = re.compile(r"(\d+)")


def is_junk(name: str) -> bool:
    """Whether a file is hidden or an operating system's own."""
    return name.startswith(".") or name.lower() in _JUNK


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A key that puts frame2 before frame10."""
    pieces = _DIGITS.split(name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def format_of(source: str) -> str:
    """The module that reads a source."""
    if "://" in source:
        return "arrays"
    suffix = os.path.splitext(source)[1].lower()  # noqa: PTH122, as a Path for each file is slow
    if suffix in _CLOSED:
        raise SourceError(_CLOSED[suffix])
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if Path(source).is_dir():
        if name := _folder_format(Path(source)):
            return name
    else:
        with Path(source).open("rb") as file:
            head = file.read(1 << 20 if suffix in (".raw", ".bin", ".dat") else 64)
        if name := next((v for magic, v in _BY_MAGIC.items() if head.startswith(magic)), None):
            return name
        if _OCULUS_PING.search(head):  # a capture can begin in the middle of a packet
            return "oculus"
    raise SourceError("not a format that holds sonar frames; docs/formats.md lists those read")


def find_sources(
    paths: Sequence[str], options: ReadOptions | None = None
) -> Iterator[str | Skipped]:
    """Each recording under the paths, once, in their order and then in natural name order."""
    names = [os.fspath(path).removeprefix("file://") for path in paths]
    for name in names:
        if "://" not in name and not (name and os.path.exists(Path(name).expanduser())):  # noqa: PTH110
            raise SourceError(f"{name} does not exist. Check the path.")
    return _find(names)


def _find(names: list[str]) -> Iterator[str | Skipped]:
    seen: set[str] = set()
    for name in names:
        if "://" in name:
            if name.rstrip("/") not in seen:
                seen.add(name.rstrip("/"))
                yield name.rstrip("/")
            continue
        path = Path(os.path.abspath(Path(name).expanduser()))  # noqa: PTH100, to keep a link's name
        if path.is_dir():
            yield from _walk(path, seen)
        elif not (path.name.startswith("._") or path.name.lower() in _JUNK):
            yield from _file(str(path), os.path.realpath(path), path.is_file(), seen)


def _folder_format(folder: Path) -> str | None:
    if any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup")):
        return "arrays"
    bag = (folder / "metadata.yaml").is_file()
    return (
        "ros"
        if bag and any(f.name.endswith((".db3", ".mcap", ".zstd")) for f in folder.iterdir())
        else None
    )


def _file(path: str, real: str, regular: bool, seen: set[str]) -> Iterator[str | Skipped]:
    if real in seen:
        return
    seen.add(real)
    try:
        if not regular:
            raise SourceError("not a regular file")
        format_of(path)
    except (SourceError, OSError) as error:
        yield Skipped(path, getattr(error, "strerror", None) or str(error))
    else:
        yield path


def _walk(folder: Path, seen: set[str]) -> Iterator[str | Skipped]:
    real = os.path.realpath(folder)
    if real in seen:
        return
    seen.add(real)
    try:
        if (folder / "manifest.json").exists() and (folder / "frames.zarr").exists():
            yield Skipped(str(folder), "an archive, not a recording")
            return
        if _folder_format(folder):
            yield str(folder)
            return
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not is_junk(entry.name)]
    except OSError as error:
        yield Skipped(str(folder), error.strerror or str(error))
        return
    for entry in sorted(entries, key=lambda entry: natural_key(entry.name)):
        link = entry.is_symlink()
        if link and not os.path.exists(entry.path):  # noqa: PTH110
            yield Skipped(entry.path, "a link to nothing")
        elif not entry.is_dir():
            target = os.path.realpath(entry.path) if link else real + os.sep + entry.name
            yield from _file(entry.path, target, entry.is_file(), seen)
        elif _LABEL_FOLDER.fullmatch(entry.name):
            yield Skipped(entry.path, "taken for labels; name it as a source if it holds frames")
        else:
            yield from _walk(Path(entry.path), seen)
