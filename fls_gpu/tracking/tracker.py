"""Gives every segment its track, or none."""

import numpy as np
import pandas as pd

from fls_gpu.tracking.clock import Array, clock
from fls_gpu.tracking.joining import join_pieces, join_returns, split_rebounds
from fls_gpu.tracking.linker import chains
from fls_gpu.tracking.motion import sonar_poses
from fls_gpu.tracking.paths import levels, placed, sightings

COLUMNS = {
    **dict.fromkeys(("x", "y", "height", "area", "score", "pixel_count", "convexity"), "float32"),
    **dict.fromkeys(("bin_min", "bin_max", "beam_min", "beam_max"), "int16"),
    "frame": "int32",
}
MIN_FRAMES = 5
MIN_EVIDENCE = 9.0
# A chain that is hardly stronger than the weakest segments must be there nearly all the time.
FAINT, STEADY = 1.6, 0.85
RAGGED = 0.35  # faint cells that fill less of their hull are a patch of speckle
# The deviation of a new object's speed: m/s or, without metres or times, ranges a frame.
SPEED, RANGES_PER_FRAME = 1.0, 0.01


def link(
    segments: pd.DataFrame,
    frames: pd.DataFrame,
    *,
    fixed: bool = False,
    min_frames: int = MIN_FRAMES,
    min_score: float = 0.0,
    min_level: float = 0.0,
) -> tuple[Array, pd.DataFrame]:
    """Each segment's track, from 0 in order of appearance or -1, and the frames with their poses.

    `segments` has `COLUMNS`, in frame order. `frames` has a row for every frame from 0: `time`,
    `unit`, `reach` (the greatest range), `range_step`, `fov` and `beam_step` (degrees), and the
    sonar's `east`, `north` and `heading`, which may be NaN. `min_score` and `min_level` are the
    least that the run allows a segment and a cell: its `min_score` and `grow_sigma`.
    """
    frames = _prepared(frames)
    frame = segments["frame"].to_numpy()
    across = np.hypot(segments["x"], segments["y"]) * np.radians(frames["beam_step"].array[frame])
    cell = np.maximum(across, frames["range_step"].to_numpy()[frame])
    marks = segments.assign(sigma=(0.12 * segments["height"] + 0.4 * cell).astype(np.float32))
    marks["level"] = levels(marks)
    del across, cell
    frames = frames.assign(place=0j, turn=1 + 0j, known=True)
    if not fixed:
        logged = frames["map_place"].to_numpy(), frames["map_turn"].to_numpy()
        frames["place"], frames["turn"], frames["known"] = sonar_poses(marks, frames, *logged)
    points = placed(marks, frames)
    chain, evidence = chains(marks.assign(u=points.real, v=points.imag), frames)
    del points
    proven = (evidence >= MIN_EVIDENCE) & (
        np.bincount(chain, minlength=len(chain)) >= min(min_frames, 4)
    )
    track = _kept(chain, proven)
    track = _kept(track, ~_noise(marks, track, min_score, min_level))
    del chain, evidence
    if (track >= 0).any():
        track = join_returns(marks, join_pieces(marks, track), frames)
        track = split_rebounds(marks, track, frames)
        track = _kept(track, _frames(marks, track) >= min_frames)
    return track, frames


def _prepared(frames: pd.DataFrame) -> pd.DataFrame:
    metres = (frames["unit"] == "m").to_numpy()
    # A pixel's length changes with the range setting, which shows as another number of bins.
    resized = abs(np.log(frames["reach"]).diff()) > 0.02
    scales = np.where(metres, -1, resized.cumsum())
    frames = frames.join(clock(frames["time"].to_numpy("datetime64[ns]"), scales))
    pace = (SPEED * frames["interval"]).where(metres).fillna(RANGES_PER_FRAME * frames["reach"])
    return frames.assign(
        pace=pace,
        map_place=np.where(metres, frames["east"] + 1j * frames["north"], complex(np.nan, np.nan)),
        map_turn=np.exp(-1j * np.radians(frames["heading"].to_numpy())),
    )


def _noise(marks: pd.DataFrame, chain: Array, min_score: float, min_level: float) -> Array:
    """Which chains are faint, and either come and go or are ragged."""
    own = marks[["frame", "x", "y", "height", "score", "level", "convexity"]].groupby(chain)
    mean, span = own.mean(), own["frame"].max() - own["frame"].min() + 1
    flickers = (mean["score"] < FAINT * min_score) & (own.size() < STEADY * span)
    flickers &= mean["level"] < (2 * min_level or np.inf)
    # One that keeps its place in the picture, as a seam between beams does, may be brighter.
    rooted = np.hypot(own["x"].std(), own["y"].std()) < mean["height"] / 4
    faint = mean["level"] < np.where(rooted, 2.5, FAINT) * min_level
    speckle = faint & (mean["convexity"] < RAGGED)
    return (flickers | speckle).loc[0:].to_numpy()


def _frames(marks: pd.DataFrame, track: Array) -> Array:
    """In how many frames each track is seen."""
    return np.bincount(sightings(marks, track)["track"], minlength=track.max() + 1)


def _kept(chain: Array, keep: Array) -> Array:
    """The chains to keep, numbered from 0 in order of appearance; -1 for the others."""
    names = pd.unique(chain[chain >= 0])
    names, numbers = names[keep[names]], np.full(len(keep) + 1, -1, np.int32)
    numbers[names] = np.arange(len(names))
    return np.asarray(numbers[chain])
