"""The label store's classes, which follow from the history of their declaring and renaming."""

import sqlite3
from collections.abc import Iterable

from fls_gpu.schema import BACKGROUND


def declare(file: sqlite3.Connection, action: int, names: Iterable[str]) -> dict[str, str]:
    """Record the classes that an action uses. Returns their spellings, since case is ignored."""
    known = {name.casefold(): name for name in (*current_classes(file), BACKGROUND)}
    spelled = {name: known.setdefault(name.casefold(), name) for name in names}
    query = "INSERT INTO class_changes VALUES (?, NULL, ?)"
    file.executemany(query, ((action, name) for name in spelled.values()))
    return spelled


def class_changes(file: sqlite3.Connection) -> list[tuple[int, str | None, str]]:
    query = "SELECT * FROM class_changes WHERE action IN standing ORDER BY rowid"
    return file.execute(query).fetchall()


def current_classes(file: sqlite3.Connection) -> list[str]:
    names: dict[str, None] = {}
    for _, old, new in class_changes(file):
        if old is None:
            names[new] = None
        elif old != new and new in names:
            names.pop(old, None)
        else:
            names = {new if name == old else name: None for name in names}
    return list(names)


def rename(file: sqlite3.Connection, changes: Iterable[tuple[int, str | None, str]]) -> None:
    query = "UPDATE labels SET label = ? WHERE label = ? AND action < ?"
    file.executemany(query, (change[::-1] for change in changes))
