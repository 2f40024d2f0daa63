"""The SQLite file behind the label store."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fls_gpu.errors import ArchiveError

FORMAT_VERSION = 1
APPLICATION_ID = 0x464C534C  # "FLSL"
WAIT_SECONDS = 120  # for another writer

# Rows are only added. `undone` is set once; `label` and `live` are derived from the history.
TABLES = """
CREATE TABLE state (revision INTEGER NOT NULL);
INSERT INTO state VALUES (0);
CREATE TABLE actions (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, note TEXT NOT NULL, size INTEGER NOT NULL,
    time INTEGER NOT NULL, undone INTEGER
);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY, action INTEGER NOT NULL, frame INTEGER NOT NULL,
    outline INTEGER NOT NULL,  -- a hash of kind and spans
    spans BLOB, kind TEXT, box BLOB,
    origin INTEGER,  -- the position in ORIGINS
    given TEXT,  -- the class as it was given, or NULL where the outline's label was removed
    label TEXT,  -- the class after renaming
    live INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX by_outline ON labels (frame, outline);
CREATE INDEX by_action ON labels (action);
CREATE INDEX by_class ON labels (label, origin) WHERE live;
CREATE TABLE class_changes (action INTEGER NOT NULL, old TEXT, new TEXT NOT NULL);
CREATE TABLE imports (action INTEGER NOT NULL, source TEXT NOT NULL, digest TEXT NOT NULL);
CREATE TABLE replaced (old INTEGER NOT NULL, new INTEGER NOT NULL, PRIMARY KEY (old, new));
CREATE TABLE complete (frame INTEGER, action INTEGER, PRIMARY KEY (frame, action)) WITHOUT ROWID;
CREATE VIEW standing AS SELECT id FROM actions WHERE undone IS NULL AND NOT EXISTS (
    SELECT 1 FROM replaced JOIN actions later ON later.id = new
    WHERE old = actions.id AND later.undone IS NULL
)
"""


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection of the caller's own. What it wrote is on disk when the block ends.

    The rollback journal, unlike a write-ahead log, leaves every finished write in the one file.
    A file that nobody has written to reads as an empty store, and is not created.
    """
    try:
        uri = path.resolve().as_uri() if write or path.exists() else "file::memory:"
        with closing(sqlite3.connect(uri, WAIT_SECONDS, isolation_level=None, uri=True)) as file:
            file.execute("PRAGMA synchronous = EXTRA")
            file.execute("PRAGMA fullfsync = ON")
            file.execute("PRAGMA cache_size = -65536")
            file.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if _is_blank(file, path):
                if not write:
                    with closing(sqlite3.connect(":memory:")) as empty:
                        empty.executescript(TABLES)
                        yield empty
                    return
                for statement in TABLES.split(";"):  # executescript would commit
                    file.execute(statement)
                file.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                file.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            yield file
            file.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise ArchiveError(
            f"Cannot use the labels in {path}: {error}. Nothing was changed. Check that the folder "
            "exists, can be written and has space, and that no other program holds the file."
        ) from None
    except sqlite3.DatabaseError as error:
        raise ArchiveError(f"{path} is damaged: {error}. Restore it from a copy.") from None


def _is_blank(file: sqlite3.Connection, path: Path) -> bool:
    if not file.execute("SELECT 1 FROM sqlite_master").fetchone():
        return True
    if file.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise ArchiveError(f"{path} is another program's database. Move it out of the archive.")
    if (version := file.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise ArchiveError(
            f"{path} has label format {version}, and this fls-gpu reads up to {FORMAT_VERSION}. "
            "Upgrade fls-gpu."
        )
    return False


def settle(file: sqlite3.Connection, action: int, after: int = 0) -> None:
    """Choose again the live label of each outline touched by an action or one that it replaced.

    It is the newest label of the most trusted origin since the outline's last removal. Rows
    up to the id `after` are settled already.
    """
    file.execute(
        """CREATE TEMP TABLE touched AS SELECT DISTINCT frame, outline FROM labels WHERE action IN
        (SELECT :action UNION SELECT old FROM replaced WHERE new = :action)
        AND id > :after""",
        {"action": action, "after": after},
    )
    same_outline = """FROM labels other INDEXED BY by_outline
        WHERE other.frame = labels.frame AND other.outline = labels.outline
        AND EXISTS (SELECT 1 FROM standing WHERE standing.id = other.action)"""
    file.execute(
        f"""UPDATE labels SET live = id IS (
            SELECT id {same_outline}
            AND id > (SELECT coalesce(max(id), 0) {same_outline} AND given IS NULL)
            ORDER BY origin, id DESC LIMIT 1
        ) WHERE id IN (SELECT id FROM touched CROSS JOIN labels USING (frame, outline))"""
    )
    file.execute("DROP TABLE touched")
