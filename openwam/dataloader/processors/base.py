"""From a raw window to a model's inputs, and from its outputs back to the robot's units."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch

from openwam.config import check_keys, plain
from openwam.dataloader.processors.action_transforms import ACTION_TRANSFORMS
from openwam.dataloader.processors.image_transforms import CameraTransforms, rng_from_torch
from openwam.dataloader.processors.merger import ConcatLeftAlign, as_merger
from openwam.dataloader.processors.normalizer import Normalizer, parse_modes
from openwam.dataloader.processors.options import ProcessorOptions
from openwam.dataloader.processors.shape_meta import VECTORS, Batch
from openwam.dataloader.processors.targets import from_target
from openwam.errors import ConfigError, DataError, listing
from openwam.text.prompts import in_language

_SAMPLE_NAMES = {"action": "action", "state": "proprio"}


class BaseProcessor:
    """Transforms and the merger may be objects or `_target_` configs. See docs/processors.md."""

    MARKS_LOW_LEVEL = True
    include_gt_action = True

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
        drop_high_level_prob: float,
        use_zh_instruction: bool,
        tokenizer: Callable[[dict[str, Any]], dict[str, Any]] | None,
    ) -> None:
        given = locals()
        options = ProcessorOptions.parse({key: given[key] for key in ProcessorOptions.model_fields})
        self.meta, self.shape_meta = options.shape_meta, plain(shape_meta)
        self.num_obs_steps = options.num_obs_steps
        self.num_output_cameras = options.num_output_cameras
        self.action_output_dim = options.action_output_dim
        self.proprio_output_dim = options.proprio_output_dim
        self.use_stepwise_action_norm = options.use_stepwise_action_norm
        self.drop_high_level_prob = options.drop_high_level_prob
        self.use_zh_instruction, self.tokenizer = options.use_zh_instruction, tokenizer
        self.is_train = True
        self._modes = parse_modes(self.meta, norm_default_mode, options.norm_exception_mode)
        self._normalizer: Normalizer | None = None
        self._widths = {vector: self.meta.widths(vector) for vector in VECTORS}
        self._cameras = {
            True: self._camera_transforms(train_transforms),
            False: self._camera_transforms(val_transforms),
        }
        if not isinstance(steps := plain(action_state_transforms) or [], list):
            raise ConfigError(f"`action_state_transforms` must be a list, not {steps!r:.80}.")
        self.action_state_transforms = [from_target(step, ACTION_TRANSFORMS) for step in steps]
        for step in self.action_state_transforms:
            if not (hasattr(step, "forward") and hasattr(step, "backward")):
                raise ConfigError(f"The transform {step!r:.80} needs `forward` and `backward`.")
        self.action_state_merger = self._merger(action_state_merger)

    def train(self) -> Self:
        self.is_train = True
        return self

    def eval(self) -> Self:
        self.is_train = False
        return self

    def set_normalizer_from_stats(
        self, stats: Mapping[str, Any], origin: str = "The statistics"
    ) -> None:
        """`stats` is the content of a dataset_stats.json; `origin` names it in errors."""
        is_stepwise = self.use_stepwise_action_norm
        self._normalizer = Normalizer(self.meta, self._modes, is_stepwise, stats, origin)

    @property
    def normalizer(self) -> Normalizer:
        if self._normalizer is None:
            raise ConfigError("The processor has no statistics. Call `set_normalizer_from_stats`.")
        return self._normalizer

    @property
    def camera_transforms(self) -> dict[str, CameraTransforms]:
        """Of the cameras that are put out, in the current mode."""
        return self._cameras[self.is_train]

    def preprocess(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """`data` is left as it is. Its optional `rng`, a NumPy generator, makes the draws."""
        rng = data.get("rng") or rng_from_torch()
        sample = self.preprocess_without_images(data, rng)
        sample["pixel_values"] = self._pixel_values(self._clips(data["images"], rng))
        return self.tokenizer(sample) if self.tokenizer else sample

    def preprocess_without_images(
        self, data: Mapping[str, Any], rng: np.random.Generator
    ) -> dict[str, Any]:
        variants = self.instructions(data["task"], data.get("coarse_task", ""))
        is_low = len(variants) == 1 or rng.random() < self.drop_high_level_prob
        sample = {"instruction": variants[0 if is_low else 1], "idx": data.get("idx")}
        sample["image_is_pad"] = data.get("image_is_pad")
        batch = {
            vector: self._checked(vector, data[vector], raw=True)
            for vector in VECTORS
            if vector == "state" or data.get(vector) is not None
        }
        if "action" in batch:
            if self.include_gt_action and not self.is_train:
                sample["gt_action"] = {key: part.clone() for key, part in batch["action"].items()}
            self._stop_padded_steps(batch["action"], data.get("action_is_pad"))
        batch = self.normalizer.forward(self.transformed(batch))
        for vector in batch.keys() & VECTORS:
            name, widths = _SAMPLE_NAMES[vector], self._widths[vector]
            merged, is_pad = self.action_state_merger.merge(vector, batch[vector], widths)
            sample |= {name: merged, f"{name}_dim_is_pad": is_pad}
            sample[f"{name}_is_pad"] = data.get(f"{vector}_is_pad")
        return sample

    def postprocess(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """From `action` and `proprio` [..., steps, width] to raw `action` and `state`, by key.

        Every step is kept. `proprio` may be left out unless actions are relative.
        """
        batch = {
            vector: self.action_state_merger.split(
                vector, torch.as_tensor(data[name]), self._widths[vector]
            )
            for vector, name in _SAMPLE_NAMES.items()
            if data.get(name) is not None
        }
        batch = self.normalizer.backward(batch)
        for step in reversed(self.action_state_transforms):
            batch = step.backward(batch)
        return {key: value for key, value in data.items() if key != "proprio"} | batch

    def camera_views(self, pixel_values: Any) -> Sequence[torch.Tensor]:
        """A clip [T, 3, H, W] for each camera. Override it if you change `pixel_values`."""
        return (pixel_values,)

    def instructions(self, task: str, coarse_task: str = "") -> list[str]:
        """Every instruction that this task can give, the one without the coarse task first."""
        task, chance = in_language(task, self.use_zh_instruction), self.drop_high_level_prob
        low, high = "[Low]: " * self.MARKS_LOW_LEVEL + task, f"[High]: {coarse_task}, [Low]: {task}"
        return [low] * (chance > 0) + [high] * (chance < 1)

    def transformed(self, batch: Batch) -> Batch:
        """The raw actions and states after `action_state_transforms`."""
        if not self.action_state_transforms:
            return batch
        for step in self.action_state_transforms:
            batch = step.forward(batch)
        return {vector: self._checked(vector, batch[vector]) for vector in batch.keys() & VECTORS}

    def plain_view_sizes(self, is_train: bool) -> list[tuple[int, int]] | None:
        """Each view's [H, W], if views are just cameras, resized and jittered. A dataset can then
        draw them in uint8. None where code of the user's has a say in the pixels."""
        return None

    def _pixel_values(self, clips: list[torch.Tensor]) -> Any:
        return torch.cat(self._alike(clips))

    def _stop_padded_steps(self, action: dict[str, torch.Tensor], is_pad: Any) -> None:
        """Changes the processor's own copy of the raw actions."""

    def _alike(self, clips: list[torch.Tensor]) -> list[torch.Tensor]:
        if len({clip.shape for clip in clips}) > 1:
            raise ConfigError(
                f"Cameras of the shapes {listing(list(clip.shape) for clip in clips)} cannot be "
                "stacked. Use WAMProcessor with `stack_images: false`."
            )
        return clips

    def _clips(self, images: Mapping[str, Any], rng: np.random.Generator) -> list[torch.Tensor]:
        clips = []
        for camera in self.meta.images[: self.num_output_cameras]:
            clip = torch.as_tensor(_entry(images, "images", camera.key))
            if clip.dtype != torch.uint8 or clip.ndim != 4 or clip.shape[1] != 3:
                raise DataError(
                    f"The camera {camera.key!r} must be uint8 [T, 3, H, W], but it is "
                    f"{clip.dtype} {list(clip.shape)}."
                )
            clips.append(self.camera_transforms[camera.key](clip, rng))
            _check_size(camera.key, clips[-1].shape[2:], camera.shape[1:])
        return clips + [
            torch.zeros_like(clips[0]) for _ in range(len(clips), self.num_output_cameras)
        ]

    def _checked(self, vector: str, parts: Any, raw: bool = False) -> dict[str, torch.Tensor]:
        """A float32 copy, which transforms may change in place."""
        checked = {}
        for key, width in self.meta.widths(vector, raw).items():
            part = torch.asarray(_entry(parts, vector, key), dtype=torch.float32, copy=raw or None)
            if part.ndim < 2 or part.shape[-1] != width:
                raise ConfigError(
                    f"The {vector} {key!r} has the shape {list(part.shape)}, but its "
                    f"`{'raw_shape' if raw else 'shape'}` in `shape_meta` is {width}."
                )
            checked[key] = part
        return checked

    def _camera_transforms(self, given: Any) -> dict[str, CameraTransforms]:
        given, cameras = plain(given), self.meta.images[: self.num_output_cameras]
        if not isinstance(given, dict):
            given = {camera.key: given for camera in cameras}
        check_keys(given, self.meta.keys_of("images"))
        found = {
            camera.key: CameraTransforms(_entry(given, "transforms", camera.key), camera.shape[1:])
            for camera in cameras
        }
        for camera in cameras:
            _check_size(camera.key, found[camera.key].size or camera.shape[1:], camera.shape[1:])
        return found

    def _merger(self, given: Any) -> ConcatLeftAlign:
        merger = as_merger(given)
        for vector, name in _SAMPLE_NAMES.items():
            stated, width = (
                getattr(self, f"{name}_output_dim"),
                merger.merged_width(vector, self._widths[vector]),
            )
            if stated != width:
                raise ConfigError(
                    f"`{name}_output_dim` is {stated}, but the merged {vector} is {width} wide. "
                    f"Correct it, or pad with the merger's `{vector}_target_dim`."
                )
        return merger


def _entry(values: Any, group: str, key: str) -> Any:
    if not isinstance(values, Mapping) or key not in values:
        found = listing(values) if isinstance(values, Mapping) else type(values).__name__
        raise ConfigError(f"The {group} must have the key {key!r} of `shape_meta`; found: {found}.")
    return values[key]


def _check_size(key: str, found: Sequence[int], expected: Sequence[int]) -> None:
    if tuple(found) != tuple(expected):
        raise ConfigError(
            f"The camera {key!r} is {list(found)} after its transforms, but its `shape` in "
            f"`shape_meta` says {list(expected)}. Make its Resize agree."
        )
