"""Readers of recordings. Whatever the format, they yield the same frames, a part at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.frame import Frame, Skipped
from fls_gpu.readers.options import ReadOptions, sonar_presets, with_preset
from fls_gpu.readers.part import Part, describe
from fls_gpu.readers.sources import find_sources, format_of

__all__ = ["Part", "ReadOptions", "find_sources", "read", "sonar_presets", "split"]


def split(source: str, options: ReadOptions) -> list[Part]:
    """Parts that cover a source, each small enough for memory and readable on its own."""
    with _blaming(source):
        name = format_of(source)
        parts = import_module(f"{__name__}.{name}").split(source, with_preset(options))
        if not parts:
            raise SourceError("it holds no frames")
        return [replace(part, format=name) for part in parts]


def read(part: Part, options: ReadOptions) -> Iterator[Frame | Skipped]:
    """The frames of a part in order, with a report in the place of each damaged one."""
    offset = round(options.clock_offset * 1e9)
    with _blaming(part.source):
        for item in import_module(f"{__name__}.{part.format}").read(part, with_preset(options)):
            if offset and isinstance(item, Frame) and item.time is not None:
                item = replace(item, time=item.time + offset)
            yield item


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    """Name the source in every error. Decoders raise all kinds of them on damaged bytes."""
    try:
        yield
    except SettingsError as error:
        raise SettingsError(f"{source}: {error}") from None
    except ImportError as error:
        raise SourceError(
            f"{source}: reading it needs a package to be installed: {error}"
        ) from None
    except Exception as error:
        raise SourceError(f"{source}: {describe(error)}") from error
