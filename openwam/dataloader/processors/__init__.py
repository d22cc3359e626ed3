"""FastWAM's and EasyWAM's processors: from raw windows to model inputs, and back."""

from openwam.dataloader.processors.action_transforms import (
    PoseRotationTransform,
    RelativeJointTransform,
    RelativePoseTransform,
)
from openwam.dataloader.processors.base import BaseProcessor
from openwam.dataloader.processors.dataset_stats import read_dataset_stats, write_dataset_stats
from openwam.dataloader.processors.image_transforms import ColorJitter, Resize, ToTensor
from openwam.dataloader.processors.merger import ConcatLeftAlign
from openwam.dataloader.processors.wam import FastWAMProcessor, WAMProcessor

__all__ = [
    "BaseProcessor",
    "ColorJitter",
    "ConcatLeftAlign",
    "FastWAMProcessor",
    "PoseRotationTransform",
    "RelativeJointTransform",
    "RelativePoseTransform",
    "Resize",
    "ToTensor",
    "WAMProcessor",
    "read_dataset_stats",
    "write_dataset_stats",
]
