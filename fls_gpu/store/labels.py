"""An archive's labels, kept as a history of actions that can each be undone."""

import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray

from fls_gpu.errors import ArchiveError
from fls_gpu.schema import BACKGROUND
from fls_gpu.store.label import ORIGINS, Label, class_name, to_row
from fls_gpu.store.label_classes import class_changes, current_classes, declare, rename
from fls_gpu.store.label_file import settle, transaction

NO_END = 1 << 62


@dataclass(frozen=True)
class Action:
    """One step of the history. Of its labels, `count` took effect."""

    id: int
    count: int


@dataclass(frozen=True)
class Labels:
    """The labels in one file. Any number of threads and processes may use it at once."""

    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", Path(self.path))

    def add(self, labels: Iterable[Label], note: str = "") -> Action:
        """Label outlines as one action, replacing their labels unless those are more trusted."""
        rows = list(map(to_row, labels))
        with transaction(self.path, write=True) as file:
            return _insert(file, _begin(file, "label", note, len(rows)), rows)

    def add_import(
        self, source: str, labels: Iterable[Label], complete_frames: Iterable[int] = ()
    ) -> Action | None:
        """Add a file's labels in place of its earlier ones; None if they are all here already.

        `source` names the file, as its absolute path does. On `complete_frames`, whatever has no
        label is background.
        """
        rows, frames = list(map(to_row, labels)), sorted({int(frame) for frame in complete_frames})
        hasher = xxhash.xxh3_128(repr(frames).encode())
        for row in rows:
            hasher.update(repr((row[:2], row[3:])).encode())
        digest, source = hasher.hexdigest(), source.encode(errors="backslashreplace").decode()
        with transaction(self.path, write=True) as file:
            known = file.execute(
                "SELECT action, source, digest, action IN standing FROM imports "
                "JOIN actions ON id = action WHERE undone IS NULL"
            ).fetchall()
            same = {action for action, _, other, stands in known if other == digest and stands}
            earlier = {action for action, name, _, _ in known if name == source}
            current = {action for action, name, _, stands in known if name == source and stands}
            if same and current <= same:
                if not current:  # a copy: correcting it later must replace these labels too
                    file.execute("INSERT INTO imports VALUES (?,?,?)", (max(same), source, digest))
                return None
            action = _begin(file, "import", source, len(rows))
            file.execute("INSERT INTO imports VALUES (?,?,?)", (action, source, digest))
            file.executemany("INSERT INTO replaced VALUES (?,?)", ((a, action) for a in earlier))
            file.executemany("INSERT INTO complete VALUES (?,?)", ((f, action) for f in frames))
            settle(file, action)
            # Classes renamed since the file was first imported keep their new names.
            for since, old, new in class_changes(file):
                if old is not None and since > min(earlier, default=NO_END):
                    rows = [(*row[:-1], new) if row[-1] == old else row for row in rows]
            return _insert(file, action, rows)

    def begin_mass(self, note: str) -> int:
        """Start a mass labelling, which takes the place of earlier ones. `extend` fills it."""
        with transaction(self.path, write=True) as file:
            action = _begin(file, "mass", note, 0)
            file.execute(
                "INSERT INTO replaced SELECT id, :new FROM actions "
                "WHERE kind = 'mass' AND undone IS NULL AND id < :new",
                {"new": action},
            )
            settle(file, action)
            return action

    def extend(self, action: int, labels: Iterable[Label]) -> Action:
        """Add to an action that is too large to hold at once. It is still undone as one."""
        rows = list(map(to_row, labels))
        with transaction(self.path, write=True) as file:
            if not file.execute("SELECT 1 FROM standing WHERE id = ?", (action,)).fetchone():
                raise ArchiveError("The mass labelling was undone or replaced before it ended.")
            query = "SELECT 1 FROM class_changes WHERE action > ? AND old IS NOT NULL"
            if file.execute(query, (action,)).fetchone():
                raise ArchiveError("A class was renamed during the mass labelling. Start it again.")
            file.execute("UPDATE state SET revision = revision + 1")
            file.execute("UPDATE actions SET size = size + ? WHERE id = ?", (len(rows), action))
            return _insert(file, action, rows)

    def remove(self, label_ids: Iterable[int], note: str = "") -> Action:
        """Leave these labels' outlines unlabelled, as one action."""
        ids = {int(label_id) for label_id in label_ids}
        with transaction(self.path, write=True) as file:
            action = _begin(file, "remove", note, len(ids))
            count = file.executemany(
                "INSERT INTO labels (action, frame, outline) "
                "SELECT ?, frame, outline FROM labels WHERE id = ? AND live",
                ((action, label_id) for label_id in ids),
            ).rowcount
            settle(file, action)
            return Action(action, count)

    def undo(self, action: int | None = None) -> int | None:
        """Undo an action, by default the latest. Returns its id, or None if there is none left."""
        if not self.path.exists():
            return None
        with transaction(self.path, write=True) as file:
            undone, kind = file.execute(
                "SELECT max(id), kind FROM actions WHERE undone IS NULL AND id = coalesce(?, id)",
                (None if action is None else int(action),),
            ).fetchone()
            if undone is None:
                return None
            file.execute("UPDATE actions SET undone = ? WHERE id = ?", (time.time_ns(), undone))
            file.execute("UPDATE state SET revision = revision + 1")
            settle(file, undone)
            if kind in ("rename", "merge"):
                file.execute("UPDATE labels SET label = given WHERE label != given")
                rename(file, [change for change in class_changes(file) if change[1] is not None])
            return int(undone)

    def create_class(self, name: str) -> Action:
        """Add a class that has no labels yet."""
        name = class_name(name)
        with transaction(self.path, write=True) as file:
            action = _begin(file, "class", name, 0)
            declare(file, action, [name])
            return Action(action, 0)

    def rename_class(self, old: str, new: str, *, merge: bool = False) -> Action:
        """Give a class a name that is not in use, or with `merge` one that is."""
        new = class_name(new)
        with transaction(self.path, write=True) as file:
            classes = current_classes(file)
            if old not in classes:
                raise ArchiveError(f"There is no class {old!r}. The classes are {classes}.")
            others = {name.casefold(): name for name in (*classes, BACKGROUND) if name != old}
            new = others.get(new.casefold(), new)
            if new != old and new in classes and not merge:
                raise ArchiveError(f"There is a class {new!r}. Merge the two, or use another name.")
            query = "SELECT count(*) FROM labels WHERE live AND label = ?"
            (count,) = file.execute(query, (old,)).fetchone()
            action = _begin(file, "merge" if merge else "rename", f"{old} -> {new}", count)
            file.execute("INSERT INTO class_changes VALUES (?,?,?)", (action, old, new))
            rename(file, [(action, old, new)])
            return Action(action, count)

    def classes(self) -> list[str]:
        """The classes, oldest first."""
        with transaction(self.path) as file:
            return current_classes(file)

    def revision(self) -> int:
        """A number that grows with every change; 0 before the first."""
        return int(self._query("SELECT revision FROM state").iloc[0].item())

    def counts(self) -> pd.DataFrame:
        """The number of labels: a row for each class, a column for each origin."""
        with transaction(self.path) as file:
            table = pd.DataFrame(0, pd.Index(current_classes(file), name="label"), list(ORIGINS))
            query = "SELECT label, origin, count(*) FROM labels WHERE live GROUP BY 1, 2"
            for label, origin, count in file.execute(query):
                table.loc[label, ORIGINS[origin]] = count
        return table

    def read(self, start: int = 0, stop: int | None = None) -> pd.DataFrame:
        """The labels of frames `start` to `stop - 1`, in order of frame, then age.

        The columns are `Label`'s fields, then `label_id`, `action` and `time`.
        """
        table = self._query(
            "SELECT frame, spans, label, origin, labels.kind, box, labels.id AS label_id, action, "
            "time FROM labels INDEXED BY by_outline JOIN actions ON actions.id = action "
            "WHERE live AND frame >= ? AND frame < ? ORDER BY frame, labels.id",
            _bounds(start, stop),
        ).astype(dict.fromkeys(("frame", "origin", "label_id", "action", "time"), "int64"))
        spans = [np.frombuffer(blob, "<i2").reshape(-1, 3) for blob in table["spans"].tolist()]
        boxes = [blob and tuple(np.frombuffer(blob, "<f8").tolist()) for blob in table["box"]]
        return table.assign(
            spans=pd.Series(spans, dtype=object),
            box=pd.Series(boxes, dtype=object),
            origin=np.array(ORIGINS, object)[table["origin"]],
            time=table["time"].astype("datetime64[ns]"),
        )

    def frames(self) -> NDArray[np.int64]:
        """The frames that have a label or are complete, in order."""
        return self._query(
            "SELECT frame FROM labels WHERE live UNION "
            "SELECT frame FROM complete WHERE action IN standing ORDER BY 1"
        )["frame"].to_numpy(np.int64)

    def touched(self, action: int) -> NDArray[np.int64] | None:
        """The frames on which an action added or removed labels; None if it may reach any."""
        kinds = self._query("SELECT kind FROM actions WHERE id = ?", (action,))["kind"].tolist()
        if kinds not in (["label"], ["remove"], ["class"]):
            return None
        query = "SELECT DISTINCT frame FROM labels WHERE action = ?"
        return self._query(query, (action,))["frame"].to_numpy(np.int64)

    def complete_frames(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        """The frames on which every object is labelled, in order."""
        return self._query(
            "SELECT DISTINCT frame FROM complete WHERE frame >= ? AND frame < ? AND EXISTS "
            "(SELECT 1 FROM standing WHERE id = action) ORDER BY frame",
            _bounds(start, stop),
        )["frame"].to_numpy(np.int64)

    def history(self, limit: int = 100) -> pd.DataFrame:
        """The latest actions first: `action`, `kind`, `note`, `size`, `time` and `undone`."""
        return self._query(
            "SELECT id AS action, kind, note, size, time, undone IS NOT NULL AS undone "
            "FROM actions ORDER BY id DESC LIMIT ?",
            (limit,),
        ).astype({"time": "datetime64[ns]", "undone": bool})

    def _query(self, query: str, parameters: tuple[int, ...] = ()) -> pd.DataFrame:
        with transaction(self.path) as file:
            cursor = file.execute(query, parameters)
            rows, columns = cursor.fetchall(), [column[0] for column in cursor.description]
        return pd.DataFrame(rows, columns=columns)


def _bounds(start: int, stop: int | None) -> tuple[int, int]:
    return int(start), NO_END if stop is None else int(stop)


def _begin(file: sqlite3.Connection, kind: str, note: str, size: int) -> int:
    file.execute("UPDATE state SET revision = revision + 1")
    query = "INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, NULL)"
    return file.execute(query, (kind, note, size, time.time_ns())).lastrowid or 0


def _insert(file: sqlite3.Connection, action: int, rows: list[tuple[Any, ...]]) -> Action:
    names = declare(file, action, dict.fromkeys(row[-1] for row in rows))
    (last,) = file.execute("SELECT coalesce(max(id), 0) FROM labels").fetchone()
    file.executemany(
        "INSERT INTO labels (action, frame, outline, spans, kind, box, origin, given, label) "
        "VALUES (?,?,?,?,?,?,?,?,?)",
        ((action, *row[:-1], names[row[-1]], names[row[-1]]) for row in rows),
    )
    settle(file, action, last)
    query = "SELECT count(*) FROM labels WHERE id > ? AND live"
    return Action(action, file.execute(query, (last,)).fetchone()[0])
