"""Where the vehicle was: reading its log, and putting the sonar's frames on the map."""

from fls_gpu.navigation.pose import Mounting, Poses, Projection, poses
from fls_gpu.navigation.read import read_navigation

__all__ = ["Mounting", "Poses", "Projection", "poses", "read_navigation"]
