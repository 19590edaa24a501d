"""Precision against recall, and its average, for detections that are ranked best first."""

import numpy as np
from numpy.typing import NDArray

from dronedet_core.analysis.overlaps import Mask

RECALLS = np.linspace(0, 1, 101)


def precision_at_hits(hits: Mask, false: Mask) -> NDArray[np.float64]:
    """At each hit, the best precision with that recall or more."""
    places = np.flatnonzero(hits)
    found = np.arange(1, len(places) + 1)
    precision = found / (found + np.searchsorted(np.flatnonzero(false), places))
    return np.maximum.accumulate(precision[::-1])[::-1]


def precision_at_recalls(hits: Mask, false: Mask, objects: int) -> NDArray[np.float64]:
    """At each of `RECALLS`; 0 at those that are never reached."""
    precision = precision_at_hits(hits, false)
    recall = np.arange(1, len(precision) + 1) / objects
    return np.append(precision, 0)[np.searchsorted(recall, RECALLS)]


def average_precision(hits: Mask, false: Mask, objects: int, all_points: bool) -> float:
    if all_points:
        return float(precision_at_hits(hits, false).sum() / objects)
    return float(precision_at_recalls(hits, false, objects).mean())
