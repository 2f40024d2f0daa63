"""Finds the label files at a path, with their format and class names."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from fls_gpu.annotations import coco, per_image, table
from fls_gpu.annotations.annotation import Annotation, Classes, parsing
from fls_gpu.errors import SettingsError, SourceError

FORMATS = {
    "coco": ((".json",), coco.read),
    "yolo": ((".txt",), per_image.read_yolo),
    "xml": ((".xml",), per_image.read_xml),
    "masks": ((".png", ".bmp", ".tif", ".tiff", ".pgm"), per_image.read_mask),
    "csv": ((".csv", ".tsv", ".parquet"), table.read),
}
NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml", "data.yml")
NO_LABELS = ("classes", "train", "val", "valid", "test", "trainval", "license", "notes")
NO_MASKS = ("images", "jpegimages", "frames")

Names = Sequence[str] | Classes


def read_annotations(
    path: str | Path,
    *,
    format: str | None = None,
    classes: Names | str | Path | None = None,
) -> Iterator[Annotation]:
    """Every object in a label file, or in a folder of them and its subfolders.

    `classes` names class numbers: a list, a mapping, or a file of names. By default it is such a
    file beside or above the labels.
    """
    path = Path(path).absolute()
    format, files = _find(path, format)
    given = _read_names(Path(classes)) if isinstance(classes, str | Path) else classes

    @cache
    def numbered(folder: Path) -> Classes | None:
        names = given
        if not names and format in ("yolo", "masks"):
            nearby = (
                above / name for above in (folder, *folder.parents)[:3] for name in NAME_FILES
            )
            names = next((_read_names(file) for file in nearby if file.is_file()), None)
        if not names:
            return None
        if isinstance(names, Mapping):
            return names
        return per_image.mask_classes(list(names)) if format == "masks" else dict(enumerate(names))

    return (found for file in files for found in FORMATS[format][1](file, numbered(file.parent)))


def _find(path: Path, format: str | None) -> tuple[str, list[Path]]:
    if format is not None and format not in FORMATS:
        raise SettingsError(f"{format!r} is no label format. Use one of {', '.join(FORMATS)}.")
    if not path.exists():
        raise SourceError(f"{path} does not exist. Give a label file or a folder of them.")
    if path.is_file() and format:
        return format, [path]
    found: dict[str, list[Path]] = {}
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        parts = [part.lower() for part in file.relative_to(path).parts]
        if any(part.startswith((".", "__macosx")) for part in parts) or not file.is_file():
            continue
        for name, (suffixes, _) in FORMATS.items():
            if file.suffix.lower() in suffixes and not (parts and _is_other(name, parts)):
                found.setdefault(name, []).append(file)
    # Beside other label files, pictures are the frames unless their path says "mask".
    pictures = (str(file.relative_to(path)).lower() for file in found.get("masks", ()))
    if format is None and len(found) > 1 and not any("mask" in name for name in pictures):
        found.pop("masks", None)
    if format is None and len(found) > 1:
        raise SourceError(
            f"{path} holds labels in several formats ({', '.join(found)}). Choose one with "
            "--format, or give its own file or folder."
        )
    format = format or next(iter(found), None)
    if format is None or format not in found:
        raise SourceError(
            f"{path} holds no {format or 'known'} label files. Give COCO .json, YOLO .txt, box "
            ".xml, mask .png or .csv files."
        )
    return format, found[format]


def _is_other(format: str, parts: list[str]) -> bool:
    """Whether a file in a data set has a label format's suffix but another purpose."""
    if format == "masks":
        return any(part in NO_MASKS for part in parts[:-1])
    stem = parts[-1].partition(".")[0]
    return stem in ("readme", "notes") or (format == "yolo" and stem in NO_LABELS)


def _read_names(path: Path) -> Names:
    with parsing(path):
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() not in (".yaml", ".yml"):
            names = [line.strip() for line in text.strip().splitlines()]
            if "" in names:
                raise ValueError(f"line {names.index('') + 1} is blank, so numbering is unclear")
            return names
        import yaml

        try:  # BaseLoader keeps names such as `no` and `007` as text
            listed = yaml.load(text, yaml.BaseLoader)["names"]
        except yaml.YAMLError as error:
            raise ValueError(error) from None
        pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
        if isinstance(listed, str) or not all(isinstance(name, str) for _, name in pairs):
            raise ValueError("`names` must list the classes")
        if isinstance(listed, dict):
            return {int(number): name for number, name in listed.items()}
        return list(listed)
