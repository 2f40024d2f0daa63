import json
import pickle
import subprocess
import sys
from dataclasses import asdict

import pytest
from PIL import Image

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.frame import Skipped
from fls_gpu.readers import ReadOptions, find_sources, sonar_presets, split
from tests.readers.recordings import T0, frames_of, load, ping, speckle


def test_a_disk_is_walked_in_natural_order_without_its_junk(tmp_path):
    wanted = ["b 2/é2.PNG", "b 2/é10.png", "b 10/a.ARIS", "bag", "c.zarr", "pings.raw"]
    others = ["Thumbs.db", "._a.png", ".git/a.png", "notes.txt", "masks/a.png", "old/manifest.json"]
    others += ["old/frames.zarr/zarr.json", "bag/metadata.yaml", "bag/a.db3", "c.zarr/zarr.json"]
    for name in wanted[:3] + others:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "pings.raw").write_bytes(ping(speckle(4, 8)))
    (tmp_path / "z loop").symlink_to(tmp_path)
    found = list(find_sources([str(tmp_path), str(tmp_path / wanted[0])], ReadOptions()))
    assert [f for f in found if isinstance(f, str)] == [str(tmp_path / name) for name in wanted]
    skipped = [f.path for f in found if isinstance(f, Skipped)]
    assert skipped == [str(tmp_path / name) for name in ("masks", "notes.txt", "old")]


def test_a_missing_path_fails_at_the_call(tmp_path):
    with pytest.raises(SourceError, match="does not exist"):
        find_sources([str(tmp_path), str(tmp_path / "gone")], ReadOptions())


@pytest.mark.parametrize(
    ("name", "program"), [("a.SON", "ProViewer"), ("a.glf", "Genesis"), ("a.ecd", "Genesis")]
)
def test_closed_formats_say_how_to_export(tmp_path, name, program):
    (tmp_path / name).write_bytes(b"vendor")
    assert program in load(tmp_path)[1][0]
    with pytest.raises(SourceError, match=program):
        split(str(tmp_path / name), ReadOptions())


@pytest.mark.parametrize(
    "settings",
    [
        {"sonar": "nemo"},
        {"layout": "round"},
        {"fov": 0},
        {"fov": float("nan")},
        {"fps": -1},
        {"bins": 2.5},
        {"bins": 30_000, "beams": 8_000},
        {"min_range": 5, "max_range": 2},
        {"min_range": 5},
    ],
)
def test_impossible_options_are_refused(settings):
    with pytest.raises(SettingsError):
        ReadOptions(**settings)


def test_options_survive_json_and_pickle():
    options = ReadOptions(sonar="DIDSON", fov=30, upside_down=True)
    assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options
    assert pickle.loads(pickle.dumps(options)) == options


@pytest.mark.parametrize("sonar", sonar_presets())
def test_a_preset_gives_geometry_and_options_beat_it(tmp_path, sonar):
    Image.fromarray(speckle(40, 96)).save(tmp_path / "a.png")
    (frame,) = frames_of(tmp_path, sonar=sonar)
    assert frame.scale == ("log" if sonar.startswith(("aris", "didson")) else "linear")
    assert frame.geometry.unit == "px"
    (frame,) = frames_of(tmp_path, sonar=sonar, fov=60, scale="unknown", max_range=8)
    assert (frame.scale, frame.geometry.max_range) == ("unknown", 8)
    assert frame.geometry.fov == pytest.approx(60, abs=0.7)


@pytest.mark.parametrize(
    ("name", "fps", "seconds"),
    [
        ("1700000000250000_raw", None, T0 + 0.25),
        ("ping_1700000000.5", None, T0 + 0.5),
        ("2023-11-14_22-13-20.250", None, T0 + 0.25),
        ("20231114T221320", 5, T0),
        ("Oculus_20231114_221320_frame_00040", 10, T0 + 4),
        ("Oculus_20231114_221320_frame_00040", None, None),
        ("frame_0012", 10, None),
        ("20231399_221320", None, None),
    ],
)
def test_times_come_from_names_with_the_clock_offset(tmp_path, name, fps, seconds):
    Image.fromarray(speckle(8, 8)).save(tmp_path / f"{name}.png")
    (frame,) = frames_of(tmp_path, fov=30, fps=fps, clock_offset=-2)
    assert frame.time == (seconds and int((seconds - 2) * 4) * 250_000_000)


def test_importing_the_readers_loads_no_decoder():
    heavy = {"av", "rosbags", "h5py", "tifffile", "zarr", "xarray", "PIL", "numba"}
    code = f"import sys, fls_gpu.readers; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
