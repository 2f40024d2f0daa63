"""The errors that a user can cause, each with a message that gives cause and remedy."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


class FlsError(Exception):
    """A mistake in what was asked for. The command line prints it without a traceback."""


class SettingsError(FlsError):
    """An option or a setting is missing, unknown or out of range."""


class SourceError(FlsError):
    """A recording, label file or table cannot be read."""


class ArchiveError(FlsError):
    """An archive is missing, damaged, busy, or lacks what the command needs."""


class ModelError(FlsError):
    """A model cannot be trained, loaded or applied."""


class DeviceError(FlsError):
    """The device or cluster that was asked for cannot do the work."""


def example(values: "pd.Series[Any]") -> str:
    """The first of some cells that are indexed by line, for a message."""
    return f"line {values.index[0]}: {values.name or 'the value'} {str(values.iloc[0])[:60]!r}"
