import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fls_gpu.annotations import (
    Annotation,
    FrameLabels,
    locate,
    place,
    read_annotations,
    source_box,
    write_coco,
    write_label_csv,
    write_yolo,
)
from fls_gpu.errors import FlsError, SourceError
from fls_gpu.geometry import PixelMap
from fls_gpu.spans import from_mask, to_mask
from fls_gpu.store.label import Label
from fls_gpu.store.labels import Labels
from fls_gpu.store.matching import match_labels

# 100 bins x 60 beams: a fan of 120 degrees, and a polar image with the nearest bin at the bottom.
FAN = PixelMap(200, 110, -np.pi / 3, 0, np.pi / 90, 0, 1, 0, True, 100, 105)
FLIPPED = PixelMap(60, 100, 0, 0, 1, 100, -1, 0)
SOURCES, POSITIONS = ["=a.png", "dive.aris", "dive.aris", "dive.aris"], [0, 0, 1, 2]
RING = np.array([[50, 20, 40], [51, 20, 25], [51, 35, 40], [52, 20, 40]], np.int16)


def grid(frame):
    return 100, 60, None if frame else FAN


def frames():
    box = (90.1, 20.2, 120.7, 40.3)
    drawn = place(Annotation("", "x", box=box), *grid(0))
    labels = [
        [Label(0, RING, "=1+1"), Label(0, drawn, "NA", "imported", "box", box)],
        [],
        [Label(2, RING[:1], 'é, "007"', "propagated")],
    ]
    return [
        FrameLabels(n, SOURCES[n], POSITIONS[n], *grid(n), labels[n], complete=n < 2)
        for n in range(3)
    ]


def fields(label):
    return label.frame, label.spans.tolist(), label.label, label.origin, label.kind, label.box


@pytest.mark.parametrize("pixel_map", [FAN, FLIPPED])
def test_a_box_gets_the_cells_whose_centres_it_holds(pixel_map):
    x, y = pixel_map.to_pixels(np.arange(100)[:, None] + 0.5, np.arange(60) + 0.5)
    corners = np.sort(np.random.default_rng(0).uniform(-10, 130, (200, 2, 2)), axis=1)
    for left, top, right, bottom in corners.reshape(-1, 4):
        expected = (left <= x) & (x < right) & (top <= y) & (y < bottom)
        spans = place(Annotation("", "a", box=(left, top, right, bottom)), 100, 60, pixel_map)
        assert spans.tolist() == from_mask(expected).tolist() or len(spans) == 1 > expected.sum()


def test_a_tiny_object_gets_the_cell_that_it_lies_in():
    tiny = Annotation("", "a", box=(3.1, 10.1, 3.2, 10.2))
    assert place(tiny, 100, 60, FLIPPED).tolist() == [[89, 3, 4]]


def test_source_boxes_hold_the_bulge_of_an_arc():
    half = 53 * np.sin(np.radians(20))
    expected = [100 - half, 105 - 53, 100 + half, 105 - 50 * np.cos(np.radians(20))]
    assert np.allclose(source_box([RING[:1], RING], FAN)[1], expected)
    assert source_box(RING, FLIPPED).tolist() == [20, 47, 40, 50]
    assert source_box(RING, None).tolist() == [20, 50, 40, 53]


@pytest.mark.parametrize(("write", "name"), [(write_coco, "a.json"), (write_label_csv, "a.csv")])
def test_exported_labels_come_back_unchanged(tmp_path, write, name):
    write(iter(frames()), tmp_path / name)
    back = locate(read_annotations(tmp_path / name), SOURCES, POSITIONS, grid)
    assert list(map(fields, back.labels)) == [fields(x) for f in frames() for x in f.labels]
    assert (back.complete_frames, back.unmatched, back.outside) == ([0, 1], [], 0)
    # In an archive that was ingested in another order, they follow their sources.
    moved = locate(read_annotations(tmp_path / name), SOURCES[::-1], POSITIONS[::-1], grid)
    assert [label.frame for label in moved.labels] == [3, 3, 1]
    write([], tmp_path / name)
    assert list(read_annotations(tmp_path / name)) == []


