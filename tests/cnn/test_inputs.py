import shutil
import subprocess
import sys

import numpy as np
import pytest

import fls_gpu
from fls_gpu import cnn, spans
from fls_gpu.annotations import source_box
from fls_gpu.cnn import boxes, views
from fls_gpu.errors import ModelError, SettingsError
from fls_gpu.geometry import Geometry, PixelMap
from fls_gpu.store.label import Label


def rectangle(row, column, height, width):
    return np.array([(r, column, column + width) for r in range(row, row + height)], np.int16)


def test_importing_loads_no_torch():
    code = "import sys, fls_gpu.cnn; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_without_torch_the_error_names_the_extra(labelled, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModelError, match="Install the extra cnn"):
        cnn.fit_network(labelled, "detector")


def test_the_papers_recipe_takes_changes():
    recipe = cnn.make_recipe("patch-cnn", {"recipe": "paper", "size": 20})
    assert (recipe.steps, recipe.batch, recipe.size, recipe.start) == (5000, 128, 20, "paper")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 0}, "steps is 0"),
        ({"rate": "fast"}, "rate is 'fast'"),
        ({"k": 3}, "no option k"),
        ({"extent": 3}, "no option extent"),
        ({"recipe": "paper"}, "no recipe"),
        ({"size": 100}, "multiple of 32"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(SettingsError, match=cause):
        cnn.make_recipe("detector", options)


def test_held_out_frames_share_no_scene_with_the_rest(labelled):
    train, held, _ = labelled.split(0.25)
    assert len(held) == 10 and sorted([*train, *held]) == list(range(40))
    assert not {*train // 5} & {*held // 5}


def test_neighbours_stop_at_the_ends_of_a_recording(shapes):
    frames = shapes.read(shapes.index())[:, :90]
    found = [samples for _, samples in views.stacks(shapes, shapes.index().iloc[[0, 7, 39]], 2)]
    wanted = [[0, 0, 0, 1, 2], [5, 6, 7, 8, 9], [37, 38, 39, 39, 39]]
    assert np.array_equal(found, frames[wanted])
    rows = shapes.index(0, 4).assign(path=["a", "a", "b", "b"], position=[0, 1, 0, 1])
    assert views._unbroken(rows).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("row", [100, 400])
def test_a_crop_has_one_scale_at_every_range(row):
    geometry = Geometry.uniform(500, 600, 60, 0, 50)
    beams = round(np.degrees(1 / ((row + 10) * 0.1)) / 0.1)  # one metre
    cells = rectangle(row, 300, 20, beams)
    samples = spans.to_mask(cells, (500, 600)).astype(np.uint8) * 200
    picture, mask = views.crop(samples, geometry, cells, 4, 64)
    assert np.array_equal(picture, mask * 200)
    assert mask.any(1).sum() == 32 and abs(mask.any(0).sum() - 16) <= 1


@pytest.mark.parametrize(
    "edges", [(380, 100, 440, 120), (500, 120, 520, 180), (680, 270, 720, 300)]
)
def test_boxes_in_a_fan_stay_tight_in_the_image(edges):
    fov = np.radians(130)
    fan = PixelMap(800, 450, -fov / 2, 0, fov / 900, 0, 1, 0, True, 400, 450)
    cells = boxes.to_spans(boxes.from_source(edges, fan), 450, 900, fan)
    assert source_box(cells, fan) == pytest.approx(edges, abs=1.5)


def test_later_boxes_name_objects_masks_outline_them_and_people_correct_them(shapes, tmp_path):
    archive = fls_gpu.open_archive(shutil.copytree(shapes.files.url, tmp_path / "copy"))
    first, second = archive.labels.read(0, 1)["spans"]
    row, column = first[0, :2]
    box = rectangle(row - 1, column - 1, len(first) + 2, first[0, 2] - column + 2)
    boxed = [Label(0, own, "crate", "imported", "box") for own in (box, second)]
    archive.labels.add_import("boxes", boxed, [0])
    archive.labels.add([Label(0, second, "mine")])
    objects = cnn.read_labelled([archive]).objects.query("item == 0")
    assert objects["label"].tolist() == ["crate", "mine"]
    assert np.array_equal(objects["spans"][0], first)
    assert np.array_equal(objects["box"][0], boxes.around(box))
