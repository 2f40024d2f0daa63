"""Read video, with one outline for the whole clip."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from typing import Any

import av

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.frame import Frame, Skipped
from fls_gpu.geometry import MAX_CELLS
from fls_gpu.readers.fan import Fan
from fls_gpu.readers.intensity import Pixels, as_samples, brightness
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.part import Part, skip, stretches
from fls_gpu.readers.picture import check_size, picture_frame
from fls_gpu.readers.survey import sample_positions, survey
from fls_gpu.readers.times import SECOND, paced_time, plausible, start_time

# Playlists, which FFmpeg would follow to other files and hosts, are left out.
_CONTAINERS = "avi,mov,matroska,asf,mpeg,mpegts,mpegvideo,ogg,m4v,h264,hevc"
_REORDER = 16  # how far a frame can be shown from where it is stored


@dataclass(frozen=True)
class _Entry:
    """Where decoding begins, to reach some positions."""

    key: int  # a keyframe, counted in stored order
    stamp: int | None  # its time, to seek to
    mark: tuple[int | None, int]  # its place in the file and its size, to know it again
    positions: tuple[int, ...] | None  # of the packets from there on, if the file tells


@dataclass(frozen=True)
class _Index:
    """What a pass over the packets found, without decoding any."""

    keys: dict[int, tuple[int | None, tuple[int | None, int]]]
    positions: list[int] | None
    times: list[int]  # by position, from the clip's start

    def entry(self, start: int, stop: int) -> _Entry:
        keys = list(self.keys)
        if self.positions is None:  # counting is sure only from the second keyframe decoded
            key = keys[max(bisect_right(keys, start - _REORDER) - 2, 0)]
            return _Entry(key, *self.keys[key], None)
        key = keys[max(bisect_right(keys, start, key=self.positions.__getitem__) - 1, 0)]
        hidden = len(self.positions) - len(self.times)
        return _Entry(key, *self.keys[key], tuple(self.positions[key : stop + hidden + _REORDER]))


@contextmanager
def _opened(source: str) -> Iterator[tuple[Any, Any]]:
    limits = {"format_whitelist": _CONTAINERS, "max_pixels": str(MAX_CELLS)}
    with av.open(source, "r", options=limits, metadata_errors="replace") as container:
        if not container.streams.video:
            raise SourceError("it holds no video")
        stream = container.streams.video[0]
        check_size(stream.height, stream.width)
        stream.codec_context.thread_count = 1  # parts are decoded side by side already
        yield container, stream


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    with suppress(av.FFmpegError):  # the frames that this loses are reported as missing
        yield from (packet for packet in container.demux(stream) if packet.size)


def _index(container: Any, stream: Any) -> _Index:
    keys, stamps, shown = {}, [], []
    for number, packet in enumerate(_packets(container, stream)):
        stamps.append(packet.dts if packet.pts is None else packet.pts)
        if packet.is_keyframe or not number:
            keys[number] = stamps[-1], (packet.pos, packet.size)
        if not packet.is_discard:
            shown.append(number)
    stamped = None not in stamps and len(set(stamps)) == len(stamps)
    reordered = stream.codec_context.has_b_frames
    if stamped and reordered:
        shown.sort(key=stamps.__getitem__)
    positions = [-1] * len(stamps)
    for position, number in enumerate(shown):
        positions[number] = position
    if stamped:
        times = [int((stamps[n] - stamps[shown[0]]) * stream.time_base * SECOND) for n in shown]
    else:
        times = [int(n * SECOND / (stream.guessed_rate or 25)) for n in range(len(shown))]
    # An AVI's stamps only count packets, so they do not tell the order of reordered frames.
    told = not reordered or (stamped and container.format.name not in ("avi", "asf"))
    return _Index(keys, positions if told else None, times)


def _from_key(source: str, entry: _Entry) -> Iterator[tuple[Any, Any]]:
    """The decoder and each packet from the entry's keyframe on, then None to drain it."""
    if entry.key and entry.stamp is not None and entry.mark[0] is not None:
        with _opened(source) as (container, stream), suppress(av.FFmpegError):
            container.seek(entry.stamp, stream=stream)
            packets = dropwhile(
                lambda p: (p.pos, p.size) != entry.mark, _packets(container, stream)
            )
            if first := next(packets, None):
                yield from ((stream.codec_context, p) for p in chain([first], packets, [None]))
                return
    with _opened(source) as (container, stream):
        rest = islice(_packets(container, stream), entry.key, None)
        yield from ((stream.codec_context, packet) for packet in chain(rest, [None]))


