"""Gives every segment its track, or none."""

import numpy as np
import pandas as pd

from fls_gpu.tracking.clock import Array, clock
from fls_gpu.tracking.joining import join_pieces, join_returns
from fls_gpu.tracking.linker import chains
from fls_gpu.tracking.motion import sonar_poses
from fls_gpu.tracking.paths import placed

COLUMNS = {
    **dict.fromkeys(("x", "y", "height", "area", "score"), "float32"),
    **dict.fromkeys(("bin_min", "bin_max", "beam_min", "beam_max"), "int16"),
    "frame": "int32",
}
MIN_FRAMES = 5
MIN_EVIDENCE = 9.0
# A chain that is hardly stronger than the weakest segments must be there nearly all the time.
FAINT, STEADY = 1.6, 0.85
# The deviation of a new object's speed: m/s or, without metres or times, ranges a frame.
SPEED, RANGES_PER_FRAME = 1.0, 0.01


def link(
    segments: pd.DataFrame,
    frames: pd.DataFrame,
    *,
    fixed: bool = False,
    min_frames: int = MIN_FRAMES,
    min_score: float = 0.0,
) -> tuple[Array, pd.DataFrame]:
    """Each segment's track, from 0 in order of appearance or -1, and the frames with their poses.

    `segments` has `COLUMNS`, in frame order. `frames` has a row for every frame from 0: `time`,
    `unit`, `reach` (the greatest range), `range_step`, `beam_step` (degrees), and the sonar's
    `east`, `north` and `heading`, which may be NaN. `min_score` is the run's.
    """
    frames = _prepared(frames)
    frame = segments["frame"].to_numpy()
    across = np.hypot(segments["x"], segments["y"]) * np.radians(frames["beam_step"].array[frame])
    cell = np.maximum(across, frames["range_step"].to_numpy()[frame])
    marks = segments.assign(sigma=(0.12 * segments["height"] + 0.4 * cell).astype(np.float32))
    del across, cell
    frames = frames.assign(place=0j, turn=1 + 0j, known=True)
    if not fixed:
        logged = frames["map_place"].to_numpy(), frames["map_turn"].to_numpy()
        frames["place"], frames["turn"], frames["known"] = sonar_poses(marks, frames, *logged)
    points = placed(marks, frames)
    chain, evidence = chains(marks.assign(u=points.real, v=points.imag), frames)
    del points
    track = _kept(chain, (evidence >= MIN_EVIDENCE) & _lasting(marks, chain, 3, min_score))
    del chain, evidence
    if (track >= 0).any():
        track = join_returns(marks, join_pieces(marks, track), frames)
        track = _kept(track, _lasting(marks, track, min_frames, 0))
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


def _lasting(marks: pd.DataFrame, chain: Array, min_frames: int, min_score: float) -> Array:
    """Which chains are no flickers."""
    own, frame = chain + 1, marks["frame"].to_numpy()
    hits = np.bincount(own, minlength=len(own) + 1)
    first, last = np.full(len(hits), frame.max(initial=0)), np.zeros(len(hits), frame.dtype)
    np.minimum.at(first, own, frame)
    np.maximum.at(last, own, frame)
    span = last - first + 1
    strong = np.bincount(own, marks["score"], len(hits)) >= FAINT * min_score * hits
    return np.asarray((np.minimum(hits, span) >= min_frames) & (strong | (hits >= STEADY * span)))[
        1:
    ]


def _kept(chain: Array, keep: Array) -> Array:
    """The chains to keep, numbered from 0 in their order; -1 for the others."""
    return np.append(np.where(keep, keep.cumsum() - 1, -1), -1).astype(np.int32)[chain]
