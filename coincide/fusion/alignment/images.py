"""Shrinks pictures as soon as they arrive, so that no later stage pays for their size."""

import numpy as np

from coincide.fusion.values import Array

MIN_SIDE_PX = 16
MAX_COLOURS = 4


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether a sample of this shape is a picture: (height, width) or (height, width, colours)."""
    flat_or_coloured = len(shape) == 2 or (len(shape) == 3 and shape[2] <= MAX_COLOURS)
    return flat_or_coloured and min(shape[:2]) >= MIN_SIDE_PX


def shrink(images: Array, long_side_px: int) -> Array:
    """Averages squares of pixels. 8-bit pictures stay so, and edge pixels that fill no square are left out."""
    count, height, width = images.shape[:3]
    factor = min(-(-max(height, width) // long_side_px), height, width)
    if factor == 1:
        return images
    rows = height // factor
    columns = width // factor
    colours = images[0, 0, 0].size
    eight_bit = images.dtype == np.uint8

    # Whole rows are added first, as they are contiguous. NumPy is slow to sum the short runs that remain; BLAS is not.
    bands = images[:, : rows * factor, : columns * factor].reshape(count, rows, factor, -1)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = bands.sum(axis=2, dtype=np.uint16 if eight_bit and factor <= 257 else np.float32)
        weights = np.tile(np.eye(colours, dtype=np.float32), (factor, 1)) / factor**2
        means = sums.reshape(-1, factor * colours).astype(np.float32, copy=False) @ weights
    means = means.reshape(count, rows, columns, *images.shape[3:])
    return np.rint(means).astype(np.uint8) if eight_bit else means
