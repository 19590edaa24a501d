"""What each module is meant to improve, which AP blends with all else. All are shares, 0 to 1."""

from collections.abc import Iterable

import numpy as np

from dronedet_core.analysis.matching import Assignment
from dronedet_core.analysis.overlaps import Mask, touching
from dronedet_core.analysis.pool import Pool, overlaps_by_frame
from dronedet_core.data.dataset import Objects
from dronedet_core.inference.trace import FilteredTokens

SIDES = {"under_16": (0, 16), "16_to_32": (16, 32), "over_32": (32, np.inf)}  # √area, in pixels
BUDGETS = (40, 20, 10, 5, 2, 1)  # per cent of all tokens


def recall_measures(pool: Pool) -> dict[str, float]:
    """Recall by size and of objects that touch, and the share of finds with the wrong class.

    Only the best detections count, as many as there are objects. Precision then equals recall, so
    no choice of a threshold blurs a comparison. `pool` should let any class match any.
    """
    objects, takers = pool.objects, Assignment.of(pool).takers
    found = (takers >= 0) & (takers < len(objects))
    sides, pairs = np.sqrt(objects.areas), overlaps_by_frame(objects, objects)
    shares = {
        f"recall_{name}": found[(low <= sides) & (sides < high)]
        for name, (low, high) in SIDES.items()
    }
    shares["recall_touching"] = found[np.unique(pairs.box[pairs.box != pairs.target])]
    shares["class_confusion"] = pool.detections.labels[takers[found]] != objects.labels[found]
    return {name: float(each.mean()) for name, each in shares.items() if len(each)}


def token_measures(frames: Iterable[tuple[FilteredTokens, Objects]]) -> dict[str, float]:
    """The share of objects that keep a token, if the encoder takes only its first few."""
    kept = np.hstack([keeps_a_token(*frame, BUDGETS) for frame in frames])
    names = (f"token_at_{budget}" for budget in BUDGETS)
    return dict(zip(names, kept.mean(1).tolist(), strict=True)) if kept.size else {}


def keeps_a_token(tokens: FilteredTokens, objects: Objects, budgets: Iterable[float]) -> Mask:
    """(budgets, objects). A token's centre must lie in the box, grown to at least a finest cell."""
    starts, ends = np.hsplit(objects.boxes, 2)
    centres, half = (starts + ends) / 2, np.maximum(ends - starts, tokens.salience[0].cell_size) / 2
    token, target = touching(np.tile(tokens.points, 2), np.hstack([centres - half, centres + half]))
    # Each tile deals its own tokens, so a token's turn counts from the first of its tile.
    turns = np.arange(len(tokens.tiles)) - np.searchsorted(tokens.tiles, tokens.tiles)
    first = np.full(len(objects), np.inf)
    np.minimum.at(first, target, turns[token])
    each_tile = sum(level.values.size for level in tokens.salience) / (tokens.tiles[-1] + 1)
    return np.array([first < each_tile * budget / 100 for budget in budgets])
