"""How far an object stands out from what surrounds it."""

import numpy as np
from numpy.typing import NDArray

from dronedet_core.data.images import Pixels

_THINNEST_RING = 4  # pixels


def local_contrast(pixels: Pixels, boxes: np.ndarray) -> NDArray[np.float64]:
    """The signal-to-clutter ratio of each xyxy box: (N, 4) -> (N,), from 0 up, in either polarity.

    That is the gap between the mean brightness of the box and of a ring around it, over the ring's
    standard deviation (at least one grey level). The ring is half the box's longer side thick.
    A box that is off the image, or fills it, has contrast 0.
    """
    size = pixels.shape[1::-1]
    boxes = np.asarray(boxes, float).reshape(-1, 4)
    inner = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(0, size * 2).astype(int)
    contrasts = np.zeros(len(boxes))
    for row, (left, top, right, bottom) in enumerate(inner.tolist()):
        margin = max(_THINNEST_RING, (right - left) // 2, (bottom - top) // 2)
        x, y = max(left - margin, 0), max(top - margin, 0)
        patch = np.atleast_3d(pixels[y : bottom + margin, x : right + margin]).mean(2)
        inside = np.zeros(patch.shape, bool)
        inside[top - y : bottom - y, left - x : right - x] = True
        target, ring = patch[inside], patch[~inside]
        if target.size and ring.size:
            contrasts[row] = abs(target.mean() - ring.mean()) / max(ring.std(), 1)
    return contrasts
