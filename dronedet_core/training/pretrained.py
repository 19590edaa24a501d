"""Start from weights that already know something."""

import torch

from dronedet_core.data.dataset import Category, label_map
from dronedet_core.errors import InputError
from dronedet_core.inference.detector import Detector
from dronedet_core.models.detr import DETR


def copy_weights(model: DETR, classes: tuple[Category, ...], source: Detector) -> set[str]:
    """Copy what fits by name and shape; classes keep their rows by name. Returns the names."""
    rows = torch.from_numpy(label_map(classes, source.header.classes))
    same_classes = rows.tolist() == list(range(len(source.header.classes)))
    ours, copied = model.state_dict(), set()
    for name, theirs in source.model.state_dict().items():
        if name not in ours:
            continue
        if ".classify." in name:
            if ours[name].shape[1:] == theirs.shape[1:] and (rows >= 0).any():
                ours[name][rows >= 0] = theirs[rows[rows >= 0]]
                copied.add(name)
        elif name.endswith(("memory.embedding", "memory.bank")) and not same_classes:
            continue  # each slot remembers one of the old classes
        elif ours[name].shape == theirs.shape:
            ours[name].copy_(theirs)
            copied.add(name)
    if not any(ours[name].ndim > 1 for name in copied):
        raise InputError(f"No layer of {source.name} ({source.header.preset}) fits this model.")
    return copied
