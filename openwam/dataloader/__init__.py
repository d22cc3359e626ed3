"""Datasets of training samples.

Names load on first use, so that `utils` and `transforms` can be imported without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openwam.dataloader.float_video import to_float_video as to_float_video
    from openwam.dataloader.loader import build_dataloader as build_dataloader
    from openwam.dataloader.mixture import MixtureDataset as MixtureDataset
    from openwam.dataloader.processors import BaseProcessor as BaseProcessor
    from openwam.dataloader.processors import WAMProcessor as WAMProcessor
    from openwam.dataloader.registry import DATASET_REGISTRY as DATASET_REGISTRY
    from openwam.dataloader.registry import build_dataset as build_dataset
    from openwam.dataloader.registry import list_registered_datasets as list_registered_datasets
    from openwam.dataloader.registry import register_dataset as register_dataset
    from openwam.dataloader.robot_video import RobotVideoDataset as RobotVideoDataset
    from openwam.pack.dataset import PACKDataset as PACKDataset
    from openwam.video.frames import decode_video_frames as decode_video_frames

_MODULE_OF = {
    "BaseProcessor": "openwam.dataloader.processors",
    "DATASET_REGISTRY": "openwam.dataloader.registry",
    "MixtureDataset": "openwam.dataloader.mixture",
    "PACKDataset": "openwam.pack.dataset",
    "RobotVideoDataset": "openwam.dataloader.robot_video",
    "WAMProcessor": "openwam.dataloader.processors",
    "build_dataloader": "openwam.dataloader.loader",
    "build_dataset": "openwam.dataloader.registry",
    "decode_video_frames": "openwam.video.frames",
    "list_registered_datasets": "openwam.dataloader.registry",
    "register_dataset": "openwam.dataloader.registry",
    "to_float_video": "openwam.dataloader.float_video",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
