import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fls_gpu
from fls_gpu import schema
from fls_gpu.errors import FlsError
from fls_gpu.store.label import Label, as_labels
from tests.pipeline import blobs


@pytest.fixture
def site(tmp_path):
    return blobs.archive(tmp_path)


def objects(path):
    """A COCO file's annotations, with their images' and classes' names."""
    found = json.loads(path.read_text())
    images = {image["id"]: image["file_name"] for image in found["images"]}
    names = {entry["id"]: entry["name"] for entry in found["categories"]}
    return [
        (images[one["image_id"]], names[one["category_id"]], *one["bbox"], one["score"])
        for one in found["annotations"]
    ]


def stored(path):
    store = fls_gpu.open_archive(path).labels
    labels = [
        (x.frame, x.spans.tolist(), x.label, x.origin, x.kind, x.box)
        for x in as_labels(store.read())
    ]
    return sorted(labels), store.complete_frames().tolist()


def test_tables_have_every_column_in_frame_order(tmp_path):
    frames = np.zeros((300, 40, 16), np.uint8)
    frames[[299, 280], 20:26, 4:10] = 200  # the first part has no row to take types from
    np.save(tmp_path / "stack.npy", frames)
    path = blobs.ingest(tmp_path / "stack.npy", tmp_path / "site")
    (run,) = fls_gpu.run(path, "paper", blobs.EXACT)
    run.archive.labels.add([Label(299, run.cells(256)[1], "=post")])
    for name, read, label in (
        ("a.csv", pd.read_csv, "'=post"),
        ("a.parquet", pd.read_parquet, "=post"),
    ):
        assert fls_gpu.export(path, tmp_path / name) == 2
        table = read(tmp_path / name)
        assert list(table) == [
            n for n in schema.COLUMNS if n not in schema.names(schema.EXTRA_FEATURES)
        ]
        assert table["frame"].tolist() == [280, 299]
        assert table["pixel_count"].tolist() == [36, 36]
        assert table["label"].fillna("").tolist() == ["", label]
        assert table[["class", "confidence", "track_id"]].isna().all(axis=None)


def test_a_run_without_segments_gives_headers_and_empty_data_sets(site, tmp_path):
    fls_gpu.run(site[0], "paper", {"segment.peak_height": 255})
    for name, format in (("a.csv", None), ("a.parquet", None), ("a.json", None), ("a", "yolo")):
        assert fls_gpu.export(site[0], tmp_path / name, format) == 0
    assert list(pd.read_csv(tmp_path / "a.csv")) == list(pd.read_parquet(tmp_path / "a.parquet"))
    assert len(json.loads((tmp_path / "a.json").read_text())["images"]) == 12
    assert [file.read_text() for file in (tmp_path / "a/labels").iterdir()] == [""] * 12


def test_unclassified_segments_are_one_class_in_source_pixels(site, tmp_path):
    path, boxes = site
    fls_gpu.export(path, tmp_path / "a.json")
    found = objects(tmp_path / "a.json")
    wanted = [(s, "segment", x, y, r - x, b - y) for s, _, x, y, r, b in boxes.to_numpy()]
    assert sorted(one[:-1] for one in found) == sorted(wanted)
    assert all(0 < one[-1] < 1 for one in found)
    fls_gpu.export(path, tmp_path / "yolo", "yolo")
    lines = np.loadtxt(tmp_path / "yolo/labels/3.txt") * [1, *[blobs.WIDTH, blobs.HEIGHT] * 2]
    centred = [(0, x + w / 2, y + h / 2, w, h) for s, _, x, y, w, h in wanted if s == "3.png"]
    assert lines[lines[:, 2].argsort()] == pytest.approx(np.array(centred), abs=1e-3)


def test_a_persons_label_beats_the_guess_and_background_is_no_object(site, tmp_path):
    path, boxes = site
    (run,) = fls_gpu.classify(path, fls_gpu.train(path, method="logistic", features="paper"))
    cells = run.cells(0)
    run.archive.labels.add([Label(0, cells[0], "buoy"), Label(0, cells[1], "background")])
    fls_gpu.export(path, tmp_path / "a.json")
    first, *rest = objects(tmp_path / "a.json")
    assert (first[1], first[-1]) == ("buoy", 1)
    assert sorted(one[:2] for one in rest) == sorted(map(tuple, boxes.to_numpy()[2:, :2]))
    assert [one[-1] for one in rest] == fls_gpu.read_segments(path)["confidence"][2:].tolist()


@pytest.mark.parametrize(("name", "second"), [("labels.csv", "b"), ("labels.json", "a/b")])
def test_labels_come_back_unchanged_even_where_images_share_a_name(tmp_path, name, second):
    sets = {day: blobs.draw(tmp_path / "images" / day, 2, n) for n, day in enumerate(["a", second])}
    path = blobs.ingest(
        [tmp_path / "images" / day / f"{n}.png" for day in sets for n in (0, 1)], tmp_path / "site"
    )
    shutil.copytree(path, tmp_path / "copy")
    blobs.import_boxes(path, sets[second].assign(source="b/" + sets[second]["source"]))
    spans = np.array([[3, 4, 9], [4, 5, 7]])
    given = [Label(0, spans, "=a, b"), Label(1, spans, "007", "propagated")]
    fls_gpu.open_archive(path).labels.add(given)
    assert fls_gpu.export(path, tmp_path / name, table="labels") == 6
    fls_gpu.import_labels(tmp_path / "copy", tmp_path / name)
    assert stored(tmp_path / "copy") == stored(path)
    assert stored(path)[1] == [2, 3]


def test_no_export_replaces_an_archive_a_source_or_other_files(site, tmp_path):
    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    before = contents()
    own = ["site", "site/manifest.json", "site/labels.sqlite", "site/index/000000.parquet"]
    for output in (*own, "site/runs/new", "images", "images/0.png", "boxes.csv"):
        for format in ("csv", "coco", "yolo"):
            with pytest.raises(FlsError, match=r"archive|source|folder"):
                fls_gpu.export(site[0], tmp_path / output, format)
    assert contents() == before
    assert [fls_gpu.export(site[0], site[0] / "mine.csv") for _ in range(2)] == [24, 24]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.xlsx"], "names no format"),
        (["a.parquet", None, "labels"], "no format 'parquet'"),
        (["a.csv", None, "fish"], "no table 'fish'"),
        (["s3://bucket/a.csv"], "local path"),
    ],
)
def test_a_wrong_request_says_what_would_work(site, arguments, message):
    with pytest.raises(FlsError, match=message):
        fls_gpu.export(site[0], *arguments)
