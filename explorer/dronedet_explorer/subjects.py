"""The image under study, whether simulated, from a data set or uploaded."""

from dataclasses import dataclass
from pathlib import Path

from dronedet_core.data.dataset import Category, Dataset, Frame
from dronedet_core.data.images import Pixels, read_image
from dronedet_core.data.simulated import CLASSES, as_frame
from dronedet_core.data.simulator import simulate_still
from dronedet_core.errors import InputError

OPENING_SEED = 15


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    pixels: Pixels
    truth: Frame | None = None  # None without labels
    classes: tuple[Category, ...] = ()
    simulated: bool = False


def simulated_subject(seed: int | None) -> Subject:
    if seed is None:
        raise InputError("Type a scene number, 0 or more.")
    scene = simulate_still(seed)
    frame = as_frame(scene)
    name = f"Simulated scene {seed} ({scene.scene.replace('-', ' ')}, {scene.background})"
    return Subject(name, frame.read(), frame, CLASSES, simulated=True)


def dataset_subject(dataset: Dataset | None, index: int | None) -> Subject:
    if dataset is None or index is None:
        raise InputError("Choose an image from the list.")
    frame = dataset.frames[index]
    name = f"{frame.name} ({index + 1} of {len(dataset.frames)} in {dataset.name})"
    return Subject(name, frame.read(), frame, dataset.classes, dataset.simulated)


def uploaded_subject(path: Path) -> Subject:
    try:
        return Subject(path.name, read_image(path))
    except InputError as error:
        # The visitor knows the file by its name, and not by where the server put it.
        raise InputError(str(error).replace(str(path), path.name)) from error


def opening_index(dataset: Dataset) -> int:
    """The first readable frame with something to find in it, if there is one."""
    if not dataset.frames:
        raise InputError(f"{dataset.name} lists no images.")
    ranks = [(bool(frame.problem), not len(frame.objects)) for frame in dataset.frames]
    return ranks.index(min(ranks))
