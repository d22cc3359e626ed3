"""LeRobot v2.0, v2.1 and v3.0, read in place.

An `episode` argument is a position in the root's episode table; its `episode_index` is its number.
"""

from openwam.sources.lerobot.root import LeRobotRoot, open_root
from openwam.sources.lerobot.source import LeRobotSource

__all__ = ["LeRobotRoot", "LeRobotSource", "open_root"]
