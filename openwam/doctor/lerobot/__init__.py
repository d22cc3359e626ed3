"""The examination of one LeRobot root."""

from openwam.doctor.lerobot.root import examine_root, unopenable_episodes
from openwam.doctor.lerobot.scope import Scope

__all__ = ["Scope", "examine_root", "unopenable_episodes"]
