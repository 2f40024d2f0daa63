"""A mission's navigation log and true landmarks, in WGS84."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fls_gpu.geometry import Floats
from fls_gpu.simulation import world
from fls_gpu.simulation.mission import START, Mission

if TYPE_CHECKING:
    import pandas as pd

ORIGIN = (-32.03, -52.08)  # latitude and longitude of east 0, north 0
FIXES_PER_SECOND = 4


def to_wgs84(east: ArrayLike, north: ArrayLike) -> tuple[Floats, Floats]:
    """Metres east and north of the mission's start as latitude and longitude."""
    from pyproj import Proj

    plane = Proj(proj="aeqd", lat_0=ORIGIN[0], lon_0=ORIGIN[1], ellps="WGS84")
    longitude, latitude = plane(np.asarray(east), np.asarray(north), inverse=True)
    return np.asarray(latitude), np.asarray(longitude)


def navigation(mission: Mission) -> "pd.DataFrame":
    """Exact fixes from before the first frame to after the last; heading in degrees from north."""
    import pandas as pd

    fixes = np.arange(-1, int(mission.frames / mission.fps * FIXES_PER_SECOND) + 2)
    east, north, heading = world.pose(mission, fixes / FIXES_PER_SECOND)
    latitude, longitude = to_wgs84(east, north)
    return pd.DataFrame(
        {
            "time": (START + fixes * (10**9 // FIXES_PER_SECOND)).astype("datetime64[ns]"),
            "latitude": latitude,
            "longitude": longitude,
            "heading": np.degrees(heading) % 360,
        }
    )


def poles(mission: Mission) -> "pd.DataFrame":
    """The poles whose centres are inside the fan in at least one frame, in shadow or not."""
    import pandas as pd

    seen = [np.zeros(0, world.BODY)]
    if mission.scene == "harbour":
        poses = np.array(world.pose(mission, np.arange(mission.frames) / mission.fps))
        reach = mission.max_range
        for tile in range(
            -int(reach / world.TILE) - 1, int((poses[1, -1] + reach) / world.TILE) + 1
        ):
            bodies = world.harbour_tile(mission, tile)
            row = bodies[bodies["kind"] == world.POLE]
            row["east"] += world.lane(mission, row["north"])[0]
            ends = tile * world.TILE - reach, (tile + 1) * world.TILE + reach
            east, north, heading = poses[:, slice(*np.searchsorted(poses[1], ends)), None]
            x, y = world.to_sonar(row["east"], row["north"], (east, north, heading))
            seen.append(row[world.in_fan(mission, x, y).any(axis=0)])
    found = np.concatenate(seen)
    latitude, longitude = to_wgs84(found["east"], found["north"])
    places = {"east": found["east"], "north": found["north"]}
    return pd.DataFrame(
        {"object_id": found["id"], **places, "latitude": latitude, "longitude": longitude}
    )
