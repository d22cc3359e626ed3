"""The form of a loader's batches, and the function that makes it in the worker."""

from collections.abc import Callable
from typing import Any, Literal

from torch.utils.data import default_collate

from openwam.dataloader.collate import stack_samples
from openwam.dataloader.tree import passes_video_through, tensor_datasets, walk
from openwam.errors import ConfigError

Output = Literal["samples", "uint8", "float"]
Collate = Callable[[list], Any]


def usual_output(dataset: Any, collate_fn: Collate | None) -> Output:
    return "float" if tensor_datasets(dataset) and not collate_fn else "samples"


def collator(dataset: Any, output: Output, collate_fn: Collate | None) -> Collate:
    is_ours, tensors = passes_video_through(dataset), tensor_datasets(dataset)
    parts = walk(dataset) if is_ours else [dataset]
    own = next((part.collate for part in parts if hasattr(part, "collate")), None)
    if output == "samples":
        return collate_fn or own or list
    if collate_fn:
        raise ConfigError(
            f'`collate_fn` replaces the stacking of output="{output}". Give only one.'
        )
    if own:
        raise ConfigError(f'This dataset makes its own batches. Remove output="{output}".')
    if not tensors or (is_ours and all(part.keeps_uint8 for part in tensors)):
        return stack_samples
    if output == "uint8":
        raise ConfigError(
            "Your own transforms, processor or `__getitem__` work on this video as floats, so "
            'it cannot come as uint8. Use output="float".'
        )
    return default_collate
