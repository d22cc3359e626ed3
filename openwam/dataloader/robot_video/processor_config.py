"""A dataset's processor, from an object or from a config that may leave out what is implied."""

from typing import Any

from openwam.dataloader.processors import BaseProcessor, FastWAMProcessor, WAMProcessor
from openwam.dataloader.processors.merger import as_merger
from openwam.dataloader.processors.shape_meta import VECTORS
from openwam.dataloader.processors.targets import from_target
from openwam.dataloader.robot_video.settings import RobotVideoSettings
from openwam.errors import ConfigError


def build_processor(settings: RobotVideoSettings) -> BaseProcessor:
    processor = {} if settings.processor is None else settings.processor
    if isinstance(processor, dict):
        given = {key: value for key, value in processor.items() if value is not None}
        classes = (WAMProcessor, FastWAMProcessor, BaseProcessor)
        processor = from_target(_implied(settings, given) | given, classes, WAMProcessor)
    if not isinstance(processor, BaseProcessor):
        raise ConfigError(
            f"`processor` is {processor!r:.80}. Use openwam.dataloader.WAMProcessor, which takes "
            "the same arguments as FastWAM's and EasyWAM's, or a subclass of our BaseProcessor."
        )
    if processor.meta != settings.shape_meta:
        raise ConfigError("The processor's `shape_meta` is not the dataset's. Give both the same.")
    if processor.num_obs_steps != settings.num_frames:
        raise ConfigError(
            f"The processor's `num_obs_steps` is {processor.num_obs_steps}, but `num_frames` is "
            f"{settings.num_frames}. Make them equal."
        )
    return processor


def _implied(settings: RobotVideoSettings, given: dict[str, Any]) -> dict[str, Any]:
    meta, merger = settings.shape_meta, as_merger(given.get("action_state_merger"))
    action_dim, state_dim = (merger.merged_width(v, meta.widths(v)) for v in VECTORS)
    unset = ("action_state_transforms", "norm_exception_mode", "train_transforms", "val_transforms")
    return dict.fromkeys([*unset, "tokenizer"]) | {
        "shape_meta": meta.model_dump(),
        "num_obs_steps": settings.num_frames,
        "num_output_cameras": len(meta.images),
        "action_output_dim": action_dim,
        "proprio_output_dim": state_dim,
        "action_state_merger": merger,
        "use_stepwise_action_norm": False,
        "norm_default_mode": "min/max",
        "drop_high_level_prob": 1.0,
        "use_zh_instruction": False,
    }
