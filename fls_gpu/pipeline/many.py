"""One command on several archives, where a bad one does not stop the rest."""

import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from fls_gpu.errors import ArchiveError, FlsError, ModelError, SettingsError
from fls_gpu.progress import log
from fls_gpu.store.archive import Archive
from fls_gpu.store.files import Files

T = TypeVar("T")


def as_list(locations: Any) -> list[Any]:
    """One path, or several, as a list."""
    return [locations] if isinstance(locations, str | os.PathLike | Archive) else list(locations)


class Several:
    """Collects the archives' errors, for `finish` to raise. A lone archive's is raised at once."""

    def __init__(self, archives: Any) -> None:
        named = as_list(archives)
        places = (one.files if isinstance(one, Archive) else Files.at(one) for one in named)
        self.archives = list(dict(zip(places, named, strict=True)).values())
        self.errors: list[FlsError] = []
        if not self.archives:
            raise SettingsError("Name at least one archive.")

    def map(self, step: Callable[[Any], T], items: Iterable[Any] | None = None) -> list[T]:
        """What `step` gives for each item, by default each archive, on which it succeeds."""
        results = []
        for item in self.archives if items is None else items:
            try:
                results.append(step(item))
            except (ArchiveError, ModelError) as error:
                if len(self.archives) == 1:
                    raise
                log.info("Going on without one archive: %s", error)
                self.errors.append(error)
        return results

    def finish(self) -> None:
        if self.errors:
            count = f"{len(self.errors)} of {len(self.archives)} archives failed"
            raise ArchiveError(
                "\n".join([f"{count}; any others are done.", *map(str, self.errors)])
            )
