"""The base of every dataset."""

from abc import ABC, abstractmethod
from typing import Any

from torch.utils.data import Dataset


class BaseDataset(Dataset, ABC):
    """A map from an index to a canonical sample.

    A registered subclass also needs the classmethod `from_config(config, split)`. It may offer
    `action_dim`, `state_dim`, `normalization_stats`, `normalization_stats_path` and
    `denormalize_action(action)`.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> dict[str, Any]: ...
