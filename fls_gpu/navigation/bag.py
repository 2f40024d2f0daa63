"""Reads navigation from a ROS 1 or ROS 2 bag."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from fls_gpu.errors import SourceError

FIX = ("sensor_msgs/msg/NavSatFix",)
ATTITUDE = ("sensor_msgs/msg/Imu", "nav_msgs/msg/Odometry")
EARLIEST = 10**17  # ns; a stamp before 1973 was never set, or counts from power-on


def read(path: Path, topic: str | None, heading_topic: str | None) -> pd.DataFrame:
    """A row for each fix and each heading."""
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    rows = []
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            fix = _choose(path, bag, FIX, topic, "position")
            if fix is None:
                raise SourceError(f"{path} has no NavSatFix topic. Give a CSV or NMEA log.")
            chosen = (fix, _choose(path, bag, ATTITUDE, heading_topic, "heading"))
            wanted = [connection for connection in bag.connections if connection.topic in chosen]
            for connection, recorded, raw in bag.messages(wanted):
                message: Any = bag.deserialize(raw, connection.msgtype)
                stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
                row: dict[str, Any] = {"time": stamp if stamp > EARLIEST else recorded}
                if connection.topic != fix:
                    row["heading"] = _heading(message)
                elif message.status.status >= 0:
                    row |= {"latitude": message.latitude, "longitude": message.longitude}
                rows.append(row)
    except SourceError:
        raise
    except Exception as error:  # each of the bag's layers has errors of its own
        raise SourceError(f"Cannot read the bag {path}: {error}. Check that it is whole.") from None
    return pd.DataFrame(rows)


def _choose(
    path: Path, bag: Any, types: tuple[str, ...], wanted: str | None, role: str
) -> str | None:
    topics = sorted({c.topic for c in bag.connections if c.msgtype in types and c.msgcount})
    found = [name for name in topics if wanted is None or name.strip("/") == wanted.strip("/")]
    if len(found) > 1 or (wanted and not found):
        raise SourceError(
            f"Choose the {role} topic of {path}. It has {', '.join(topics) or 'none that fits'}."
        )
    return found[0] if found else None


def _heading(message: Any) -> float:
    """ROS counts yaw anticlockwise from east, except in frames whose name ends in `ned`."""
    imu = hasattr(message, "orientation")
    q = message.orientation if imu else message.pose.pose.orientation
    if (imu and message.orientation_covariance[0] == -1) or not any((q.x, q.y, q.z, q.w)):
        return math.nan
    yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
    ned = message.header.frame_id.lower().replace("/", "_").split("_")[-1] == "ned"
    return math.degrees(yaw) if ned else 90 - math.degrees(yaw)
