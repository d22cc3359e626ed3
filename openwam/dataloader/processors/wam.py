"""The processor of FastWAM's and EasyWAM's recipes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from openwam.dataloader.processors.base import BaseProcessor
from openwam.dataloader.processors.options import WAMOptions
from openwam.errors import ConfigError


class WAMProcessor(BaseProcessor):
    """Keeps cameras apart, and brings padded steps to rest.

    Args:
        tokenizer: Not called, because these models read cached embeddings.
        delta_action_dim_mask: For each action key, which raw dimensions are deltas. On padded
            steps those become zero, while the others keep their last value.
        stack_images: `pixel_values` as a tensor [K, T, 3, H, W], or else a list of [T, 3, H, W].
        include_gt_action: In eval mode, add a copy of the raw actions as `gt_action`.
    """

    MARKS_LOW_LEVEL = False

    def __init__(
        self,
        shape_meta: Any,
        num_obs_steps: int,
        num_output_cameras: int,
        action_output_dim: int,
        proprio_output_dim: int,
        action_state_transforms: Sequence[Any] | None,
        use_stepwise_action_norm: bool,
        norm_default_mode: str,
        norm_exception_mode: Mapping[str, Mapping[str, str]] | None,
        action_state_merger: Any,
        train_transforms: Any,
        val_transforms: Any,
        drop_high_level_prob: float = 1.0,
        use_zh_instruction: bool = False,
        tokenizer: Any = None,
        delta_action_dim_mask: Mapping[str, Sequence[bool]] | None = None,
        stack_images: bool = True,
        include_gt_action: bool = True,
    ) -> None:
        given = locals()
        super().__init__(
            shape_meta,
            num_obs_steps,
            num_output_cameras,
            action_output_dim,
            proprio_output_dim,
            action_state_transforms,
            use_stepwise_action_norm,
            norm_default_mode,
            norm_exception_mode,
            action_state_merger,
            train_transforms,
            val_transforms,
            drop_high_level_prob,
            use_zh_instruction,
            tokenizer=None,
        )
        options = WAMOptions.parse({key: given[key] for key in WAMOptions.model_fields})
        self.stack_images, self.include_gt_action = options.stack_images, options.include_gt_action
        masks, widths = options.delta_action_dim_mask or {}, self.meta.widths("action", raw=True)
        if masks and (found := {key: len(mask) for key, mask in masks.items()}) != widths:
            raise ConfigError(
                f"`delta_action_dim_mask` has the lengths {found}, but the raw actions are "
                f"{widths} wide. Give a flag for each dimension of each key."
            )
        self.delta_action_dim_mask = {key: torch.tensor(mask) for key, mask in masks.items()}

    def camera_views(self, pixel_values: Any) -> Sequence[torch.Tensor]:
        return pixel_values.unbind() if self.stack_images else pixel_values

    def plain_view_sizes(self, is_train: bool) -> list[tuple[int, int]] | None:
        hooks = ("preprocess", "camera_views", "_pixel_values", "_clips")
        is_ours = all(getattr(type(self), hook) is getattr(WAMProcessor, hook) for hook in hooks)
        if not is_ours or not all(camera.is_known for camera in self._cameras[is_train].values()):
            return None
        sizes = [camera.shape[1:] for camera in self.meta.images]
        return (sizes + sizes[:1] * self.num_output_cameras)[: self.num_output_cameras]

    def _pixel_values(self, clips: list[torch.Tensor]) -> Any:
        return torch.stack(self._alike(clips)) if self.stack_images else clips

    def _stop_padded_steps(self, action: dict[str, torch.Tensor], is_pad: Any) -> None:
        for key, is_delta in self.delta_action_dim_mask.items() if is_pad is not None else ():
            action[key].masked_fill_(torch.as_tensor(is_pad)[..., None] & is_delta, 0)


class FastWAMProcessor(WAMProcessor):
    """The same processor, under FastWAM's name."""
