"""Affine maps of colours."""

import cv2
import numpy as np


def map_colours(source: np.ndarray, affine: np.ndarray, target: np.ndarray) -> None:
    """Apply `affine` [3, 4] to uint8 `source` [H, W, 3], into `target`, which may be the same."""
    if target.flags.c_contiguous:
        cv2.transform(source, affine, dst=target)
    else:  # Row by row, OpenCV takes twice as long as with these copies.
        target[:] = cv2.transform(np.ascontiguousarray(source), affine)
