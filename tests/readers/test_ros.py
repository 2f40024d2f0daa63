import io
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from fls_gpu.errors import SettingsError
from fls_gpu.readers.messages import DEFINITIONS
from tests.readers.recordings import (
    T0,
    fan_image,
    frames_of,
    load,
    oculus_bearings,
    speckle,
    target,
    written,
)

OCULUS = {
    "sonar_oculus/msg/OculusFire": "uint8 mode\nfloat64 gain",
    "sonar_oculus/msg/OculusPing": "std_msgs/Header header\nOculusFire fire_msg\n"
    "int16[] bearings\nfloat64 range_resolution\nsensor_msgs/CompressedImage ping",
}


def message(store, kind, samples, seconds):
    def make(name, *values):
        return store.types[name.replace("/", "/msg/")](*values)

    stamp = make("builtin_interfaces/Time", seconds, 0)
    numbered = len(store.fielddefs["std_msgs/msg/Header"][1]) == 3
    header = make("std_msgs/Header", *[0] * numbered, stamp, "sonar")
    bins, beams = samples.shape
    if kind == "image":
        rows = np.pad(samples.astype(">u2"), ((0, 0), (0, 3))).view(np.uint8)
        layout = bins, beams, "mono16", 1, rows.shape[1]
        return make("sensor_msgs/Image", header, *layout, rows.ravel())
    if kind == "projected":
        none = np.zeros(0, np.float32)
        angles = np.radians(oculus_bearings(beams) / 100)
        return make(
            "marine_acoustic_msgs/ProjectedSonarImage",
            header,
            make("marine_acoustic_msgs/PingInfo", 1.2e6, 1500, none, none),
            [make("geometry_msgs/Vector3", 0, -np.sin(a), np.cos(a)) for a in angles],
            (np.arange(bins, dtype=np.float32) + 0.5) / 10,
            make(
                "marine_acoustic_msgs/SonarImageData", False, 2, beams, samples.view("u1").ravel()
            ),
        )
    Image.fromarray(samples).save(png := io.BytesIO(), "png")
    image = make("sensor_msgs/CompressedImage", header, "png", np.frombuffer(png.getvalue(), "u1"))
    if kind == "compressed":
        return image
    fire = make("sonar_oculus/OculusFire", 1, 40)
    return make("sonar_oculus/OculusPing", header, fire, oculus_bearings(beams), 0.1, image)


def bag(folder, container, topics, stack, compression=None):
    """Every topic gets the stack. Three messages at a time are logged at the same moment."""
    ros1 = container == "bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, definition in (DEFINITIONS | OCULUS).items():
        store.register(get_types_from_msg(definition, name))
    if ros1:
        writer = rosbag1.Writer(path := folder / "a.bag")
        writer.chunk_threshold = 4000
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if container == "mcap" else "SQLITE3"]
        writer = rosbag2.Writer(path := folder / "a", version=9, storage_plugin=plugin)
    if compression and ros1:
        writer.set_compression(writer.CompressionFormat[compression])
    elif compression:
        writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    with writer:
        for topic, kind in topics.items():
            messages = [message(store, kind, s, T0 + n if n else 0) for n, s in enumerate(stack)]
            connection = writer.add_connection(topic, messages[0].__msgtype__, typestore=store)
            for n, each in enumerate(messages):
                writer.write(connection, (T0 + n // 3) * 10**9, serialize(each, each.__msgtype__))
    return path


@pytest.fixture
def stack():
    stack = speckle(17, 30, 16, dtype=np.uint16)
    stack[:, 20, -1] = 65535
    return stack


@pytest.mark.parametrize("container", ["bag", "db3", "mcap"])
@pytest.mark.parametrize("kind", ["projected", "oculus", "image", "compressed"])
def test_every_message_type_in_every_container(tmp_path, short_parts, stack, container, kind):
    bag(tmp_path, container, {"/sonar": kind}, stack)
    images = kind in ("image", "compressed")
    frames = frames_of(tmp_path, **({"fov": 32, "max_range": 3} if images else {}))
    assert np.array_equal([frame.samples for frame in frames], stack)
    assert target(frames[-1]) == pytest.approx((2.05, 15 if images else 64.16), abs=1e-4)
    assert [frame.time for frame in frames] == [(T0 + n) * 10**9 for n in range(17)]


def test_an_ambiguous_topic_is_asked_for(tmp_path, stack):
    path = bag(tmp_path, "bag", {"/a": "projected", "/b": "oculus", "/camera": "image"}, stack)
    for topic in (None, "/c"):
        with pytest.raises(SettingsError, match=r"--topic: /a .*/b .*/camera"):
            load(path, topic=topic)
    assert frames_of(path, topic="b")[0].gain == 40


def test_fans_on_an_image_topic_are_resampled(tmp_path):
    frames = frames_of(bag(tmp_path, "mcap", {"/drawn": "compressed"}, [fan_image()] * 2))
    assert target(frames[1]) == pytest.approx((143.5, 30), abs=0.5)


@pytest.mark.parametrize("container", ["bag", "mcap"])
def test_a_bag_cut_before_its_index_keeps_its_frames(tmp_path, short_parts, stack, container):
    path = bag(tmp_path, container, {"/sonar": "projected"}, stack)
    data = (path if container == "bag" else path / "a.mcap").read_bytes()
    cut = written(tmp_path / f"cut.{container}", data[: data.index(stack[12].tobytes()) + 9])
    frames, skipped = load(cut)
    assert np.array_equal([frame.samples for frame in frames], stack[:12])
    assert skipped == ["frame 12: the bag is damaged or cut short here"]


@pytest.mark.parametrize(("container", "how"), [("bag", "BZ2"), ("bag", "LZ4"), ("mcap", "ZSTD")])
@pytest.mark.parametrize("lost", [0, 60])
def test_compressed_bags_with_upper_case_suffixes(tmp_path, stack, container, how, lost):
    path = bag(tmp_path, container, {"/sonar": "oculus"}, stack, how)
    data = (path if container == "bag" else path / "a.mcap").read_bytes()
    frames, skipped = load(written(tmp_path / f"B.{container.upper()}", data[: len(data) - lost]))
    assert np.array_equal([frame.samples for frame in frames], stack)
    assert lost or not skipped


def test_a_bad_message_in_an_old_bag_without_definitions(tmp_path, stack):
    path = bag(tmp_path, "db3", {"/sonar": "projected"}, stack) / "a.db3"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE messages SET data = substr(data, 1, 200) WHERE id = 5")
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    frames, skipped = load(path)
    assert ([f.position for f in frames], len(skipped)) == ([*range(4), *range(5, 17)], 1)
