"""Global optical flow, by the least squares of Lucas and Kanade (1981): how a whole picture moves between frames.

Brightness at a place says little about motion, and its sign depends on the scene. The flow is a signed velocity, which
follows a gyroscope on the camera, or another camera's view of the same movement.
"""

import numpy as np

from coincide.fusion.values import Array

RIDGE = 0.01
"""As a share of the mean squared gradient. It holds a motion at 0 where the picture has no edge that would show it."""
_TINY = 1e-9


def global_flow(pictures: Array) -> Array:
    """Takes grey pictures as (frame, row, column) to (frame - 1, 4): the shift across and down, the zoom, the roll."""
    count, height, width = pictures.shape
    between = (pictures[1:] + pictures[:-1]) / 2
    down, across = np.gradient(between, axis=(1, 2))
    rows, columns = np.indices((height, width))
    y = rows / height - 0.5
    x = columns / width - 0.5

    # What a unit of each motion does to each pixel.
    effects = np.stack([across, down, across * x + down * y, across * y - down * x], axis=1)
    effects = effects.reshape(count - 1, 4, height * width)
    changes = np.diff(pictures, axis=0).reshape(count - 1, height * width, 1)

    gram = effects @ effects.swapaxes(1, 2)
    ridges = RIDGE * np.trace(gram, axis1=1, axis2=2) / 4 + _TINY
    flow = np.linalg.solve(gram + ridges[:, None, None] * np.eye(4), effects @ changes)
    return -flow[:, :, 0].astype(np.float32)
