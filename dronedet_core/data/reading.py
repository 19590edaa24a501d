"""What only the user can know about a camera's pixels."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from dronedet_core.errors import InputError

Polarity = Literal["white-hot", "black-hot"]
Window = tuple[float, float]


@dataclass(frozen=True)
class Reading:
    polarity: Polarity = "white-hot"  # black-hot frames are inverted, so models see heat as bright
    window: Window | None = None  # the raw values that become 0 and 255

    def __post_init__(self) -> None:
        if self.polarity not in get_args(Polarity):
            raise InputError(f"Polarity is white-hot or black-hot, not {self.polarity!r}.")
        if self.window is None:
            return
        try:
            low, high = map(float, self.window)
        except (TypeError, ValueError):
            low = high = math.nan
        if not 0 < high - low < math.inf:
            raise InputError(f"A window is two finite numbers, the lower first, not {self.window}.")
        object.__setattr__(self, "window", (low, high))  # hashable, even if given as a list

    def or_window(self, fitted: Window | None) -> Self:
        """The user's window wins over a fitted one."""
        return self if self.window else replace(self, window=fitted)


AS_IS = Reading()
