from datetime import date
from functools import reduce
from operator import xor

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from fls_gpu.errors import SourceError
from fls_gpu.navigation import read_navigation

TIMES = np.array(["2024-03-15T23:59:59", "2024-03-16T00:00:00"], "datetime64[ns]")
PLACES = [[-32.5, -52.25, 350], [-32.51, -52.25, 10]]
GGA = "GPGGA,{},3230.{},S,05215.000,W,{},08,1,0,M,0,M,,"
RMC = "GNRMC,{},A,3230.{},S,05215.000,W,2.0,123,{},{}"


def read(tmp_path, text, **options):
    (tmp_path / "log.txt").write_text(text, "utf-8")
    return read_navigation(tmp_path / "log.txt", **options)


def check(log):
    assert log["time"].to_numpy().tolist() == TIMES.tolist()
    assert np.allclose(log[["latitude", "longitude", "heading"]], PLACES, rtol=0, atol=1e-6)


def nmea(*sentences, prefix=""):
    return "".join(f"{prefix}${s}*{reduce(xor, s.encode()):02X}\r\n" for s in sentences)


@pytest.mark.parametrize(
    "text",
    [
        "time,lat,lon,heading\n1710547200,-32.51,307.75,10\n1710547199,-32.5,-52.25,-10\n",
        "%time,field.latitude,field.longitude,Heading [rad]\n1710547198000000000,0,0,\n"
        "1710547199000000000,-32.5,-52.25,6.10865238\n1710547200000000000,-32.51,-52.25,.17453293",
        "Dive 4\nDate;Time (UTC);Latitude (°);Longitude (°);Heading (T);COG\n"
        "15.03.2024;23:59:59;-32,5;-52,25;350;1\n16.03.2024;00:00:00;-32,51;-52,25;10;1\n",
        "UTC,GPS Lat,GPS Long,Hdg\n2024-03-15T20:59:59-03:00,32°30'S,W 52 15,350°\n"
        "2024-03-16T00:00Z,32°30'36.0 S,52.25W,10°\n",
        "time,lat,N/S,lon,E/W,heading\n23:59:59,32.5,S,52.25,W,350\n0:00:00,32.51,S,52.25,W,10",
        "time,lat,lon,heading\ns,deg,deg,rad\n1710547199,-32.5,-52.25,6.10865238\n"
        "1710547200,-32.51,-52.25,.17453293",
        "time,lat,lon,Heading (M)\n1710547199,-32.5,-52.25,5\n1710547200,-32.51,-52.25,25\n",
    ],
)
def test_tables_in_other_spellings(tmp_path, text):
    check(read(tmp_path, text, day=date(2024, 3, 15), declination=-15))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,east,north\n1,2,3", "needs the columns"),
        ("Time (UTC+2),lat,lon\n1710547199,1,1", "needs the columns"),
        ("time,lat,lon,heading\n1710547199,1,1,1\n1710547200,3230.6,1,1", "line 3: lat '3230.6'"),
        ("time,lat,lon,heading\n03/04/2024 10:00:01,1,1,1", "day or the month"),
        ("time,lat,lon,heading\n10:00:01,1,1,1", "line 2.*not a date"),
        ("time,lat,lon,heading\n" + "2024-03-15 10:00,1,1,1\n" * 3, "no seconds"),
        ("time,lat,lon,yaw\n1710547199,1,1,1", "yaw"),
        ("time,lat,lon\n1710547199,1,1\n1710547200,1,1", "does not move"),
        ("time,lat (s),lon,heading\n1710547199,1,1,1", "signed degrees"),
        ("time,lat,lon\n", "no valid position"),
        (nmea(GGA.format("235959", "000", 1)), "no dates"),
        (nmea(RMC.format("235959", "000", "150324", ","), "HCHDG,5,,,,"), "declination"),
        (nmea("HEHDT,5,T"), "no valid position"),
    ],
)
def test_logs_that_would_need_a_guess_are_refused(tmp_path, text, message):
    with pytest.raises(SourceError, match=message):
        read(tmp_path, text)


