"""The classes that a new reader extends."""

from openwam.dataloader.bases.dataset import BaseDataset
from openwam.dataloader.bases.lerobot_v3_reader import LeRobotV3Reader
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiLeRobotV3Reader

__all__ = ["BaseDataset", "LeRobotV3Reader", "MultiLeRobotV3Reader"]
