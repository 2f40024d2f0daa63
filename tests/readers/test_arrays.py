import h5py
import numpy as np
import pytest
import xarray as xr
import zarr

from fls_gpu.errors import SettingsError, SourceError
from fls_gpu.frame import Link
from tests.readers.recordings import T0, fan_image, frames_of, load, speckle, target, written


def stacked(frames):
    return np.stack([frame.samples for frame in frames])


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i4", "f4"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_values_are_kept_whole(tmp_path, short_parts, dtype, order):
    stack = speckle(17, 30, 16, dtype=np.uint16)
    stack[3], stack[4] = 0, 1
    np.save(tmp_path / "a.npy", stack.astype(dtype, order=order))
    frames = frames_of(tmp_path, fov=60, fps=4)
    assert np.array_equal(stacked(frames), stack)
    assert (frames[16].samples.dtype, frames[16].time) == (np.uint16, 4 * 10**9)


def test_fractions_have_one_scale_and_other_floats_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[[0.25, np.nan]], [[0.5, 1.0]]]))
    assert stacked(frames_of(tmp_path, fov=60)).ravel().tolist() == [16384, 0, 32768, 65535]
    np.save(tmp_path / "a.npy", np.array([[[-60.0, -3]], [[0.5, 7.25]]]))
    frames, skipped = load(tmp_path, fov=60)
    assert (frames, len(skipped)) == ([], 2)
    assert "from -60 to -3" in skipped[0]


def test_a_truncated_npy_keeps_its_whole_frames(tmp_path):
    np.save(path := tmp_path / "a.npy", stack := speckle(5, 30, 16))
    frames, skipped = load(written(path, path.read_bytes()[:-100]), fov=60)
    assert np.array_equal(stacked(frames), stack[:4])
    assert skipped == ["frame 4: the file is cut short"]


def test_pickles_and_absurd_shapes_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.full((2, 2, 2), None))
    zarr.create_array(tmp_path / "b.zarr", shape=(2, 10**6, 10**6), chunks=(1, 9, 9), dtype="u1")
    zarr.create_array(tmp_path / "c.zarr", shape=(10**12, 9, 9), chunks=(1, 9, 9), dtype="u1")
    for name, cause in [("a.npy", "object"), ("b.zarr", "claims"), ("c.zarr", "claims")]:
        with pytest.raises(SourceError, match=cause):
            load(tmp_path / name, fov=60)


@pytest.mark.parametrize("single", [False, True])
def test_fans_in_arrays_are_resampled(tmp_path, single):
    stack = np.stack([fan_image(seed=seed) for seed in range(3)])
    np.save(tmp_path / "a.npy", stack[0] if single else stack)
    assert target(frames_of(tmp_path, fov=120)[-1]) == pytest.approx((143.5, 30), abs=0.5)


@pytest.mark.parametrize("kind", ["h5netcdf", "scipy", "zarr2", "zarr3"])
@pytest.mark.parametrize("turned", [False, True])
def test_coordinates_give_geometry_and_time(tmp_path, short_parts, kind, turned):
    stack = speckle(9, 20, 5)
    stack[:, 4, 4] = 255
    times = np.datetime64(T0, "s") + np.array([0, 1, 1, 0, 4, 5, 6, 7, 8]) * np.timedelta64(1, "s")
    bearings = ("bearing", np.radians([-40, -15, 0, 15, 40]), {"units": "rad"})
    coordinates = {"time": times, "range": 2.25 + np.arange(20) / 2, "bearing": bearings}
    values = stack.astype("i2") if kind == "scipy" else stack
    dataset = xr.Dataset({"echo": (("time", "range", "bearing"), values)}, coordinates)
    if turned:
        back = slice(None, None, -1)
        dataset = dataset.isel(range=back, bearing=back).transpose("time", "bearing", "range")
    if kind.startswith("zarr"):
        dataset.to_zarr(tmp_path / "a.zarr", zarr_format=int(kind[-1]), consolidated=False)
    else:
        dataset.to_netcdf(tmp_path / "a.nc", engine=kind)
    frames = frames_of(tmp_path)
    assert np.array_equal(stacked(frames), stack)
    assert target(frames[8]) == pytest.approx((4.25, 40))
    assert [frame.time for frame in frames] == times.astype("M8[ns]").tolist()
    link = Link(str(tmp_path / "a.zarr/echo"), turned, turned, turned)
    assert frames[0].link == (link if kind.startswith("zarr") else None)


def test_a_zarr_array_is_linked_behind_a_url():
    zarr.create_array("memory://fls/a.zarr", data=speckle(3, 20, 8))
    frames = frames_of("memory://fls/a.zarr", fov=60, flip_beams=True)
    assert np.array_equal(stacked(frames), speckle(3, 20, 8)[..., ::-1])
    assert frames[2].link == Link("memory://fls/a.zarr", flip_beams=True)


def test_several_variables_are_listed(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"], file["dive/clean"] = speckle(2, 20, 8), speckle(3, 20, 8)
        file["dive/time"] = T0 + np.arange(3) / 2
    with pytest.raises(SettingsError, match="--variable: dive/clean, raw"):
        load(tmp_path, fov=60)
    frames = frames_of(tmp_path, fov=60, variable="/dive/clean")
    assert [frame.time - T0 * 10**9 for frame in frames] == [0, 500_000_000, 10**9]


def test_a_bad_chunk_loses_only_its_frames(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=speckle(4, 20, 8), chunks=(1, 20, 8))
    written(tmp_path / "a.zarr/c/2/0/0", b"rot")
    frames, skipped = load(tmp_path, fov=60)
    assert ([frame.position for frame in frames], len(skipped)) == ([0, 1, 3], 1)
