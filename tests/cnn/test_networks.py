import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from fls_gpu import cnn
from fls_gpu.cnn import boxes, training
from fls_gpu.errors import ModelError
from fls_gpu.spans import SpanLists

pytestmark = pytest.mark.usefixtures("torch")


def test_the_detector_finds_and_names_objects_of_held_out_scenes(trained, labelled, shapes):
    network = trained("detector")
    assert network.training["figures"]["map50"] > 0.8
    frame = int(labelled.split(0.125)[1][0])
    columns, cells = cnn.find_objects(
        network.keeping(top=2), shapes, shapes.index(frame, frame + 1)
    )
    own = labelled.objects[labelled.objects["item"] == frame]
    overlap = boxes.overlaps(np.array([*map(boxes.around, cells)]), np.stack(own["box"]))
    assert overlap.max(0).min() > 0.5
    assert list(columns["class"][overlap.argmax(0)]) == own["label"].tolist()
    assert columns["frame"].tolist() == [frame] * 2


def test_a_frame_without_boxes_gives_an_empty_table(trained, shapes):
    columns, cells = cnn.find_objects(
        trained("detector").keeping(min_score=1), shapes, shapes.index(0, 2)
    )
    assert len(cells) == len(columns["class"]) == 0 and columns["frame"].dtype == np.int64


def test_the_patch_networks_best_box_is_on_an_object(trained, labelled, shapes):
    network = trained("patch-cnn")
    assert cnn.score_network(network, labelled)["balanced_accuracy"] > 0.9
    found, scores, _ = cnn.find_boxes(network, shapes.frame(0).samples)
    assert scores[0] > 0.5 and boxes.overlaps(found[:1], labelled.boxes[:2]).max() > 0


def test_segments_get_their_classes_whatever_their_order(trained, shapes):
    network, labels = trained("segment-cnn"), shapes.labels.read()

    def classes(rows):
        cells = SpanLists.join(rows["spans"])
        return cnn.classify_segments(network, shapes, shapes.index(), rows["frame"], cells)

    found = classes(labels)
    assert found["class"].tolist() == labels["label"].tolist()
    assert classes(labels[::-7])["confidence"].tolist() == found["confidence"][::-7].tolist()
    with pytest.raises(ModelError, match="same unit"):
        network.check("px")


def test_one_answer_to_everything_is_a_failure(labelled):
    with pytest.raises(cnn.NotLearned, match="same score"):
        cnn.fit_network(labelled, "patch-cnn", size=20, steps=1, batch=6, rate=1e-9, balance=False)
    with pytest.raises(cnn.NotLearned, match="calls every patch") as failure:
        cnn.fit_network(labelled, "patch-cnn", recipe="paper", size=20, steps=3, batch=6, rate=0.1)
    assert failure.value.network.training["figures"]["balanced_accuracy"] == 0.5


def test_an_interrupted_training_ends_with_the_same_weights(labelled, tmp_path, monkeypatch):
    def fit(**more):
        options = {"steps": 4, "batch": 4, "size": 64, "neighbours": 1, "rejoin": 0.25} | more
        try:
            return cnn.fit_network(labelled, "detector", device="cpu", **options)
        except cnn.NotLearned as failure:
            return failure.network

    drawn = []

    def interrupt(history, *_):
        drawn.append(history[-1]["step"])
        if len(drawn) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "draw_curves", interrupt)
    files = {"checkpoint": tmp_path / "checkpoint", "curves": tmp_path / "curves.png"}
    with pytest.raises(KeyboardInterrupt):
        fit(**files)
    resumed = fit(**files)
    assert drawn == [1, 2, 3, 4]
    assert resumed.digest == fit().digest
    assert fit(seed=1, **files).weights != resumed.weights and drawn[4:] == [1, 2, 3, 4]


def test_curves_are_a_picture(trained, tmp_path):
    history = trained("segment-cnn").training["history"]
    assert [point["step"] for point in history] == list(range(4, 41, 4))
    assert ["accuracy" in point for point in history] == [True] * 4 + [False] * 6
    training.draw_curves(history, "title", tmp_path / "curves.png")
    assert len(Image.open(tmp_path / "curves.png").getcolors(10**6)) > 20


