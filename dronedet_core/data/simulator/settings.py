"""What a caller may choose about a simulated scene. Everything else is drawn from the seed."""

from dataclasses import dataclass
from numbers import Integral

from dronedet_core.errors import InputError

SCENES: tuple[str, ...] = (
    "formation-change",
    "dense",
    "occlusion",
    "clusters",
    "motion-blur",
    "formation-shapes",
)
BACKGROUNDS: tuple[str, ...] = ("sky", "cloud", "skyline", "trees", "sea", "hills")
FRAMES_PER_SECOND = 25

MOST_DRONES = 500
SHORTEST_SIDE, LONGEST_SIDE = 32, 4096
SMALLEST_DRONE, LARGEST_DRONE = 2, 256


@dataclass(frozen=True)
class SceneSettings:
    """A field left as None is drawn from the seed; `drones` is then 20 to 30."""

    scene: str | None = None
    background: str | None = None
    drones: int | None = None
    width: int = 720
    height: int = 540
    drone_size: tuple[float, float] = (3, 30)  # limits of a box's longer side, in pixels

    def __post_init__(self) -> None:
        _check_choice("scene", self.scene, SCENES)
        _check_choice("background", self.background, BACKGROUNDS)
        if self.drones is not None:
            check_whole_number("The number of drones", self.drones, 0, MOST_DRONES)
        check_whole_number("The width", self.width, SHORTEST_SIDE, LONGEST_SIDE)
        check_whole_number("The height", self.height, SHORTEST_SIDE, LONGEST_SIDE)
        _check_drone_size(self.drone_size, min(LARGEST_DRONE, self.width, self.height))


def check_whole_number(what: str, value: object, least: int, most: int | None = None) -> None:
    whole = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None
    if whole is None or whole < least or (most is not None and whole > most):
        allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{what} must be a whole number {allowed}, not {value!r}.")


def _check_choice(what: str, name: str | None, choices: tuple[str, ...]) -> None:
    if name is not None and name not in choices:
        raise InputError(f"There is no {what} {name!r}; choose from {', '.join(choices)}.")


def _check_drone_size(limits: tuple[float, float], most: int) -> None:
    try:
        smallest, largest = limits
        usable = SMALLEST_DRONE <= smallest <= largest <= most
    except (TypeError, ValueError):
        usable = False
    if not usable:
        raise InputError(
            f"The drone size must be two numbers from {SMALLEST_DRONE} to {most} pixels, "
            f"the smaller first, not {limits!r}."
        )
