"""Read one topic of a ROS 1 bag, a ROS 2 bag or an MCAP file."""

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.frame import Frame, Skipped
from fls_gpu.readers import salvage
from fls_gpu.readers.intensity import brightness
from fls_gpu.readers.messages import DEFINITIONS, IMAGES, SONARS, image_pixels, message_frame
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.part import Part, skip, stretches
from fls_gpu.readers.salvage import Channel
from fls_gpu.readers.survey import sample_positions, survey

# A key that reading can resume from, the time logged, and the message; None if it is damaged.
Record = tuple[int, int, bytes | None]
_LAST = threading.local()  # opening a bag reads its whole index, so a thread keeps its last one


@dataclass(frozen=True)
class _Topic:
    """The messages to read. `channels` is set if the bag has to be read without its index."""

    name: str
    msgtype: str
    channels: tuple[Channel, ...] = ()


class _Open:
    """An open bag, closed when it is dropped."""

    def __init__(self, source: str, version: object) -> None:
        self.version = version
        self.reader = AnyReader([Path(source)], default_typestore=_known_types())
        self.reader.open()
        weakref.finalize(self, self.reader.close)


@lru_cache(1)
def _known_types() -> Any:
    store = get_typestore(Stores.ROS2_HUMBLE)
    for name, definition in DEFINITIONS.items():
        store.register(get_types_from_msg(definition, name))
    return store


def _bag(source: str) -> Any:
    status = Path(source).stat()
    version = source, status.st_size, status.st_mtime_ns
    if getattr(getattr(_LAST, "bag", None), "version", None) != version:
        _LAST.bag = _Open(source, version)
    return _LAST.bag


def _records(source: str, topic: _Topic, key: int | None = None) -> Iterator[Record]:
    if topic.channels:
        numbers = {channel.number for channel in topic.channels}
        for offset, item in salvage.scan(source, key or 0):
            if item is None:
                yield offset, 0, None
            elif isinstance(item, tuple) and item[0] in numbers:
                yield offset, item[1], item[2]
        return
    bag = _bag(source)
    connections = [
        c for c in bag.reader.connections if (c.topic, c.msgtype) == (topic.name, topic.msgtype)
    ]
    for _, time, data in bag.reader.messages(connections, start=key):
        yield time, time, data


def _parser(source: str, topic: _Topic) -> Callable[[bytes], Any]:
    if not topic.channels:
        bag = _bag(source)
        return lambda data: bag.reader.deserialize(data, topic.msgtype)
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(topic.channels[0].definition, topic.msgtype))
    ros1 = salvage.magic_of(source) == salvage.ROS1
    return lambda data: (store.deserialize_ros1 if ros1 else store.deserialize_cdr)(
        data, topic.msgtype
    )


def _choose(types: Mapping[str, str], wanted: str | None) -> str:
    """The topic asked for, or else the only sonar's, or else the only one with images."""
    sonars, images = (
        sorted(topic for topic, name in types.items() if name.rpartition("/")[2] in kinds)
        for kinds in (SONARS, IMAGES)
    )
    if not sonars + images:
        raise SourceError(f"it has no sonar or image topic, only: {', '.join(types) or 'none'}")
    found = (
        [t for t in sonars + images if t.strip("/") == wanted.strip("/")]
        if wanted
        else sonars or images
    )
    if len(found) != 1:
        problem = f"no frames are on topic {wanted}" if wanted else "several topics may hold frames"
        listed = ", ".join(f"{topic} ({types[topic]})" for topic in sonars + images)
        raise SettingsError(f"{problem}. Choose with --topic: {listed}.")
    return found[0]


def split(source: str, options: ReadOptions) -> list[Part]:
    can_salvage = salvage.magic_of(source) is not None
    try:
        connections = [c for c in _bag(source).reader.connections if c.msgcount]
        types = {c.topic: c.msgtype for c in connections}
        name = _choose(types, options.topic)
        count = sum(c.msgcount for c in connections if c.topic == name)
        return _split(source, _Topic(name, types[name]), count, options, strict=can_salvage)
    except SettingsError:
        raise
    except Exception:
        if not can_salvage:
            raise
    channels = {item for _, item in salvage.scan(source) if isinstance(item, Channel)}
    types = {channel.topic: channel.msgtype for channel in channels}
    name = _choose(types, options.topic)
    chosen = sorted((c for c in channels if c.topic == name), key=lambda channel: channel.number)
    return _split(source, _Topic(name, types[name], tuple(chosen)), 4096, options, strict=True)


def _split(
    source: str, topic: _Topic, count: int, options: ReadOptions, strict: bool
) -> list[Part]:
    parse, surveyed = _parser(source, topic), set(sample_positions(count))
    images = topic.msgtype.rpartition("/")[2] in IMAGES and options.layout != "polar"
    cursors: list[tuple[int, int]] = []  # a key, and how many messages before this one share it
    sizes, greys, decoded = [], [], 0
    try:
        for position, (key, _, data) in enumerate(_records(source, topic)):
            cursors.append((key, cursors[-1][1] + 1 if cursors and cursors[-1][0] == key else 0))
            if data and (position in surveyed or position % 64 == 0):
                with suppress(Exception):  # it is reported when its own turn comes
                    message = parse(data)
                    pixels = image_pixels(getattr(message, "ping", message))
                    decoded = pixels.nbytes
                    if images and position in surveyed:
                        greys.append(brightness(pixels))
            sizes.append(max(decoded, len(data or b"")))
    except Exception:
        if strict or not sizes:
            raise
        cursors.append((cursors[-1][0], cursors[-1][1] + 1))  # to be reported as lost
        sizes.append(0)
    fans = survey(greys)
    return [
        Part(source, a, b, n, locator=(topic, *cursors[a], fans)) for a, b, n in stretches(sizes)
    ]


def read(part: Part, options: ReadOptions) -> Iterator[Frame | Skipped]:
    topic, key, before, fans = part.locator
    parse = _parser(part.source, topic)
    records = islice(_records(part.source, topic, key), before, None)
    for position in range(part.start, part.stop):
        try:
            _, logged, data = next(records, (0, 0, None))
            if data is None:
                raise SourceError("the bag is damaged or cut short here")
            yield message_frame(parse(data), logged, fans, position, options)
        except SettingsError:
            raise
        except Exception as error:
            yield skip(part.source, position, error)
