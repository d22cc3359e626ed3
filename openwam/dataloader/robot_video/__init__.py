"""`type: robot_video`: FastWAM's and EasyWAM's tensor samples."""

from openwam.dataloader.robot_video.dataset import RobotVideoDataset

__all__ = ["RobotVideoDataset"]