def _decode(source: str, entry: _Entry, start: int, stop: int) -> Iterator[tuple[int, Any]]:
    """The position and picture of each frame in a stretch that can be decoded."""
    recent: list[int] = []
    position = entry.key - 1
    for number, (decoder, packet) in enumerate(_from_key(source, entry)):
        if packet is not None:
            packet.pts = packet.dts = number  # the decoder hands it on to the packet's picture
        pictures = []
        with suppress(av.FFmpegError):
            pictures = decoder.decode(packet)
        for picture in pictures:
            stored = number if picture.pts is None else picture.pts
            if entry.positions is not None:
                position = entry.positions[stored] if stored < len(entry.positions) else stop
            elif picture.key_frame:
                position = entry.key + stored + sum(other > stored for other in recent)
            else:
                position += 1
            recent = [*recent[-_REORDER:], stored]
            if position >= stop:
                return
            if position >= start:
                start = position + 1
                yield position, picture


def _pixels(picture: Any) -> Pixels:
    if picture.format.name.startswith("gray"):
        return as_samples(picture.to_ndarray())
    deep = picture.format.components[0].bits > 8
    return as_samples(picture.to_ndarray(format="rgb48le" if deep else "rgb24"))


def _sample(source: str, index: _Index) -> Iterator[Pixels]:
    """Keyframes from all through the clip, which are quick to reach, and some early frames."""
    count = len(index.times)
    early = min(count, 48)
    for position, picture in _decode(source, index.entry(0, early), 0, early):
        if position % (early // 12 + 1) == 0:
            yield brightness(_pixels(picture))
    keys = {index.entry(position, position).key for position in sample_positions(count)}
    for key in sorted(key for key in keys if key >= early):
        for _, picture in islice(_decode(source, _Entry(key, *index.keys[key], None), 0, count), 1):
            yield brightness(_pixels(picture))


def split(source: str, options: ReadOptions) -> list[Part]:
    with _opened(source) as (container, stream):
        deep = stream.format is not None and stream.format.components[0].bits > 8
        size, claimed = stream.width * stream.height * (1 + deep), stream.frames
        index = _index(container, stream)
        # An AVI also counts the empty packets that stand for dropped frames.
        seen = max(
            len(index.times),
            round((index.times or [0])[-1] / SECOND * (stream.average_rate or 0)) + 1,
        )
    if not index.times:
        return []
    fans = () if options.layout == "polar" else survey(_sample(source, index), one_outline=True)
    parts = []
    for start, stop, nbytes in stretches([size] * len(index.times)):
        cut = stop == len(index.times) and claimed > max(seen, len(index.positions or ()))
        locator = index.entry(start, stop), tuple(index.times[start:stop]), fans, cut
        parts.append(Part(source, start, stop, nbytes, locator=locator))
    return parts


def read(part: Part, options: ReadOptions) -> Iterator[Frame | Skipped]:
    entry, times, fans, cut = part.locator
    began, expected = start_time(part.source), part.start
    decoded = _decode(part.source, entry, part.start, part.stop)
    for position, picture in chain(decoded, [(part.stop, None)]):
        for lost in range(expected, position):
            yield skip(part.source, lost, "it cannot be decoded")
        expected = position + 1
        if picture is None:
            break
        time = paced_time(began, position, options)
        if time is None:
            time = plausible(began + times[position - part.start]) or began
        try:
            if picture.is_corrupt:
                raise SourceError("it is damaged")
            pixels = _pixels(picture)
            fan: Fan | None = next((fan for fan in fans if fan.shape == pixels.shape[:2]), None)
            yield picture_frame(pixels, brightness(pixels), fan, position, time, options)
        except SettingsError:
            raise
        except Exception as error:
            yield skip(part.source, position, error)
    if cut:
        yield skip(part.source, part.stop, "the file is cut short")
