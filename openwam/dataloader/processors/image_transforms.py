"""One camera's transforms, on clips [T, 3, H, W]. The known ones stand in for torchvision's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from openwam.config import plain
from openwam.dataloader.processors.targets import from_target
from openwam.dataloader.transforms import augmentation
from openwam.errors import ConfigError

_JITTER_CENTRES = {"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0}


class ToTensor:
    """uint8 to float32 in [0, 1]."""

    def __call__(self, clip: torch.Tensor) -> torch.Tensor:
        return clip / 255 if clip.dtype == torch.uint8 else clip


class Resize:
    """Stretches to [H, W], bilinear with antialiasing."""

    def __init__(
        self, size: Sequence[int], interpolation: str = "bilinear", antialias: bool = True
    ) -> None:
        if not _is_usual_resize(size, interpolation, antialias):
            raise ConfigError(
                f"Resize({size}, {interpolation}, {antialias=}) must have a size [H, W], and be "
                "bilinear with antialiasing. For anything else, pass torchvision's object."
            )
        self.size = list(size)

    def __call__(self, clip: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.interpolate(clip, self.size, mode="bilinear", antialias=True)


class ColorJitter:
    """One draw for the whole clip. Each value is the greatest change, as in torchvision."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        reach = dict(zip(_JITTER_CENTRES, (brightness, contrast, saturation, hue), strict=True))
        self.jitter = augmentation.ColorJitter.parse(reach)

    def __call__(self, clip: torch.Tensor, rng: np.random.Generator | None = None) -> torch.Tensor:
        pixels = clip.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format).cpu()
        self.jitter.apply([pixels.numpy()], rng or rng_from_torch())
        if pixels.is_floating_point():
            pixels.clamp_(0, 1)
        return pixels.permute(0, 3, 1, 2).to(clip.device)


def rng_from_torch() -> np.random.Generator:
    """Follows `torch.manual_seed`, and differs between a DataLoader's workers."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


class CameraTransforms:
    def __init__(self, transforms: Any, size: Sequence[int]) -> None:
        """Known transforms without a Resize get one to `size`."""
        steps = getattr(transforms, "transforms", transforms) or []  # Unpacks a Compose.
        if not isinstance(steps, Sequence) or isinstance(steps, str):
            raise ConfigError(f"Image transforms must be a list, not {transforms!r:.80}.")
        known = (ToTensor, Resize, ColorJitter)
        self.steps: list[Callable] = [_as_known(from_target(step, known)) for step in steps]
        for step in (step for step in self.steps if not callable(step)):
            raise ConfigError(f"The image transform {step!r:.80} needs a `_target_`.")
        self.is_known = all(type(step) in known for step in self.steps)
        self.jitters = [step.jitter for step in self.steps if type(step) is ColorJitter]
        sizes = [step.size for step in self.steps if type(step) is Resize]
        if self.is_known and not sizes:
            self.steps[:0] = ToTensor(), Resize(size)
        self.size = tuple(sizes[-1]) if sizes and self.is_known else None

    def __call__(self, clip: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        for step in self.steps:
            clip = step(clip, rng) if type(step) is ColorJitter else step(clip)
        return ToTensor()(clip)


def _is_usual_resize(size: Any, interpolation: Any, antialias: Any) -> bool:
    name = str(getattr(interpolation, "value", interpolation)).lower()
    return np.shape(plain(size)) == (2,) and name == "bilinear" and bool(antialias)


def _as_known(step: Any) -> Any:
    """Ours in place of an object of torchvision, FastWAM or EasyWAM that does the same."""
    package, name = type(step).__module__.partition(".")[0], type(step).__name__
    if package in ("torchvision", "fastwam", "easywam") and name == "ToTensor":
        return ToTensor()
    if package == "torchvision" and name == "Resize":
        is_usual = _is_usual_resize(step.size, step.interpolation, step.antialias)
        return Resize(step.size) if is_usual else step
    if package == "torchvision" and name == "ColorJitter":
        centres = np.array(list(_JITTER_CENTRES.values()))
        bounds = [getattr(step, key) or (centre, centre) for key, centre in _JITTER_CENTRES.items()]
        low, high = np.array(bounds, float).T
        if np.allclose(low + high, 2 * centres):
            return ColorJitter(*(high - centres).round(9).tolist())
    return step
