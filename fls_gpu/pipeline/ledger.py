"""What an archive already holds of each source, so that ingesting again adds only what is new."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
from xxhash import xxh3_64

from fls_gpu.errors import SettingsError
from fls_gpu.pipeline.layout import Origin
from fls_gpu.readers import ReadOptions
from fls_gpu.store.archive import Archive
from fls_gpu.store.files import Files

BLOCK = 1 << 18
MAX_BLOCKS = 1024  # of a larger file only this many are hashed, evenly spread


@dataclass(frozen=True)
class Held:
    """The frames of one source that the archive has: (position, digest of the samples)."""

    frames: frozenset[tuple[int, int]] = frozenset()
    unchanged: bool = False
    whole: bool = False


def identify(path: str, options: ReadOptions) -> Origin:
    """A source, with a fingerprint of its name and content that survives copying."""
    name = path.replace("\\", "/").rstrip("/").rsplit("/", 1)[-1]
    path_text, name = (text.encode(errors="replace").decode() for text in (path, name))
    hasher = xxh3_64(repr((name, options.topic, options.variable)).encode())
    if Path(path).is_file():
        size = Path(path).stat().st_size
        hasher.update(b"%d" % size)
        with Path(path).open("rb") as file:
            for offset in range(0, size, max(BLOCK, size // MAX_BLOCKS)):
                file.seek(offset)
                hasher.update(file.read(BLOCK))
    else:  # a folder's listing does not tell recordings apart, so its place counts too
        listing = Files.at(path).fs.find(path, detail=True)
        hasher.update(repr(sorted((key, entry["size"]) for key, entry in listing.items())).encode())
    given = {key: value for key, value in asdict(options).items() if value}
    return Origin(path_text, name, hasher.intdigest(), json.dumps(given, sort_keys=True))


class Ledger:
    """Looks up the sources of one ingest."""

    def __init__(self, archive: Archive, paths: list[str]) -> None:
        columns = ["path", "fingerprint", "options", "position", "digest"]
        rows = pd.concat([archive.index(0, 0)[columns], *archive.index_parts(columns)])
        self.columns = {name: rows[name].to_numpy() for name in columns}
        self.by_path = rows.groupby("path").indices
        self.by_fingerprint = rows.groupby("fingerprint").indices
        self.doubtful = set(archive.skipped)
        self.partial = set(archive.partial)
        self.claimed = set(paths)

    def held(self, origin: Origin) -> Held:
        """A source is known by its path or, if it was moved or copied, by its fingerprint."""
        path: str | None = origin.path
        same = self.by_fingerprint.get(origin.fingerprint, [])
        if path not in self.by_path:
            # Two files of one ingest that happen to be alike, such as black frames, both count.
            copies = dict.fromkeys(self.columns["path"][same].tolist())
            path = next((copy for copy in copies if copy not in self.claimed), None)
            if path is None:
                return Held()
            self.claimed.add(path)
        rows = [*self.by_path[path]]
        stream = _stream(origin.options)
        earlier = {text for text in set(self.columns["options"][rows]) if _stream(text) == stream}
        if not earlier:
            return Held()
        if origin.options not in earlier:
            raise SettingsError(
                f"{origin.path} is already in the archive, read with other options "
                f"({earlier.pop()}). Frames never change: ingest it into a new archive."
            )
        rows = [row for row in rows if self.columns["options"][row] == origin.options]
        unchanged = bool((self.columns["fingerprint"][rows] == origin.fingerprint).all())
        frames = zip(
            *(self.columns[name][rows].tolist() for name in ("position", "digest")), strict=True
        )
        whole = len(same) and origin.fingerprint not in self.partial and path not in self.doubtful
        return Held(frozenset(frames), unchanged, bool(whole))


def _stream(options: str) -> tuple[str | None, str | None]:
    """Which of a file's several streams of frames was read."""
    given = json.loads(options)
    return given.get("topic"), given.get("variable")
