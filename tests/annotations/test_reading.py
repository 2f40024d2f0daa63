import json

import numpy as np
import pytest
from PIL import Image

from fls_gpu.annotations import match_names, place, read_annotations
from fls_gpu.errors import SourceError
from fls_gpu.spans import to_mask

# One object on an image 20 wide and 10 high: columns 4 to 9, rows 2 to 4.
OBJECT = np.zeros((10, 20), bool)
OBJECT[2:5, 4:10] = True
XML = "<annotation>{}<object><name>007</name><bndbox>{}</bndbox></object></annotation>"


def coco(**outline):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.png", "width": 20, "height": 10}],
            "categories": [{"id": 5, "name": "007"}],
            "annotations": [{"image_id": 1, "category_id": 5, **outline}],
        }
    )


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return folder


def mask_of(annotation):
    return to_mask(place(annotation, 10, 20, None), (10, 20))


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        ("box", {"a.json": "\ufeff" + coco(bbox=[4, 2, 6, 3], segmentation=[])}),
        ("box", {"a.json": coco(segmentation=[[4, 2, 10, 2, 10, 5, 4, 5]])}),
        ("cells", {"a.json": coco(segmentation=[[4, 2, 7, 2, 10, 2, 10, 5, 4, 5]])}),
        (
            "cells",
            {"a.json": coco(segmentation={"size": [10, 20], "counts": [42, *[3, 7] * 5, 3, 105]})},
        ),
        ("cells", {"a.json": coco(segmentation={"size": [10, 20], "counts": "Z137000000000R3"})}),
        ("box", {"labels/a.TXT": "1 0.35 0.35 0.3 0.3 0.9\n\n", "classes.txt": "x\n007\n"}),
        ("box", {"a.txt": "0 0,35 0,35 0,3 0,3", "data.yaml": "names:\n  0: 007", "._a.txt": "?"}),
        ("cells", {"a.txt": "1 .2 .2 .5 .2 .5 .5 .2 .5", "data.yaml": "names: [no, 007]"}),
        (
            "box",
            {"a.xml": XML.format("", "<xmin>5</xmin><ymin>3</ymin><xmax>10</xmax><ymax>5</ymax>")},
        ),
        (
            "box",
            {
                "a.xml": XML.format(
                    "<size><width>40</width><height>30</height></size>",
                    "<x>8</x><y>6</y><w>12</w><h>9</h>",
                )
            },
        ),
        ("box", {"a.csv": "Boxes\nFile name;Class;X;Y;W;H\na.png;007;4,0;2;6;3\n"}),
        ("box", {"a.csv": "filename,width,height,class,x1,y1,x2,y2\na,40,20,007,8,4,20,10"}),
        ("box", {"a.csv": "frame,label,bin_min,bin_max,beam_min,beam_max\n0,007,2,4,4,9"}),
    ],
)
def test_every_format_gives_the_same_cells(tmp_path, kind, files):
    (annotation,) = read_annotations(write(tmp_path, files))
    assert (annotation.label, annotation.kind, annotation.complete) == ("007", kind, True)
    assert (mask_of(annotation) == OBJECT).all()


@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "I;16"])
@pytest.mark.parametrize("classes", [["a", "b"], ["_background_", "a", "b"], {1: "a", 2: "b"}])
def test_each_piece_of_a_mask_is_an_object(tmp_path, mode, classes):
    values = (OBJECT * 2).astype(np.uint8)
    values[8, 0] = values[8, 5] = 1
    Image.fromarray(values.repeat(2, 0).repeat(2, 1)).convert(mode).save(tmp_path / "a.png")
    found = list(read_annotations(tmp_path, classes=classes))
    assert [(a.label, mask_of(a).sum()) for a in found] == [("a", 1), ("a", 1), ("b", 18)]
    assert (mask_of(found[2]) == OBJECT).all()


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "\n"},
        {"a.xml": "<annotation/>"},
        {"a.csv": "source,label,x,y,w,h\na.png,,,,,\n"},
        {"a.json": '{"images":[{"id":1,"file_name":"a"}],"categories":[],"annotations":[]}'},
    ],
)
def test_an_image_with_no_objects_is_listed(tmp_path, files):
    (annotation,) = read_annotations(write(tmp_path, files))
    assert (annotation.label, annotation.complete) == (None, True)
    assert list(match_names([annotation.image], ["a.png"]).values()) == ["a.png"]


def test_a_table_of_segments_gives_only_its_labels(tmp_path):
    text = "segment_id,frame,class,label,bin_min,bin_max,beam_min,beam_max\n"
    text += "0,0,fish,,0,1,0,1\n1,0,fish,pole,2,4,4,9\n"
    (annotation,) = read_annotations(write(tmp_path, {"a.csv": text}))
    assert (annotation.label, annotation.complete) == ("pole", False)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no known label files"),
        ({"a.txt": "", "a.xml": ""}, "several formats"),
        ({"a.txt": "\n0 4 2 6 3"}, "line 2: YOLO needs"),
        ({"a.txt": "1 .5 .5 .1 .1", "classes.txt": "a"}, "class 1 is not among"),
        ({"a.xml": "<annotation>"}, "line 1"),
        ({"a.xml": XML.format("", "<x>1</x>")}, "object 1: 'w' is missing"),
        ({"a.json": "[]"}, "a COCO file holds"),
        ({"a.json": coco(bbox=[1, 1, -5, 1])}, "annotation 1: the box"),
        ({"a.json": coco(segmentation={"size": [10**6] * 2, "counts": [10**12]})}, "at most"),
        ({"a.csv": "source,label,x,y,w,h\na,b,1,2,,4"}, "line 2: 'w' is missing"),
        ({"a.csv": "source,label\na,b"}, "needs the columns"),
        ({"a.png": "no picture"}, "cannot identify"),
    ],
)
def test_faulty_files_are_refused_with_their_cause(tmp_path, files, message):
    with pytest.raises(SourceError, match=message):
        list(read_annotations(write(tmp_path, files)))


def test_names_pair_up_across_spellings():
    pairs = {
        "masks/12_annotated.png": "12_raw.png",
        "C:\\set\\Cafe\u0301.TXT": "café.jpg",
        "v1.2.xml": "v1.2.png",
        "v1.3.png.txt": "v1.3.png",
        "b_png.rf.0a1b2c.txt": "b.png",
        "labels/test/0.txt": "images/test/0.png",
    }
    assert match_names([*pairs, "other.txt"], [*pairs.values(), "images/train/0.png"]) == pairs
    with pytest.raises(SourceError, match="fit both"):
        match_names(["a.txt"], ["a.png", "a.jpg"])


@pytest.mark.parametrize(
    ("labels", "images", "objects", "empty"),
    [
        ("oculus-images", "oculus-images/images", 45, 0),
        ("didson-polar/target-masks", "didson-polar/targets", 52, 1),
    ],
)
def test_real_label_files_find_their_frames(data, labels, images, objects, empty):
    found = list(read_annotations(data / labels, classes=["target"]))
    assert [sum(a.label == name for a in found) for name in ("target", None)] == [objects, empty]
    sources = sorted(path.name for path in (data / images).iterdir())
    assert list(match_names((a.image for a in found), sources).values()) == sources
