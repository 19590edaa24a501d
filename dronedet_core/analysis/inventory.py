"""What a data set holds: counts for each split and class, and the measures of its boxes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dronedet_core.data.dataset import Dataset, Frame, Note

SIZE_BINS = {"small": 81, "medium": 256, "large": np.inf}  # GM-DETR's, as upper limits in px²


@dataclass(frozen=True)
class SplitCounts:
    images: int
    empty_images: int
    clips: int
    boxes: int
    unscored_boxes: int  # those among `boxes` that are crowds or marked difficult
    ignore_regions: int
    classes: dict[str, int]  # each class's boxes
    held_out: bool
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Inventory:
    format: str
    simulated: bool
    classes: list[str]
    splits: dict[str, SplitCounts]
    sizes: NDArray[np.float64]  # (N, 2) each box's width and height in pixels
    centres: NDArray[np.float64]  # (N, 2) as fractions of its image
    per_image: NDArray[np.int64]  # how many boxes each image has
    image_sizes: NDArray[np.int64]  # (images, 2)

    @property
    def size_bins(self) -> dict[str, int]:
        bins = np.searchsorted(list(SIZE_BINS.values()), self.sizes.prod(1).round(6))
        return dict(zip(SIZE_BINS, np.bincount(bins, minlength=3).tolist(), strict=True))

    def as_json(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "simulated": self.simulated,
            "classes": self.classes,
            "images": len(self.per_image),
            "boxes": len(self.sizes),
            "size_bins": self.size_bins,
            "splits": {split: asdict(counts) for split, counts in self.splits.items()},
        }


def take_inventory(splits: Mapping[str, Dataset]) -> Inventory:
    """`splits` share their classes, as those of `open_splits` do."""
    first = next(iter(splits.values()))
    frames = [frame for dataset in splits.values() for frame in dataset.frames]
    boxes = np.concatenate([part.boxes for f in frames for part in (f.objects, f.crowds)])
    per_image = np.array([_box_count(frame) for frame in frames])
    image_sizes = np.array([(frame.width, frame.height) for frame in frames])
    return Inventory(
        first.format,
        first.simulated,
        [category.name for category in first.classes],
        {split: _count(dataset) for split, dataset in splits.items()},
        boxes[:, 2:] - boxes[:, :2],
        (boxes[:, :2] + boxes[:, 2:]) / 2 / image_sizes.repeat(per_image, 0),
        per_image,
        image_sizes,
    )


def _box_count(frame: Frame) -> int:
    return len(frame.objects) + len(frame.crowds)


def _count(dataset: Dataset) -> SplitCounts:
    frames, names = dataset.frames, [category.name for category in dataset.classes]
    labels = np.concatenate([part.labels for f in frames for part in (f.objects, f.crowds)])
    return SplitCounts(
        images=len(frames),
        empty_images=sum(not _box_count(frame) for frame in frames),
        clips=len({frame.clip for frame in frames} - {None}),
        boxes=len(labels),
        unscored_boxes=sum(len(frame.crowds) for frame in frames),
        ignore_regions=sum(len(frame.ignored) for frame in frames),
        classes=dict(zip(names, np.bincount(labels, minlength=len(names)).tolist(), strict=True)),
        held_out=dataset.held_out,
        notes=dataset.notes,
    )


def describe(inventory: Inventory) -> str:
    """The report that `dronedet inspect` prints."""
    kind = "Simulated scenes" if inventory.simulated else f"Format: {inventory.format}"
    parts = [kind, _table(inventory), _measures(inventory)]
    if any(counts.held_out for counts in inventory.splits.values()):
        parts.append("The set has no val split, so this one is held out of its images.")
    notes = [f"  {split}: {n}" for split, own in inventory.splits.items() for n in own.notes]
    parts.append(
        "\n".join(["Mended or left out:", *notes]) if notes else "Nothing was mended or left out."
    )
    return "\n\n".join(parts)


def _table(inventory: Inventory) -> str:
    splits = inventory.splits.values()
    rows = [
        ("Images", [own.images for own in splits]),
        ("  with no boxes", [own.empty_images for own in splits]),
        ("Clips", [own.clips for own in splits]),
        ("Ignore regions", [own.ignore_regions for own in splits]),
        ("Boxes", [own.boxes for own in splits]),
        ("  crowd or difficult", [own.unscored_boxes for own in splits]),
    ]
    rows = [(title, counts) for title, counts in rows if any(counts) or title == "Boxes"]
    rows += [("Boxes by class", [])]
    rows += [(f"  {name}", [own.classes[name] for own in splits]) for name in inventory.classes]
    total = len(splits) > 1
    cells = [("", [*inventory.splits, *["total"] * total])]
    cells += [(t, [f"{n:,}" for n in [*c, *[sum(c)] * (total and bool(c))]]) for t, c in rows]
    width = max(len(title) for title, _ in cells)
    return "\n".join(
        (title.ljust(width) + "".join(cell.rjust(11) for cell in row)).rstrip()
        for title, row in cells
    )


def _measures(inventory: Inventory) -> str:
    sizes, counts = np.unique(inventory.image_sizes, axis=0, return_counts=True)
    usual = "{}×{}".format(*sizes[counts.argmax()])
    lines = [
        f"Image size: {usual}" + (f" is the commonest of {len(sizes)}" if len(sizes) > 1 else "")
    ]
    if total := len(inventory.sizes):
        width, height = np.median(inventory.sizes, axis=0)
        small, medium, large = (count / total for count in inventory.size_bins.values())
        lines += [
            f"Box size: median {width:.0f}×{height:.0f}; {small:.0%} up to 81 px², "
            f"{medium:.0%} up to 256 px², {large:.0%} larger",
            f"Boxes in an image: mean {inventory.per_image.mean():.1f}, "
            f"at most {inventory.per_image.max():,}",
        ]
    return "\n".join(lines)
