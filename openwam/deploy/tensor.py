"""The pipeline of policies that were trained on `RobotVideoDataset`'s samples."""

import inspect
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeInt, model_validator

from openwam.config import plain
from openwam.dataloader.float_video import to_float_video
from openwam.dataloader.processors import FastWAMProcessor, WAMProcessor
from openwam.dataloader.processors.action_transforms import ACTION_TRANSFORMS
from openwam.dataloader.processors.shape_meta import VECTORS
from openwam.dataloader.processors.targets import from_target
from openwam.dataloader.robot_video import RobotVideoDataset
from openwam.dataloader.settings import Count
from openwam.dataloader.transforms.multiview import Tile
from openwam.deploy.cameras import Layout, Pictures
from openwam.deploy.pipeline import Observation, Pipeline
from openwam.errors import ConfigError
from openwam.text.prompts import PREFIX, templated

_PLAIN_ARGUMENTS = (
    "num_obs_steps",
    "num_output_cameras",
    "action_output_dim",
    "proprio_output_dim",
    "use_stepwise_action_norm",
    "drop_high_level_prob",
    "use_zh_instruction",
)


class TensorPipeline(Pipeline):
    samples: Literal["tensor"] = "tensor"
    shown: tuple[NonNegativeInt, NonNegativeInt, Count, Count]
    """The top, left, height and width of the video within the canvas."""
    override_instruction: str | None = None
    processor: dict[str, Any]
    """WAMProcessor's arguments, without the image transforms."""
    statistics: dict[str, Any]
    """As in dataset_stats.json."""

    @classmethod
    def of(cls, dataset: RobotVideoDataset, padded_widths: tuple[int, int]) -> Self:
        processor, mosaic = dataset.processor, dataset._mosaic
        steps = processor.action_state_transforms
        if (
            mosaic is None
            or type(processor) not in (WAMProcessor, FastWAMProcessor)
            or any(type(step) not in ACTION_TRANSFORMS for step in steps)
        ):
            raise ConfigError(
                "A bundle holds no code, so it needs WAMProcessor itself, with only the action "
                "and image transforms that a config can name."
            )
        modes: dict[str, dict[str, str]] = {vector: {} for vector in VECTORS}
        for (vector, key), mode in processor._modes.items():
            if not isinstance(mode, str):
                mode = "/".join(np.format_float_positional(bound, trim="0") for bound in mode)
            modes[vector][key] = mode
        arguments = {name: getattr(processor, name) for name in _PLAIN_ARGUMENTS} | {
            "shape_meta": processor.meta.model_dump(),
            "action_state_transforms": [_as_config(step) for step in steps],
            "action_state_merger": _as_config(processor.action_state_merger),
            "norm_default_mode": "min/max",
            "norm_exception_mode": modes,
            "train_transforms": None,
            "val_transforms": None,
        }
        return cls.parse(
            {
                "layout": Layout.of(dataset.frame_caches[0]._canvas),
                "num_frames": dataset._settings.num_frames,
                "padded_widths": padded_widths,
                "shown": mosaic.shown,
                "override_instruction": dataset._settings.override_instruction,
                "processor": arguments,
                "statistics": {
                    vector: dataset.normalization_stats.get(vector) for vector in VECTORS
                },
            }
        )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        top, left, height, width = self.shown
        if top + height > self.layout.height or left + width > self.layout.width:
            raise ValueError("`shown` lies outside the canvas.")
        self._processor.normalizer  # noqa: B018
        return self

    @cached_property
    def _processor(self) -> WAMProcessor:
        processor = from_target(self.processor, [WAMProcessor], WAMProcessor).eval()
        processor.set_normalizer_from_stats(self.statistics)
        return processor

    @property
    def action_dim(self) -> int:
        return max(self._processor.action_output_dim, self.padded_widths[0])

    @property
    def state_width(self) -> int:
        return sum(self._processor.meta.widths("state", raw=True).values())

    def observation(self, pictures: Pictures, prompt: str, state: np.ndarray | None) -> Observation:
        processor, frames = self._processor, np.array(self.layout.compose(pictures))[None]
        proprio = self.processed(state=state)["proprio"]
        state_dim = max(processor.proprio_output_dim, self.padded_widths[1])
        action_width, state_width = (sum(processor.meta.widths(v).values()) for v in VECTORS)
        shown = np.ascontiguousarray(Tile(*self.shown).of(frames))
        return {
            "video": to_float_video(torch.from_numpy(shown)),
            "prompt": self.prompt(prompt),
            "proprio": torch.nn.functional.pad(proprio, (0, state_dim - proprio.shape[1])),
            "proprio_dim_is_pad": torch.arange(state_dim) >= state_width,
            "action_dim_is_pad": torch.arange(self.action_dim) >= action_width,
        }

    def commands(self, actions: np.ndarray, state: np.ndarray | None) -> np.ndarray:
        processor, widths = self._processor, self._processor.meta.widths("action")
        own = torch.as_tensor(actions[:, : processor.action_output_dim])
        batch = {"action": processor.action_state_merger.split("action", own, widths)}
        # Not `postprocess`: relative actions need the true state, and `proprio` is clamped.
        batch = processor.normalizer.backward(batch)
        batch |= processor.transformed({"state": self._by_key("state", state)})
        for step in reversed(processor.action_state_transforms):
            batch = step.backward(batch)
        return np.hstack([batch["action"][key] for key in widths])

    def prompt(self, task: str) -> str:
        instruction = self._processor.instructions(task.removeprefix(PREFIX))[0]
        return templated(self.override_instruction or instruction)

    def processed(self, **vectors: np.ndarray | None) -> dict[str, Any]:
        """`proprio` and `action`, from raw rows that hold the keys of `shape_meta` end to end."""
        data = {vector: self._by_key(vector, rows) for vector, rows in vectors.items()}
        return self._processor.preprocess_without_images(
            {"task": "", **data}, np.random.default_rng(0)
        )

    def _by_key(self, vector: str, rows: np.ndarray | None) -> dict[str, torch.Tensor]:
        widths = self._processor.meta.widths(vector, raw=True)
        parts = torch.tensor(rows, dtype=torch.float32).split(list(widths.values()), dim=-1)
        return dict(zip(widths, parts, strict=True))


def _as_config(step: Any) -> dict[str, Any]:
    arguments = {name: getattr(step, name) for name in inspect.signature(type(step)).parameters}
    return {"_target_": type(step).__name__, **plain(arguments)}
