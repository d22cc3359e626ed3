"""A prompt's embedding without its padding, and what must be alike throughout a cache."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

_WEIGHT_SUFFIXES = (".safetensors", ".bin")
_PROBES, _PROBE_BYTES = 64, 4096


class Traits(NamedTuple):
    dtype: str  # As torch names it.
    width: int
    encoder: str  # From `encoder_identity`; empty in other programs' files.
    attends_padding: bool  # Whether the producer trained with an all-true mask.

    @property
    def row(self) -> np.dtype:
        """One token's values as opaque bytes, since NumPy has no bfloat16."""
        return np.dtype((np.void, self.width * getattr(torch, self.dtype).itemsize))


class Embedding(NamedTuple):
    rows: np.ndarray  # One `traits.row` for each true place of `mask`.
    mask: np.ndarray  # bool [L]
    traits: Traits

    def padded(self) -> torch.Tensor:
        """A new tensor [L, width] that is zero where the mask is false."""
        context = np.zeros(len(self.mask), self.rows.dtype)
        context[self.mask] = self.rows
        dtype = getattr(torch, self.traits.dtype)
        return torch.frombuffer(context.data, dtype=dtype).view(len(self.mask), -1)


def as_rows(values: torch.Tensor, traits: Traits) -> np.ndarray:
    """A CPU tensor [..., width] as rows [...]."""
    return values.detach().contiguous().view(torch.uint8).numpy().view(traits.row)[..., 0]


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def encoder_identity(name: str) -> str:
    """A Hub id, or samples of a folder's weights: those outlast a move, but not retraining."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return f"hub:{name}"
    if (folder / "text_encoder").is_dir():
        folder /= "text_encoder"
    probes = hashlib.sha256()
    for path in sorted(folder.glob("*model*")):
        if path.suffix in _WEIGHT_SUFFIXES:
            with path.open("rb") as file:
                size = path.stat().st_size
                for probe in range(_PROBES):
                    probes.update(os.pread(file.fileno(), _PROBE_BYTES, size * probe // _PROBES))
    return f"weights:{probes.hexdigest()[:16]}"


def encoders_differ(first: str, second: str) -> bool:
    """False where it cannot be told: a folder may be a copy of what is on the Hub."""
    return first != second and first.partition(":")[0] == second.partition(":")[0]