def test_a_network_survives_storing_pickling_and_threads(trained, shapes):
    network = trained("detector")
    header, arrays = network.contents()
    header = json.loads(json.dumps(header)) | {"digest": network.digest}
    copy = pickle.loads(pickle.dumps(cnn.Network.from_contents(header, arrays)))
    assert copy.digest == network.digest
    frames = [shapes.frame(n).samples for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda samples: cnn.find_boxes(copy, samples)[0], frames))
    assert all(map(np.array_equal, found, (cnn.find_boxes(network, own)[0] for own in frames)))
    with pytest.raises(ValueError, match="checksum"):
        cnn.Network.from_contents(header, {"safetensors": arrays["safetensors"][:-1]})


def test_a_pasted_object_lies_in_its_box_with_its_shadow_behind():
    from fls_gpu.cnn import augment

    samples, box = np.full((1, 100, 100), 50, np.uint8), np.array([30.0, 50, 20, 10])
    samples[0, 20:40, 45:55], samples[0, 40:58, 45:55] = 250, 5
    cutout = augment.cut_out(samples, boxes.to_spans(box, 100, 100, None), box, [])
    for seed in range(5):
        image = np.full((1, 400, 200), 50, np.float32)
        pasted = augment.paste(image, cutout, np.empty((0, 4)), np.random.default_rng(seed))
        bright = np.argwhere(image[0] > 150)
        assert boxes.between(bright.min(0), bright.max(0) + 1) == pytest.approx(pasted, abs=1)
        assert image[0, bright[:, 0].max() + 8, int(pasted[1])] < 10


@pytest.mark.parametrize("method", cnn.METHODS)
def test_onnx_gives_pytorchs_answers(method, trained, shapes, tmp_path):
    runtime = pytest.importorskip("onnxruntime", reason="it is part of the extra cnn")
    network = trained(method)
    assert cnn.export_onnx(network, tmp_path / "net.onnx") < 1e-3
    session = runtime.InferenceSession(tmp_path / "net.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["method"]) == method
    if method == "detector":
        samples = shapes.frame(0).samples[:64, :64]
        scores = session.run(None, {"samples": samples[None, None].astype(np.float32)})[0]
        assert scores.max() == pytest.approx(cnn.find_boxes(network, samples)[1][0], abs=0.03)


def test_unlabelled_parts_of_a_partly_labelled_frame_are_not_taught_as_background(labelled):
    from fls_gpu.cnn.centres import Centres

    frames, drawn = labelled.frames.assign(complete=False), labelled.objects.iloc[:1]
    data = cnn.Labelled(labelled.archives, frames, drawn)
    recipe = cnn.make_recipe("detector", {"augment": False, "batch": 8})
    course = Centres(data, data.reader(0), recipe, tuple(drawn["label"]), np.arange(1))
    images, maps = (own.numpy() for own in course.batch(np.random.default_rng(0), "cpu"))
    known, centres = maps[:, 7] == 1, maps[:, 0] == 1
    assert centres.sum() == 8 and known[centres].all() and known.mean() < 0.5
    assert (images[:, 0].reshape(8, 12, 8, 8, 8).max((2, 4))[centres] > 130).all()


def test_a_trunk_from_a_file_is_kept_as_it_is(labelled, tmp_path):
    from safetensors.torch import load, save_file

    from fls_gpu.cnn.trunk import Trunk

    given = Trunk().state_dict()
    save_file(given, tmp_path / "model.safetensors")
    network = cnn.fit_network(labelled, "segment-cnn", steps=40, size=32, trunk=str(tmp_path))
    assert network.training["figures"]["accuracy"] > 0.9
    learned = load(network.weights)
    assert all(learned[f"trunk.{name}"].equal(value) for name, value in given.items())

    (tmp_path / "other").write_bytes(b"no weights")
    for source in (tmp_path / "other", tmp_path / "absent.safetensors"):
        with pytest.raises(ModelError, match="trunk=none"):
            cnn.fit_network(labelled, "segment-cnn", trunk=str(source))
