"""Make frames from ROS sonar and image messages."""

from dataclasses import replace
from typing import Any

import numpy as np

from fls_gpu.errors import SourceError
from fls_gpu.frame import Frame
from fls_gpu.readers.decode import decode
from fls_gpu.readers.intensity import Pixels, as_samples, brightness
from fls_gpu.readers.oculus import described
from fls_gpu.readers.options import ReadOptions
from fls_gpu.readers.picture import check_size, clip_frame
from fls_gpu.readers.records import ping_frame
from fls_gpu.readers.survey import Fans
from fls_gpu.readers.times import SECOND, plausible

SONARS = ("ProjectedSonarImage", "OculusPing", "OculusPingUncompressed")
IMAGES = ("Image", "CompressedImage")

# For ROS 2 bags from before they carried their own definitions.
DEFINITIONS = {
    "marine_acoustic_msgs/msg/PingInfo": "float32 frequency\nfloat32 sound_speed\n"
    "float32[] tx_beamwidths\nfloat32[] rx_beamwidths",
    "marine_acoustic_msgs/msg/SonarImageData": "bool is_bigendian\nuint32 dtype\n"
    "uint32 beam_count\nuint8[] data",
    "marine_acoustic_msgs/msg/ProjectedSonarImage": "std_msgs/Header header\nPingInfo ping_info\n"
    "geometry_msgs/Vector3[] beam_directions\nfloat32[] ranges\nSonarImageData image",
}
_SONAR_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
_ENCODINGS = {  # the type and number of channels
    **dict.fromkeys(("mono8", "8UC1"), ("u1", 1)),
    **dict.fromkeys(("mono16", "16UC1"), ("u2", 1)),
    **dict.fromkeys(("rgb8", "bgr8", "8UC3"), ("u1", 3)),
    **dict.fromkeys(("rgba8", "bgra8", "8UC4"), ("u1", 4)),
    **dict.fromkeys(("rgb16", "bgr16", "16UC3"), ("u2", 3)),
    "16SC1": ("i2", 1),
    "32SC1": ("i4", 1),
    "32FC1": ("f4", 1),
    "64FC1": ("f8", 1),
}


def image_pixels(image: Any) -> Pixels:
    """The pixels of a plain or compressed image message."""
    if not hasattr(image, "encoding"):
        return decode(image.data.tobytes())
    if image.encoding not in _ENCODINGS:
        raise SourceError(
            f"images encoded as {image.encoding!r} are not read; record mono8 or mono16"
        )
    check_size(image.height, image.width)
    name, channels = _ENCODINGS[image.encoding]
    dtype = np.dtype("<>"[bool(image.is_bigendian)] + name)
    row = image.width * channels * dtype.itemsize
    if image.step < row or len(image.data) < image.height * image.step:
        raise SourceError("the image holds fewer bytes than its size promises")
    rows = image.data[: image.height * image.step].reshape(image.height, -1)[:, :row].view(dtype)
    return as_samples(rows if channels == 1 else rows.reshape(image.height, -1, channels))


def message_frame(message: Any, logged: int, fans: Fans, position: int, opt: ReadOptions) -> Frame:
    """The frame in a message, timed by its header or else by when it was logged."""
    stamp = message.header.stamp
    time = plausible(stamp.sec * SECOND + stamp.nanosec) or plausible(logged)
    if hasattr(message, "beam_directions"):
        return replace(_projected(message, position, opt), time=time)
    if hasattr(message, "fire_msg"):
        samples = brightness(image_pixels(message.ping))
        bearings = np.asarray(message.bearings, np.float64) / 100
        if samples.shape[1] != len(bearings):
            raise SourceError(f"it has {len(bearings)} bearings for {samples.shape[1]} beams")
        frame = ping_frame(samples, 0.0, message.range_resolution, bearings, position, opt.mirrored)
        return described(frame, message.fire_msg.mode, message.fire_msg.gain, time)
    pixels = image_pixels(message)
    return clip_frame(pixels, fans, position, time, opt)


def _projected(message: Any, position: int, options: ReadOptions) -> Frame:
    image, ranges = message.image, message.ranges.astype(np.float64)
    x, y, z = np.array([(way.x, way.y, way.z) for way in message.beam_directions]).T
    dtype = np.dtype("<>"[bool(image.is_bigendian)] + _SONAR_TYPES[image.dtype])
    size = len(ranges) * len(y) * dtype.itemsize
    if len(ranges) < 2 or len(image.data) != size:
        raise SourceError(f"its ranges and beams promise {size:,} bytes, not {len(image.data):,}")
    step = (ranges[-1] - ranges[0]) / (len(ranges) - 1)
    if not np.ptp(ranges - step * np.arange(len(ranges))) < step / 2:
        raise SourceError("its ranges are not evenly spaced")
    # Drivers disagree on the sign of y and on the forward axis, but list beams from left to right.
    bearings = np.degrees(np.arctan2(y, np.hypot(x, z)))
    bearings = -bearings if bearings[0] > bearings[-1] else bearings
    start = ranges[0] - step / 2
    samples = image.data.view(dtype).reshape(len(ranges), -1)
    start = start if start > step / 100 else 0.0
    frame = ping_frame(samples, start, step, bearings, position, options.mirrored)
    frequency = message.ping_info.frequency
    name = f"{frequency / 1e6:.1f} MHz" if 1e5 <= frequency < 1e8 else ""
    return replace(frame, sonar=options.sonar or name, scale=options.scale or frame.scale)
