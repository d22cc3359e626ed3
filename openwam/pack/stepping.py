"""Taking blocks off the pile, for a batch, on any device.

`static` has shape [B, rows, n·R] and `dynamic` [B, rows, n·R]. `chosen_idx`, of shape [B], holds
one column for each instance; masks have shape [B, n·R].
"""

from functools import lru_cache
from math import factorial
from typing import get_args

import torch

from openwam.config import choose
from openwam.errors import ConfigError
from openwam.pack.settings import MOVE_ONLY_TYPES, TWO_CONTAINER_TYPES, InputType


def update_dynamic(
    dynamic: torch.Tensor,
    static: torch.Tensor,
    chosen_idx: torch.Tensor,
    input_type: str,
    allow_rot: bool,
) -> torch.Tensor:
    """A copy of `dynamic` in which the chosen block obstructs nothing."""
    blocks, bands = _blocks_and_bands(dynamic.shape[1:], static.shape[1:], input_type, allow_rot)
    rows = _chosen_block(static, chosen_idx) + blocks * torch.arange(bands, device=static.device)
    return dynamic.scatter(1, rows[..., None].expand(-1, -1, dynamic.shape[2]), 0)


def update_mask(
    mask: torch.Tensor,
    dynamic: torch.Tensor,
    static: torch.Tensor,
    chosen_idx: torch.Tensor,
    input_type: str,
    allow_rot: bool,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The columns that can be chosen next, and those that remain.

    Args:
        mask: The columns that remained after the last step; all ones at first.
        dynamic: The result of `update_dynamic` for this step.
    """
    remaining = mask.masked_fill(static[:, 0] == _chosen_block(static, chosen_idx), 0)
    return remaining.masked_fill(_obstructed(dynamic, static, input_type, allow_rot), 0), remaining


def initial_mask(
    dynamic: torch.Tensor, static: torch.Tensor, input_type: str, allow_rot: bool
) -> torch.Tensor:
    """The columns that can be chosen first."""
    return (~_obstructed(dynamic, static, input_type, allow_rot)).to(dynamic.dtype)


def _chosen_block(static: torch.Tensor, chosen_idx: torch.Tensor) -> torch.Tensor:
    if chosen_idx.numel() != len(static):
        raise ConfigError(
            f"`chosen_idx` has shape {list(chosen_idx.shape)}, but it needs one column for each "
            f"of the {len(static)} instances."
        )
    return static[:, 0].gather(1, chosen_idx.reshape(-1, 1).long()).long()


def _obstructed(
    dynamic: torch.Tensor, static: torch.Tensor, input_type: str, allow_rot: bool
) -> torch.Tensor:
    blocks, bands = _blocks_and_bands(dynamic.shape[1:], static.shape[1:], input_type, allow_rot)
    blocked = dynamic[:, : bands * blocks].unflatten(1, (bands, blocks)).sum(2) != 0
    return blocked[:, 0] | (blocked[:, 1] & blocked[:, 2]) if bands == 3 else blocked[:, 0]


@lru_cache(maxsize=64)
def _blocks_and_bands(
    dynamic: torch.Size, static: torch.Size, input_type: str, allow_rot: bool
) -> tuple[int, int]:
    input_type = choose(input_type, get_args(InputType), "input type")
    bands = 1 if input_type in MOVE_ONLY_TYPES else 3
    axes = static[0] - 1 - (input_type in TWO_CONTAINER_TYPES) if len(static) == 2 else 0
    if axes in (2, 3):
        blocks = static[1] // (factorial(axes) if allow_rot else 1)
        if dynamic == (bands * blocks + (input_type == "rot-old"), static[1]):
            return blocks, bands
    raise ConfigError(
        f"A batch of `static` {list(static)} and `dynamic` {list(dynamic)} does not fit "
        f"`input_type` {input_type!r} with `allow_rot` {allow_rot}. Pass the dataset's settings."
    )
