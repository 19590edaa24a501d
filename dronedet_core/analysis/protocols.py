"""The rules by which detections are scored."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from dronedet_core.analysis.matching import Rule
from dronedet_core.errors import InputError

# Areas in px², both ends included. GM-DETR's bins split what COCO lumps together as small.
SIZE_BINS = {
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, np.inf),
    "ir_small": (0.0, 81.0),
    "ir_medium": (np.nextafter(81.0, np.inf), 256.0),
    "ir_large": (np.nextafter(256.0, np.inf), np.inf),
}


@dataclass(frozen=True)
class Protocol:
    name: str
    rule: Rule = "iou"
    cap: int | None = None  # only this many of the best detections count
    cap_per: Literal["image", "image and class"] = "image and class"
    cap_grows: bool = False
    all_points: bool = False  # AP is the area under the whole curve, not a mean at 101 recalls
    clears_ignored: bool = False  # objects and detections in ignore regions are removed first
    weighs_classes: bool = False  # by the number of images that hold them

    @classmethod
    def named(cls, name: str) -> "Protocol":
        if protocol := PROTOCOLS.get(name.lower().replace("center", "centre")):
            return protocol
        raise InputError(f"There is no protocol {name!r}; choose from {', '.join(PROTOCOLS)}.")

    def for_swarms_of(self, objects: int) -> Self:
        """A cap that grows leaves room for a false alarm beside each object."""
        return (
            replace(self, cap=max(self.cap, 2 * objects)) if self.cap and self.cap_grows else self
        )

    @property
    def least_ious(self) -> list[float]:
        return np.linspace(0.5, 0.95, 10).tolist() if self.rule == "iou" else [0.5]

    def __str__(self) -> str:
        parts = [
            "matched by IoU" if self.rule == "iou" else "matched by centre in box",
            f"at most {self.cap} detections an {self.cap_per}" if self.cap else "no detection cap",
            "all-point AP" if self.all_points else "101-point AP",
            *(["classes weighted by their images"] if self.weighs_classes else []),
        ]
        return f"Protocol {self.name}: {', '.join(parts)}"


DEFAULT_PROTOCOL = "infrared"
PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("infrared", cap=300, cap_grows=True),  # COCO's own 100 is too few for a swarm
        Protocol("coco", cap=100),
        Protocol(
            "visdrone",
            cap=500,
            cap_per="image",
            all_points=True,
            clears_ignored=True,
            weighs_classes=True,
        ),
        Protocol("centre", rule="centre", all_points=True),
    )
}
