"""What the notebooks show: shared parts here, and one module for each lesson's own controls."""

from dronedet_core.widgets.exercises import check
from dronedet_core.widgets.lesson import Lesson
from dronedet_core.widgets.listings import say, show_shapes, show_source
from dronedet_core.widgets.panels import behind_button, explore, show

__all__ = [
    "Lesson",
    "behind_button",
    "check",
    "explore",
    "say",
    "show",
    "show_shapes",
    "show_source",
]