def test_the_course_stands_in_for_a_missing_heading(tmp_path, caplog):
    log = read(tmp_path, "time,lat,lon\n1710547199,0,179.99999\n1710547200,0,-179.99999")
    assert (log["heading"].tolist(), log.attrs["heading"]) == ([90, 90], "course")
    assert "no heading" in caplog.text
    log = read(tmp_path, nmea(RMC.format("235959", "000", "150324", ",")))
    assert log["heading"].tolist() == [123]


@pytest.mark.parametrize(
    "text",
    [
        nmea(GGA.format("235958", "999", 0), GGA.format("235959", "000", 1), "HEHDT,350,T")
        + "$HEHDT,99,T*00\n$GPGGA,235959.5,3230.0,S,052\n"
        + nmea(RMC.format("000000", "600", "160324", ","), "HEHDT,10,T"),
        nmea("GPZDA,235959,15,03,2024,,", GGA.format("235959", "000", 1), "HCHDG,2,3,E,15,W")
        + nmea(GGA.format("000000", "600", 2), "HCHDG,22,3,E,15,W"),
        nmea(RMC.format("235959", "000", "150324", "15,W"), "HCHDG,5,,,,")
        + nmea(GGA.format("000000", "600", 1), "HCHDG,25,,,,"),
        nmea(
            *(GGA.format("235959", "000", 1), "GPVTG,350,T,,M,2,N,,K"),
            *(GGA.format("000000", "600", 1), "GPVTG,10,T,,M,2,N,,K"),
            prefix="[2024-03-16 01:59:59.2] COM3 ",
        ),
    ],
)
def test_nmea_through_midnight(tmp_path, text):
    check(read(tmp_path, text))


def test_fast_headings_are_spread_between_fixes(tmp_path):
    headings = [f"HEHDT,{n},T" for n in range(4)]
    first, last = RMC.format("235959", "000", "150324", ","), GGA.format("000000", "600", 1)
    log = read(tmp_path, nmea("HEHDT,9,T", first, *headings, last)).dropna(subset="heading")
    assert (log["time"] - TIMES[0]).dt.total_seconds().tolist() == [0, 0.25, 0.5, 0.75]


def write_bag(path, ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)

    def make(name, *fields):
        return next(t for key, t in store.types.items() if key.endswith("/" + name))(*fields)

    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9) as bag:
        connections = {}
        for time, (latitude, longitude, heading) in zip(TIMES.tolist(), PLACES, strict=True):
            stamp = [0] * ros1 + [make("Time", time // 10**9, 0)]
            header, zero, none = (
                make("Header", *stamp, "map"),
                make("Vector3", 0, 0, 0),
                np.zeros(9),
            )
            enu, ned = (
                make("Quaternion", 0, 0, np.sin(half), np.cos(half))
                for half in np.radians([90 - heading, heading]) / 2
            )
            status = make("NavSatStatus", 0, 1)
            pose = make(
                "PoseWithCovariance", make("Pose", make("Point", 0, 0, 0), ned), np.zeros(36)
            )
            twist = make("TwistWithCovariance", make("Twist", zero, zero), np.zeros(36))
            for topic, message in {
                "/fix": make("NavSatFix", header, status, latitude, longitude, 0, none, 0),
                "/imu": make("Imu", header, enu, none, zero, none, zero, none),
                "/odom": make("Odometry", make("Header", *stamp, "map_ned"), "", pose, twist),
            }.items():
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = bag.add_connection(topic, kind, typestore=store)
                raw = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, kind)
                bag.write(connections[topic], time + 5000, raw)


@pytest.mark.parametrize("name", ["dive.bag", "dive"])
def test_bags_give_fixes_and_compass_headings(tmp_path, name):
    write_bag(tmp_path / name, name.endswith(".bag"))
    check(read_navigation(tmp_path / name, heading_topic="imu"))
    check(read_navigation(tmp_path / name, heading_topic="/odom"))
    with pytest.raises(SourceError, match=r"heading topic.*/imu, /odom"):
        read_navigation(tmp_path / name)


def test_a_damaged_bag_is_refused(tmp_path):
    (tmp_path / "a.bag").write_text("no bag")
    with pytest.raises(SourceError, match="Cannot read the bag"):
        read_navigation(tmp_path / "a.bag")