def test_coco_serves_tools_that_ignore_our_fields(tmp_path):
    frame = replace(frames()[0], pixel_map=FLIPPED, labels=[Label(0, RING, "a")], scores=[0.25])
    write_coco([frame], tmp_path / "a.json", masks=True)
    document = json.loads((tmp_path / "a.json").read_text())
    (image,), (record,) = document["images"], document["annotations"]
    assert (image["file_name"], image["width"], image["height"]) == ("=a.png", 60, 100)
    assert (record["bbox"], record["score"], record["area"]) == ([20, 47, 20, 3], 0.25, 50)
    del image["fls"], record["fls"]
    (tmp_path / "a.json").write_text(json.dumps(document))
    (annotation,) = read_annotations(tmp_path)
    assert place(annotation, 100, 60, FLIPPED).tolist() == RING.tolist()


def test_a_guess_does_not_come_back_as_a_trusted_label(tmp_path):
    write_coco([replace(frames()[0], labels=[Label(0, RING, "a", "model")])], tmp_path / "a.json")
    assert [a.origin for a in read_annotations(tmp_path)] == ["propagated"]


def test_yolo_boxes_come_back_on_their_frames(tmp_path):
    assert write_yolo(frames(), tmp_path / "out", ["NA"]) == 3
    back = locate(read_annotations(tmp_path / "out"), SOURCES, POSITIONS, grid)
    assert [(x.frame, x.label) for x in back.labels] == [(0, "=1+1"), (0, "NA"), (2, 'é, "007"')]
    assert np.allclose(back.labels[1].box, (90.1, 20.2, 120.7, 40.3), atol=1e-3)
    assert to_mask(back.labels[0].spans, (100, 60))[50:53, 20:40].all()
    with pytest.raises(FlsError, match="new folder"):
        write_yolo(frames(), tmp_path / "out")
    with pytest.raises(FlsError, match="would share"):
        write_yolo(frames() * 2, tmp_path / "twice")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_what_cannot_be_placed_is_reported():
    corner, other = Annotation("=A.txt", "a", box=(0, 0, 5, 5)), Annotation("b.txt")
    back = locate([corner, other], SOURCES, POSITIONS, grid)
    assert (back.labels, back.unmatched, back.outside) == ([], ["b.txt"], 1)
    for annotations, message in [
        ([other], "None of the 1"),
        ([Annotation("dive.txt")], "has 3 frames"),
        ([Annotation("x/=a.txt"), Annotation("y/=a.txt")], "Both"),
    ]:
        with pytest.raises(SourceError, match=message):
            locate(annotations, SOURCES, POSITIONS, grid)


def test_real_masks_get_the_class_of_their_box(data, tmp_path):
    folder = data / "marine-debris/test"
    names = "Bottle Can Chain Drink-carton Hook Propeller Shampoo-bottle Standing-bottle"
    classes = [*names.split(), "Tire", "Valve", "Wall"]
    sources = sorted(path.name for path in (folder / "images").iterdir())
    fan = (700, 200, PixelMap(320, 480, -0.3, 0, 0.003, 100, 1, 0, True, 160, 600))
    boxes, masks = (
        locate(read_annotations(folder / kind, classes=classes), sources, [0] * 302, lambda _: fan)
        for kind in ("boxes", "masks")
    )
    store = Labels(tmp_path / "labels.sqlite")
    store.add_import("boxes", boxes.labels, boxes.complete_frames)
    pieces = masks.labels
    table = match_labels([x.frame for x in pieces], [x.spans for x in pieces], store.read())
    # Each piece has a box with exactly its extent, though not always of the same class.
    boxed = {(Path(a.image).stem, a.box): a.label for a in read_annotations(folder / "boxes")}
    extents = [(Path(a.image).stem, a.box) for a in read_annotations(folder / "masks") if a.label]
    assert table["label"].tolist() == [boxed[extent] for extent in extents]
    assert (len(pieces), sum(table["label"] != [x.label for x in pieces])) == (597, 53)
