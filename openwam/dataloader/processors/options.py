"""The plain values among a processor's arguments."""

from pydantic import Field, PositiveInt

from openwam.config import Settings
from openwam.dataloader.processors.shape_meta import ShapeMeta


class ProcessorOptions(Settings):
    shape_meta: ShapeMeta
    num_obs_steps: PositiveInt
    num_output_cameras: int = Field(ge=1, le=64)
    action_output_dim: PositiveInt
    proprio_output_dim: PositiveInt
    use_stepwise_action_norm: bool = False
    norm_exception_mode: dict[str, dict[str, str] | None] | None = None
    drop_high_level_prob: float = Field(default=1.0, ge=0, le=1)
    use_zh_instruction: bool = False


class WAMOptions(Settings):
    delta_action_dim_mask: dict[str, list[bool]] | None = None
    stack_images: bool = True
    include_gt_action: bool = True
