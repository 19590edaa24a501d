"""DETR detectors for small drones in infrared images."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dronedet_core.inference.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> type["Detector"]:
    # Imported on first use, so that `--help`, scoring and the simulator start without PyTorch.
    if name == "Detector":
        from dronedet_core.inference.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
