"""Pairs the image names in label files with the names of an archive's sources."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from fls_gpu.errors import SourceError

SUFFIX = re.compile(r"\.(png|jpe?g|tiff?|bmp|pgm|txt|xml|aris|ddf|oculus|bag|mcap|avi|mp4|nc|h5)$")
# What data sets append to tell a frame from its mask, and what Roboflow appends to both.
ROLE = re.compile(
    r"([_ .-](annotated|annotations?|raw|masks?|labels?|gt|seg|img|image)"
    r"|(_(png|jpe?g|bmp|tiff?))?\.rf\.[0-9a-z]+)$"
)


def match_names(names: Iterable[str], sources: Iterable[str]) -> dict[str, str]:
    """For each name that has one, its source. Either may be a path.

    File names are compared whole, then without case and suffix, then without an ending such as
    `_mask`. Shared folder names settle a tie.
    """
    tiers: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
    for source in dict.fromkeys(sources):
        for tier, key in zip(tiers, _keys(source), strict=True):
            tier[key].append(source)
    matched = {}
    for name in dict.fromkeys(names):
        candidates = (tier[key] for tier, key in zip(tiers, _keys(name), strict=True))
        found = next(filter(None, candidates), [])
        if len(found) > 1:
            shared = [_likeness(name, source) for source in found]
            most = max(shared)
            found = [source for source, n in zip(found, shared, strict=True) if n == most]
        if len(found) > 1:
            raise SourceError(
                f"The labels of {name} fit both {found[0]} and {found[1]}. Give the images "
                "different names, or keep them in different archives."
            )
        if found:
            matched[name] = found[0]
    return matched


def _parts(name: str) -> list[str]:
    return re.split(r"[/\\]", unicodedata.normalize("NFC", name.strip()))


def _keys(name: str) -> tuple[str, str, str]:
    file = _parts(name)[-1]
    stem = SUFFIX.sub("", SUFFIX.sub("", file.casefold()))  # a.png.txt labels a.png
    return file, stem, ROLE.sub("", stem)


def _likeness(name: str, source: str) -> tuple[int, bool]:
    """How many folder names two paths share, and whether the one ends with the other's folders."""
    ours, theirs = ([part.casefold() for part in _parts(path)[:-1]] for path in (name, source))
    return len({*ours} & {*theirs}), theirs[-len(ours) :] == ours
