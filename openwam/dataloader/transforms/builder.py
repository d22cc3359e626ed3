"""Transforms on sample dicts, built from a config, for datasets with their own `__getitem__`."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from PIL import Image

from openwam.arrays import as_array, same_kind
from openwam.config import Settings
from openwam.dataloader.transforms.actions import Normalize, Rotation
from openwam.dataloader.transforms.augmentation import Augmentation, Augmentations, clip_rng
from openwam.dataloader.utils.normalization import Stats
from openwam.errors import ConfigError

__all__ = ["ComposedTransform", "TransformSettings", "build_transforms", "clip_rng"]

Sample = dict[str, Any]


class TransformSettings(Settings):
    rotation: Rotation | None = None
    normalize: Normalize | None = None
    augmentation: Augmentations = Augmentations()


class Transform:
    """One step. It returns a new dict, and leaves the one it was given as it is."""

    training = True

    def apply(self, sample: Sample, rng: np.random.Generator | None = None) -> Sample:
        raise NotImplementedError

    def unapply(self, sample: Sample) -> Sample:
        return sample


class RotationStep(Transform):
    def __init__(self, rotation: Rotation) -> None:
        self._rotation = rotation

    def apply(self, sample: Sample, rng: np.random.Generator | None = None) -> Sample:
        return _with_action(sample, self._rotation.forward, self._rotation.resize_mask)

    def unapply(self, sample: Sample) -> Sample:
        rotation = self._rotation
        return _with_action(sample, rotation.inverse, lambda mask: rotation.resize_mask(mask, True))


class NormalizeStep(Transform):
    def __init__(self, normalize: Normalize, stats: Stats | None) -> None:
        if stats is None and normalize.mode != "binary":
            raise ConfigError("The `normalize` transform needs `normalization_stats`.")
        self._normalize, self._stats = normalize, stats

    def apply(self, sample: Sample, rng: np.random.Generator | None = None) -> Sample:
        return _with_action(sample, lambda action: self._normalize.forward(action, self._stats))

    def unapply(self, sample: Sample) -> Sample:
        return _with_action(sample, lambda action: self._normalize.inverse(action, self._stats))


class AugmentStep(Transform):
    def __init__(self, augmentations: Sequence[Augmentation], height: int, width: int) -> None:
        self._augmentations, self._size = augmentations, (width, height)

    def apply(self, sample: Sample, rng: np.random.Generator | None = None) -> Sample:
        if not sample.get("video"):
            return sample
        # Conditioning frames share the draw, so that they still match the video.
        keys = [key for key in ("video", "first_frame_image", "vace_video") if sample.get(key)]
        frames = (frame.convert("RGB") for key in keys for frame in sample[key])
        clip = np.stack([frame.resize(self._size, Image.Resampling.LANCZOS) for frame in frames])
        rng = np.random.default_rng(rng)
        for augmentation in self._augmentations if self.training else ():
            augmentation.apply([clip], rng)
        images = map(Image.fromarray, clip)
        return sample | {key: [next(images) for _ in sample[key]] for key in keys}


class ComposedTransform(Transform):
    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = list(transforms)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "training":
            for step in self.transforms:
                step.training = value

    def apply(self, sample: Sample, rng: np.random.Generator | None = None) -> Sample:
        """Pass `clip_rng(seed, epoch, index)` for draws that can be repeated."""
        for step in self.transforms:
            sample = step.apply(sample, rng)
        return sample

    __call__ = apply

    def unapply(self, sample: Sample) -> Sample:
        for step in reversed(self.transforms):
            sample = step.unapply(sample)
        return sample

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)


def build_transforms(
    transform_cfg: Any,
    normalization_stats: Stats | None = None,
    height: int = 384,
    width: int = 320,
) -> ComposedTransform | None:
    """Rotation, normalization and augmentation, in that order; None if the config asks for none."""
    settings = TransformSettings.parse(transform_cfg or {})
    steps: list[Transform] = []
    if settings.rotation:
        steps.append(RotationStep(settings.rotation))
    if settings.normalize:
        steps.append(NormalizeStep(settings.normalize, normalization_stats))
    if settings.augmentation.steps:
        steps.append(AugmentStep(settings.augmentation.steps, height, width))
    return ComposedTransform(steps) if steps else None


def _with_action(
    sample: Sample,
    change: Callable[[np.ndarray], np.ndarray],
    change_mask: Callable[[np.ndarray], np.ndarray] = np.copy,
) -> Sample:
    if sample.get("action") is None:
        return sample
    changed = {"action": change(as_array(sample["action"]))}
    if sample.get("action_mask") is not None:
        mask = changed["action_mask"] = change_mask(as_array(sample["action_mask"]))
        changed["action"] = np.where(mask, changed["action"], 0)  # Padding stays zero.
    return sample | {key: same_kind(sample[key], values) for key, values in changed.items()}
