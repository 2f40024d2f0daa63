import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from fls_gpu.errors import ArchiveError, SettingsError
from fls_gpu.store.label import Label
from fls_gpu.store.labels import Labels

A, B = np.array([[1, 2, 5], [2, 2, 4]], np.int16), np.array([[9, 0, 3]], np.int16)


@pytest.fixture
def store(tmp_path):
    return Labels(tmp_path / "labels.sqlite")


def state(store):
    return store.read()[["frame", "label", "origin"]].to_numpy().tolist()


def test_reading_creates_no_file(store):
    assert (state(store), store.classes(), store.revision(), store.undo()) == ([], [], 0, None)
    assert store.counts().empty and store.history().empty
    assert len(store.frames()) == len(store.complete_frames()) == 0
    assert not store.path.exists()


def test_a_label_is_in_the_one_file_when_add_returns(store, tmp_path):
    store.add([Label(3, A[::-1], "007", kind="box", box=(0.1, 2, 3, 4)), Label(5, B, "NA")])
    assert [path.name for path in tmp_path.iterdir()] == ["labels.sqlite"]
    copy = Labels(shutil.copy(store.path, tmp_path / "a ?#%20 copy"))
    (row,) = copy.read(3, 5).itertuples()
    assert (row.frame, row.label, row.kind, row.box) == (3, "007", "box", (0.1, 2, 3, 4))
    assert row.spans.tolist() == A.tolist()
    assert copy.read()["box"].tolist()[1] is None
    assert abs(row.time.to_datetime64() - np.datetime64("now")) < np.timedelta64(1, "m")


def test_relabelling_replaces_and_undo_works_in_any_order(store):
    first, second, third = (store.add([Label(0, A, name)]).id for name in "abc")
    assert store.undo(second) == second
    assert store.undo(second) is None
    assert state(store) == [[0, "c", "person"]]
    assert store.undo() == third
    assert state(store) == [[0, "a", "person"]]
    assert store.history()["undone"].tolist() == [True, True, False]
    assert (store.undo(), state(store), store.revision()) == (first, [], 6)


def test_less_trusted_labels_never_replace_a_persons(store):
    store.add([Label(0, A, "pole")])
    assert store.add([Label(frame, A, "fish", "propagated") for frame in (0, 1)]).count == 1
    assert store.add_import("f", [Label(0, A, "hull", "imported")]).count == 0
    assert state(store) == [[0, "pole", "person"], [1, "fish", "propagated"]]
    assert store.counts().to_numpy().tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_removal_leaves_no_older_label_and_can_be_undone(store):
    store.add([Label(0, A, "fish", "propagated")])
    store.add([Label(0, A, "pole")])
    assert store.remove(store.read()["label_id"]).count == 1
    assert state(store) == []
    store.undo()
    assert state(store) == [[0, "pole", "person"]]


def test_a_track_is_one_action(store):
    assert store.add(Label(frame, A, "fish") for frame in range(10_000)).count == 10_000
    store.undo()
    assert state(store) == []


def test_classes_are_renamed_merged_and_restored(store):
    store.create_class("empty")
    store.add([Label(0, A, "pole"), Label(1, A, "post"), Label(2, A, " Pole ")])
    with pytest.raises(ArchiveError, match="Merge"):
        store.rename_class("post", "POLE")
    store.rename_class("pole", "pile")
    assert store.rename_class("post", "pile", merge=True).count == 1
    assert (store.classes(), store.read()["label"].tolist()) == (["empty", "pile"], ["pile"] * 3)
    store.undo()
    assert store.classes() == ["empty", "pile", "post"]
    assert store.read()["label"].tolist() == ["pile", "post", "pile"]


def test_an_import_counts_once_and_a_correction_replaces_it(store):
    labels = [Label(0, A, "0", "imported"), Label(1, A, "0", "imported")]
    store.add_import("a", labels, [0, 1, 7])
    assert store.add_import("a", labels, [0, 1, 7]) is None
    assert store.add_import("copy", labels, [0, 1, 7]) is None
    assert store.revision() == 1
    store.rename_class("0", "buoy")
    store.add_import("copy", [Label(2, B, "0", "imported")], [2])
    assert (state(store), store.frames().tolist()) == ([[2, "buoy", "imported"]], [2])
    store.undo()
    assert state(store) == [[0, "buoy", "imported"], [1, "buoy", "imported"]]
    assert store.complete_frames(1).tolist() == [1, 7]


@pytest.mark.parametrize(
    "bad", [Label(1, A, " "), Label(1, A[:0], "a"), Label(1, -A, "a"), Label(1, A, "a", "model")]
)
def test_one_bad_label_stops_its_whole_action(store, bad):
    with pytest.raises(SettingsError):
        store.add([Label(0, A, "a"), bad])
    assert state(store) == []


def test_newer_and_damaged_files_are_refused(store):
    store.create_class("a")
    with closing(sqlite3.connect(store.path)) as file:
        file.execute("PRAGMA user_version = 2")
    with pytest.raises(ArchiveError, match="Upgrade"):
        store.read()
    store.path.write_bytes(b"no database" * 100)
    with pytest.raises(ArchiveError, match="damaged"):
        store.create_class("b")


def test_writers_at_once_lose_nothing(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda frame: store.add([Label(frame, A, "a")]), range(20)))
    assert store.frames().tolist() == list(range(20))


def test_a_writer_that_dies_half_way_changes_nothing(store):
    store.add(Label(frame, A, "a") for frame in range(5000))
    script = (
        "import os, sqlite3, sys; file = sqlite3.connect(sys.argv[1]);"
        "file.execute('PRAGMA cache_size = 1'); file.execute('UPDATE labels SET live = 0');"
        "os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, store.path], check=True)
    assert len(store.read()) == 5000
