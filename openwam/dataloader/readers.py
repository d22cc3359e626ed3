"""From a config's `type` to a dataset."""

from collections.abc import Callable
from typing import Any, TypeVar

from openwam.config import choose, load_config, plain
from openwam.dataloader.bases import BaseDataset
from openwam.dataloader.lerobot import LeRobotReader
from openwam.dataloader.libero import LiberoDataset
from openwam.dataloader.omnisharing import OmniSharingDataset
from openwam.dataloader.robocasa365 import RoboCasa365Dataset
from openwam.dataloader.robodojo import RoboDojoDataset
from openwam.dataloader.robot_video import RobotVideoDataset
from openwam.dataloader.robotwin import RoboTwinDataset
from openwam.dataloader.vlabench import VLABenchDataset
from openwam.errors import ConfigError, ReaderError, listing
from openwam.pack.dataset import PACKDataset

Reader = TypeVar("Reader", bound=type)

DATASET_REGISTRY: dict[str, Any] = {
    "lerobot": LeRobotReader,
    "libero": LiberoDataset,
    "pack": PACKDataset,
    "omnisharing": OmniSharingDataset,
    "robocasa365": RoboCasa365Dataset,
    "robodojo": RoboDojoDataset,
    "robot_video": RobotVideoDataset,
    "robotwin": RoboTwinDataset,
    "vlabench": VLABenchDataset,
}


def register_dataset(name: str) -> Callable[[Reader], Reader]:
    """A class decorator that makes `type: <name>` build that class, in place of any earlier one."""

    def register(reader: Reader) -> Reader:
        DATASET_REGISTRY[name] = reader
        return reader

    return register


def list_registered_datasets() -> list[str]:
    return sorted(DATASET_REGISTRY)


def build_dataset(config: Any, split: str | None = None) -> BaseDataset:
    """The dataset that `config` describes.

    Args:
        config: A dict, DictConfig, namespace or YAML path.
        split: "train" or "val". By default the config's `split`, or else "train".
    """
    config = load_config(config)
    reader = reader_class(config)
    return reader.from_config(config, split=split or plain(config).get("split") or "train")


def reader_class(config: Any) -> Any:
    name = plain(config).get("type")
    if name is None:
        raise ConfigError(
            f"The config has no `type`. Valid: {listing(list_registered_datasets())}."
        )
    if str(name) not in DATASET_REGISTRY:
        name = choose(name, list_registered_datasets(), "dataset type")
    reader = DATASET_REGISTRY[str(name)]
    if not hasattr(reader, "from_config"):
        raise ReaderError(f"{reader.__name__} needs a classmethod `from_config(config, split)`.")
    return reader
