"""The config keys that every windowed video reader takes."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from openwam.config import one_of
from openwam.dataloader.transforms.augmentation import Augmentation, ColorJitter, Switchable
from openwam.dataloader.transforms.builder import TransformSettings
from openwam.dataloader.transforms.multiview import Tiling
from openwam.dataloader.utils.normalization import resolve_mode
from openwam.dataloader.utils.unify_action import parse_unify_spec
from openwam.text.settings import TextSettings

OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
ActionMode = Literal["joint", "eef"]
Count = Annotated[int, Field(ge=1, le=8192)]


def _gigabytes(value: object) -> object:
    with suppress(TypeError, ValueError):
        if 0 <= float(value) < 1e6:  # type: ignore[arg-type]
            return value
    if str(value).strip().casefold() != "auto":
        raise ValueError(
            f"it is {value!r:.80}. Give auto, or a number of gigabytes such as 8 or 0."
        )
    return "auto"


CacheSize = Annotated[Literal["auto"] | float, BeforeValidator(_gigabytes)]


class SourceSettings(TextSettings):
    """The keys that canonical and tensor samples share."""

    episodes: Annotated[list[NonNegativeInt] | None, OneOrMany] = None
    """The numbers of the episodes to use. By default, all."""
    seed: NonNegativeInt = 42
    """Seeds augmentation, val_fraction and total_hours."""
    skip_missing_episodes: bool = False
    """Leave out episodes whose files are absent, and report them."""
    check_video_files: bool = True
    """Confirm at start-up that every video file exists."""
    follow_links: bool = False
    """Allow symbolic links that lead out of the dataset's folder."""
    frame_cache_gb: CacheSize = "auto"
    """Memory for decoded frames, for the whole machine. Auto is up to half; 0 is none."""
    frame_cache_dir: str | None = Field(default=None, min_length=1)
    """A folder that keeps decoded frames between runs."""


class ReaderSettings(SourceSettings):
    num_frames: Count = 33
    """Steps in a window. A sample has one action fewer."""
    video_stride: Count = 4
    """Video takes every n-th step; actions take all."""
    window_stride: int = Field(default=1, ge=1, lt=2**32)
    """Steps between the starts of an episode's windows."""

    height: Count = 384
    """Height of the canvas."""
    width: Count = 320
    """Width of the canvas."""
    multiview: bool = False
    """Tile several cameras on the canvas."""
    camera_layout: list[str | None] | None = Field(default=None, min_length=1, max_length=64)
    """The cameras of a multiview canvas, the head camera first. A null place is black."""
    tiling: Annotated[Tiling, one_of(Tiling)] = "l-shape"
    """How a multiview canvas is divided."""
    target_camera: str | None = None
    """The head camera, and the only one in single view."""
    head_camera_choices: list[str] | None = None
    """Names for the head camera; each root uses the first that it has."""
    black_fill_failed_cameras: bool = False
    """Show an unreadable camera, other than the head, as black, and report it."""

    normalize_mode: Annotated[
        Literal["min-max", "z-score", "quantile"] | None, BeforeValidator(resolve_mode)
    ] = None
    """Null turns normalization off. Left out, it is the reader's default."""
    normalization_stats_path: str | None = None
    """A statistics file to use in place of computed ones."""
    action_mode: Annotated[ActionMode | None, one_of(ActionMode)] = None
    """The name of the block in the statistics file. By default, joint."""
    unify_action: bool = False
    """Scatter actions and state into the 80 unified slots."""
    unify_action_map: list[Any] | None = None
    """The slots of the action. By default, the first ones."""
    unify_state_map: list[Any] | None = None
    """The slots of the state. By default, as for the action."""

    transforms: TransformSettings = TransformSettings()
    """Rotation conversion for actions, and augmentation for training clips."""
    color_jitter: Annotated[ColorJitter | None, Switchable] = None
    """Short for transforms.augmentation.color_jitter."""

    val_fraction: float = Field(default=0.0, ge=0, lt=1)
    """The share of whole episodes held out for validation."""
    total_hours: float | None = Field(default=None, gt=0)
    """Train on a seeded choice of whole episodes that just reaches this duration."""
    dataset_id: str | None = None
    """The dataset's name in messages. By default, its path."""
    templated_prompt: bool = False
    """Put FastWAM's opening words before each prompt, as its text caches need."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = self.model_fields_set
        if "multiview" not in given and ("tiling" in given or len(self.camera_layout or ()) > 1):
            raise ValueError("`camera_layout` and `tiling` need `multiview: true`.")
        if "unify_action" not in given and given & {"unify_action_map", "unify_state_map"}:
            raise ValueError("A unify map needs `unify_action: true`.")
        if self.camera_layout and self.camera_layout[0] is None:
            raise ValueError("The first place of `camera_layout` is the head camera; name one.")
        if (
            self.multiview
            and self.camera_layout
            and self.target_camera not in (None, self.camera_layout[0])
        ):
            raise ValueError(
                f"`target_camera` is {self.target_camera!r}, but the head of `camera_layout` is "
                f"{self.camera_layout[0]!r}. Remove `target_camera`, or set `multiview: false`."
            )
        for unify_map in (self.unify_action_map, self.unify_state_map):
            if unify_map is not None:
                parse_unify_spec(unify_map)
        if self.head_camera_choices and self.target_camera:
            raise ValueError("Give `target_camera` or `head_camera_choices`, not both.")
        if self.transforms.normalize:
            raise ValueError(
                "A reader normalizes by `normalize_mode`; remove `transforms.normalize`."
            )
        if self.color_jitter and self.transforms.augmentation.color_jitter:
            raise ValueError(
                "`color_jitter` is also set under `transforms.augmentation`. Keep one."
            )
        return self

    @property
    def video_offsets(self) -> range:
        return range(0, self.num_frames, self.video_stride)

    @property
    def augmentations(self) -> list[Augmentation]:
        jitter = {"color_jitter": self.color_jitter} if self.color_jitter else {}
        return self.transforms.augmentation.model_copy(update=jitter).steps
