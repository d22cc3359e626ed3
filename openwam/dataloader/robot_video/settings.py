"""The config keys of `type: robot_video`, which are RobotVideoDataset's arguments."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, StringConstraints, model_validator

from openwam.config import one_of
from openwam.dataloader.processors.shape_meta import ShapeMeta
from openwam.dataloader.settings import Count, OneOrMany, ReaderSettings, SourceSettings

Layout = Literal["horizontal", "vertical", "robotwin"]
_MAX_SPAN = 8192
_LATENT_STRIDE = 4  # Wan's VAE takes one frame, and then groups of this many.


class RobotVideoSettings(SourceSettings):
    dataset_dirs: Annotated[list[str], OneOrMany] = Field(default=[], min_length=1)
    """The LeRobot roots, in order. In a config, `dataset_dir` means the same."""
    shape_meta: ShapeMeta
    """The cameras, actions and states, in order."""
    processor: Any = None
    """WAMProcessor's arguments, or a processor."""
    num_frames: int = Field(default=33, ge=2, le=_MAX_SPAN)
    """Steps in a window. A sample has one action fewer."""
    action_video_freq_ratio: Count = 1
    """Video takes every n-th step of the window; actions take all."""
    global_sample_stride: Count = 1
    """Recorded rows between a window's steps."""
    video_size: tuple[Count, Count] = (384, 640)
    """The video's height and width."""
    concat_multi_camera: Annotated[Layout, one_of(Layout)] = "horizontal"
    """How the cameras are joined."""
    camera_key: str | None = None
    """The only camera of `shape_meta`, if it is named at all."""
    pretrained_norm_stats: str | None = Field(default=None, min_length=1)
    """A dataset_stats.json to use in place of computed statistics."""
    val_set_proportion: float = Field(default=0.05, ge=0, le=1)
    """The share of each root's episodes that is held out."""
    is_training_set: bool = False
    """Training episodes and train_transforms, or held-out ones and val_transforms."""
    skip_padding_as_possible: bool = False
    """Leave out the windows that pass an episode's end."""
    max_padding_retry: NonNegativeInt = 3
    """0 turns skip_padding_as_possible off."""
    override_instruction: Annotated[
        str | None, StringConstraints(strip_whitespace=True, min_length=1)
    ] = None
    """One instruction in place of every task."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        ratio, cameras = self.action_video_freq_ratio, self.shape_meta.keys_of("images")
        if not self.dataset_dirs:
            raise ValueError("Set `dataset_dir` to a LeRobot root, or to a list of them.")
        if (self.num_frames - 1) % (_LATENT_STRIDE * ratio):
            raise ValueError(
                f"`num_frames` is {self.num_frames}, but with `action_video_freq_ratio` {ratio} "
                f"it must be one more than a multiple of {_LATENT_STRIDE * ratio}."
            )
        if self.window_rows[-1] >= _MAX_SPAN:
            raise ValueError(
                f"A window spans {self.window_rows[-1] + 1} rows, and the limit is {_MAX_SPAN}. "
                "Lower `global_sample_stride` or `num_frames`."
            )
        if self.camera_key is not None and [self.camera_key] != cameras:
            raise ValueError(
                f"`camera_key` is {self.camera_key!r}, but the cameras are those of `shape_meta`: "
                f"{cameras}. Remove `camera_key`."
            )
        return self

    @property
    def window_rows(self) -> range:
        """Each step's distance from the window's first row."""
        return range(0, self.num_frames * self.global_sample_stride, self.global_sample_stride)

    def for_frames(self, height: int, width: int) -> ReaderSettings:
        """What a canonical reader that shows the same frames would have."""
        return ReaderSettings(
            height=height,
            width=width,
            num_frames=self.window_rows[-1] + 1,
            video_stride=self.action_video_freq_ratio * self.global_sample_stride,
            frame_cache_gb=self.frame_cache_gb,
            frame_cache_dir=self.frame_cache_dir,
        )

    def _config_words(self) -> list[str]:
        """A dataset that is built in code has no config file, so the shipped one stands in."""
        processor = self.processor
        values = {
            "dataset_dir": self.dataset_dirs,
            "episodes": self.episodes,
            "skip_missing_episodes": self.skip_missing_episodes,
            "follow_links": self.follow_links,
            "override_instruction": self.override_instruction,
            "processor.use_zh_instruction": processor.use_zh_instruction,
            "processor._target_": "BaseProcessor" * processor.MARKS_LOW_LEVEL,
        }
        values = {key: value for key, value in values.items() if value}
        if processor.drop_high_level_prob < 1:
            values["processor.drop_high_level_prob"] = processor.drop_high_level_prob
        overrides = (f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in values.items())
        return ["robot_video", *overrides]
