"""Mark a reader's answer, without stopping a notebook that is run from top to bottom."""

from typing import Any

import numpy as np

from dronedet_core.widgets.listings import say

RIGHT = "✔ Right."


def check(answer: Any, wanted: Any, tolerance: float = 1e-4) -> None:
    """Numbers, arrays or tensors. An answer of None has not been tried."""
    if answer is None:
        return say("Not tried yet: fill in the cell above, and run both again.")
    ours, theirs = (
        np.asarray(each.detach().cpu() if hasattr(each, "detach") else each, float)
        for each in (answer, wanted)
    )
    if ours.shape != theirs.shape:
        return say(f"✘ Not yet: the shape is {ours.shape}, and should be {theirs.shape}.")
    if np.allclose(ours, theirs, rtol=tolerance, atol=tolerance):
        return say(RIGHT)
    return say(f"✘ Not yet: it is off by up to {np.abs(ours - theirs).max():.3g}.")
