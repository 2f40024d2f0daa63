import numpy as np
import pytest

from fls_gpu.spans import from_mask
from fls_gpu.store.label import Label
from fls_gpu.store.labels import Labels
from fls_gpu.store.matching import match_labels


def block(near, far, left=0, right=10):
    return np.array([[bin_, left, right] for bin_ in range(near, far)], np.int16)


@pytest.fixture
def match(tmp_path):
    def run(segments, *actions, complete=()):
        store = Labels(tmp_path / "labels.sqlite")
        for labels in actions:
            store.add(labels)
        return match_labels(np.zeros(len(segments)), segments, store.read(), complete)

    return run


def names(table):
    return table["label"].fillna("").tolist()


def test_overlap_equals_that_of_the_masks(tmp_path):
    masks = np.random.default_rng(0).random((2, 30, 12, 12)) < 0.7
    store = Labels(tmp_path / "labels.sqlite")
    store.add(Label(frame, from_mask(mask), str(frame)) for frame, mask in enumerate(masks[0]))
    spans = [from_mask(mask)[::-1] for mask in masks[1]]
    table = match_labels(np.arange(30)[::-1], spans[::-1], store.read())[::-1]
    assert names(table) == list(map(str, range(30)))
    assert table["label_id"].tolist() == store.read()["label_id"].tolist()
    assert np.allclose(table["overlap"], masks.all(0).sum((1, 2)) / masks.any(0).sum((1, 2)))


def test_main_part_fragment_and_background(match):
    segments = [block(0, 5), block(6, 10), block(19, 30), block(40, 45), None]
    table = match(segments, [Label(0, block(0, 20), "tire")], complete=[0])
    assert names(table) == ["tire", "", "background", "background", ""]
    assert table["label_origin"].tolist()[:4:3] == ["person", "imported"]


@pytest.mark.parametrize(("complete", "expected"), [([], ""), ([1], ""), ([0], "background")])
def test_background_needs_a_complete_frame(match, complete, expected):
    assert names(match([block(0, 5)], complete=complete)) == [expected]


def test_no_segments_give_no_rows(match):
    assert match([], [Label(0, block(0, 2), "a")]).shape == (0, 4)


def test_a_segment_that_swallows_an_object_is_not_background(match):
    assert names(match([block(0, 100)], [Label(0, block(3, 5), "can")], complete=[0])) == [""]


def test_a_thin_diagonal_fills_its_box(match):
    table = match([from_mask(np.eye(10))], [Label(0, block(0, 10), "chain", kind="box")])
    assert (names(table), table["overlap"][0]) == (["chain"], 1)


def test_a_segment_that_joins_two_classes_stays_unlabelled(match):
    labels = [Label(0, block(0, 10), "can"), Label(0, block(10, 18), "hook")]
    assert names(match([block(0, 18)], labels, complete=[0])) == [""]


def test_a_persons_label_from_another_run_beats_an_exact_propagated_one(match):
    labels = [Label(0, block(0, 7), "pole"), Label(0, block(0, 10), "fish", "propagated")]
    assert names(match([block(0, 10)], labels)) == ["pole"]


def test_a_complete_frame_beats_a_propagated_label(match):
    labels = [Label(0, block(0, 10), "fish", "propagated")]
    assert names(match([block(0, 10)], labels, complete=[0])) == ["background"]


def test_a_correction_made_on_another_run_stands(match):
    old, new = Label(0, block(0, 13), "fish"), Label(0, block(0, 15), "pole")
    assert names(match([block(0, 10)], [old], [new])) == ["pole"]
    assert names(match([block(0, 13)])) == ["fish"]
