"""`type: lerobot`: any LeRobot dataset, with its columns named in the config."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from openwam.dataloader.bases import LeRobotV3Reader
from openwam.dataloader.settings import OneOrMany, ReaderSettings
from openwam.errors import ConfigError, listing, suggestion
from openwam.sources.source import Rows

_USUAL_STATE = "observation.state"
_NOT_NUMERIC = ("video", "image", "string", "binary", "language")


class LeRobotSettings(ReaderSettings):
    action_keys: Annotated[list[str], OneOrMany] = ["action"]  # noqa: RUF012
    """The action's columns, joined in this order. Empty for video-only data."""
    state_keys: Annotated[list[str] | None, OneOrMany] = None
    """The state's columns. By default observation.state, which video-only data may lack."""


class LeRobotReader(LeRobotV3Reader):
    SETTINGS = LeRobotSettings
    CONFIG_KEYS = (*LeRobotV3Reader.CONFIG_KEYS, "action_keys", "state_keys")
    DATASET_NAME = "LeRobot"
    DEFAULT_NORMALIZE_MODE = "min-max"

    _settings: LeRobotSettings

    def _resolve_cameras(self, info: dict[str, Any]) -> Sequence[str | None]:
        head, *others = super()._resolve_cameras(info)
        cameras = self._root.info.color_cameras
        if self._multiview and not self._camera_layout_param and len(cameras) > 1:
            raise ConfigError(
                f"{self._name}: `multiview` needs `camera_layout`. "
                f"Its colour cameras: {listing(cameras)}."
            )
        return head or (cameras[0] if len(cameras) == 1 else None), *others

    @cached_property
    def _keys(self) -> dict[str, list[str]]:
        actions, states = self._settings.action_keys, self._settings.state_keys
        if states is None:
            states = [_USUAL_STATE] if actions or _USUAL_STATE in self._root.info.features else []
        return {"action": actions, "state": states}

    def _needed_columns(self) -> Sequence[str]:
        features = self._root.info.features
        numeric = [name for name, feature in features.items() if feature.dtype not in _NOT_NUMERIC]
        for vector, keys in self._keys.items():
            for key in (key for key in keys if key not in numeric):
                raise ConfigError(
                    f"{self._name} has no numeric column {key!r}. Set `{vector}_keys`, to [] if "
                    f"there is no {vector}. {suggestion(key, numeric)}"
                )
        return [*self.NEEDED_COLS, *self._keys["action"], *self._keys["state"]]

    def _raw_actions(self, rows: Rows) -> np.ndarray | None:
        return self._joined(rows, "action")

    def _raw_states(self, rows: Rows) -> np.ndarray | None:
        return self._joined(rows, "state")

    def _describe_columns(self) -> dict[str, Any]:
        if type(self) is not LeRobotReader:
            return super()._describe_columns() | {"keys": self._keys}
        return {vector: {"columns": keys} for vector, keys in self._keys.items()}

    def _joined(self, rows: Rows, vector: str) -> np.ndarray | None:
        columns = []
        for key in self._keys[vector]:
            if key not in rows:
                raise ConfigError(
                    f"{self._name}: {key!r} holds no numbers. Change `{vector}_keys`."
                )
            columns.append(rows[key].reshape(len(rows[key]), -1))
        if len(columns) > 1:
            return np.concatenate(columns, axis=1)
        return columns[0] if columns else None
