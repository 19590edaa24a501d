"""What only the user can know about a camera's pixels."""

from dataclasses import dataclass
from typing import Literal

Polarity = Literal["white-hot", "black-hot"]


@dataclass(frozen=True)
class Reading:
    polarity: Polarity = "white-hot"  # black-hot frames are inverted, so models see heat as bright
    window: tuple[float, float] | None = None  # the raw values that become 0 and 255


AS_IS = Reading()
