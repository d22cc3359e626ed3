"""Give results back in the form that the input had, without importing torch."""

import sys
from typing import Any

import numpy as np


def as_array(values: Any) -> np.ndarray:
    """`values` in NumPy. A tensor may be on any device, and in bfloat16."""
    if not _is_tensor(values):
        return np.asarray(values)
    values = values.detach().cpu()
    return (
        values.float() if values.is_floating_point() and values.itemsize < 4 else values
    ).numpy()


def same_kind(original: Any, result: np.ndarray) -> Any:
    """`result` as a tensor on `original`'s device, if that is a tensor."""
    if _is_tensor(original):
        return sys.modules["torch"].tensor(result, device=original.device)
    return result


def float_like(original: np.ndarray, result: np.ndarray) -> np.ndarray:
    """`result` as float64 where `original` needs that, else as float32."""
    return result.astype(np.result_type(original.dtype, np.float32), copy=False)


def _is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)
