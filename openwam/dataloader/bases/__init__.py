"""The classes that a new reader extends."""

from openwam.dataloader.bases.benchmark import Benchmark, LeRobotBenchmark
from openwam.dataloader.bases.dataset import BaseDataset
from openwam.dataloader.bases.hdf5_reader import Hdf5Reader
from openwam.dataloader.bases.lerobot_v3_reader import LeRobotV3Reader
from openwam.dataloader.bases.multi_lerobot_v3_reader import MultiLeRobotV3Reader

__all__ = [
    "BaseDataset",
    "Benchmark",
    "Hdf5Reader",
    "LeRobotBenchmark",
    "LeRobotV3Reader",
    "MultiLeRobotV3Reader",
]
