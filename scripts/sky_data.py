"""What the "-sky" weights learn from: simulated scenes, and drones over the open sets' scenery."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from numpy.random import Generator
from other_cameras import PATCH, Scene, cut_patch, through_another_lens

from dronedet_core.data.dataset import NO_OBJECTS, Dataset, Frame, Objects
from dronedet_core.data.images import Pixels, read_image, to_grey
from dronedet_core.data.reading import AS_IS, Reading
from dronedet_core.data.simulated import CLASSES
from dronedet_core.data.simulator import SceneSettings, simulate_still
from dronedet_core.data.simulator.textures import Plane, blur, log_uniform
from dronedet_core.training.frame_store import without_unlabelled

LEAST_RECOGNISABLE = 32  # a bird or an aircraft in a smaller box is a blob, as a drone would be
SIZES = ((3, 12), (3, 30), (8, 30), (20, 70))
_BATCH = 100  # scenes for one worker, which is sent the lists of frames each time


@dataclass(frozen=True)
class Sources:
    """One split of each open set."""

    hit_uav: Dataset
    halmstad: Dataset

    def scenery(self, rng: Generator) -> np.ndarray:
        """A frame with no drone in it, nor anything that might be one."""
        if rng.random() < 0.75:
            return _grey(_any_frame(rng, self.hit_uav).read())
        frame = _any_frame(rng, self.halmstad)
        boxes = frame.objects.boxes
        small = (boxes[:, 2:] - boxes[:, :2]).max(1) < LEAST_RECOGNISABLE
        hidden = replace(frame, objects=NO_OBJECTS, ignored=boxes[small | self.are_drones(frame)])
        return _grey(without_unlabelled(frame.read(), hidden))

    def are_drones(self, frame: Frame) -> np.ndarray:
        return frame.objects.labels == [c.key for c in self.halmstad.classes].index("drone")


def swarm(rng: Generator, _: Sources) -> Scene:
    return _simulated(rng, SceneSettings())


def few_drones(rng: Generator, _: Sources) -> Scene:
    """Swarms alone would show no near drone, and too little clutter."""
    return _simulated(rng, _few(rng, 640, 512))


def near_drones(rng: Generator, sources: Sources) -> Scene:
    """Large drones. Among a swarm's dots they are too rare to be learnt."""
    settings = SceneSettings(
        drones=int(rng.integers(1, 5)), width=PATCH, height=PATCH, drone_size=(14, 50)
    )
    scenery = _patch(rng, sources) if rng.random() < 0.35 else None
    return through_another_lens(rng, _simulated(rng, settings, scenery))


def over_scenery(rng: Generator, sources: Sources) -> Scene:
    """Simulated drones, or none, over a real patch that holds a drone-like spot."""
    return _simulated(rng, _few(rng, PATCH, PATCH), _patch(rng, sources))


def landscape(rng: Generator, sources: Sources) -> Scene:
    """No drone, and specks and streaks everywhere: far ground, with its detail enhanced."""
    width = PATCH * rng.uniform(0.5, 1.6)
    ground = _grey(_any_frame(rng, sources.hit_uav).read())
    patch = cut_patch(rng, ground, width, slant=rng.uniform(1.5, 4))
    patch = patch - rng.uniform(0.6, 1) * blur(patch, rng.uniform(3, 12))
    patch = np.tanh((patch - np.median(patch)) / (patch.std() * rng.uniform(1.5, 5) + 1e-6))
    patch = 0.5 + blur(patch, rng.uniform(0.5, 1.2)) * rng.uniform(0.1, 0.35)
    return _simulated(rng, SceneSettings(drones=0, width=PATCH, height=PATCH), patch)


def real_drone(rng: Generator, sources: Sources) -> Scene:
    """A Halmstad frame of drones, in boxes drawn as tightly as the simulator's."""
    for index in rng.permutation(len(sources.halmstad.frames)):
        frame = sources.halmstad.frames[index]
        if len(frame.objects) and sources.are_drones(frame).all():
            pixels = _grey(frame.read())
            boxes = [tightened(pixels, box) for box in frame.objects.boxes]
            if all(box is not None for box in boxes):
                return through_another_lens(rng, (pixels, np.array(boxes)))
    return over_scenery(rng, sources)


SHARES: dict[Callable[[Generator, Sources], Scene], float] = {
    swarm: 0.15,
    few_drones: 0.15,
    near_drones: 0.25,
    over_scenery: 0.23,
    landscape: 0.14,
    real_drone: 0.08,
}


def sky_dataset(sources: Sources, frames: int, seed: int, folder: Path, jobs: int = 1) -> Dataset:
    """The same for the same seed. Pixels wait in `folder`, since they would fill the memory."""
    folder.mkdir(parents=True, exist_ok=True)
    batches = (range(at, min(at + _BATCH, frames)) for at in range(0, frames, _BATCH))
    made = Parallel(jobs)(delayed(_frames)(sources, seed, numbers, folder) for numbers in batches)
    name = "simulated scenes, HIT-UAV scenery and Halmstad"
    return Dataset(name, CLASSES, tuple(frame for batch in made for frame in batch))


def tightened(pixels: np.ndarray, box: np.ndarray) -> np.ndarray | None:
    """The box of the glow inside a loose one. None unless it stands clear of a calm background."""
    left, top, right, bottom = np.round(box).clip(0).astype(int)
    patch = pixels[top:bottom, left:right].astype(float)
    if min(patch.shape) < 4:
        return None
    rim = np.hstack([patch[0], patch[-1], patch[:, 0], patch[:, -1]])
    level = np.median(rim) + 0.25 * (patch.max() - np.median(rim))
    if patch.max() - np.median(rim) < 25 or rim.max() > level:
        return None
    rows, columns = np.nonzero(patch > level)
    glow = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    return glow + np.array([left - 1, top - 1, left + 1, top + 1])


def _patch(rng: Generator, sources: Sources) -> Plane:
    # Enlarged, it looks as scenery does through a long lens; reduced, as a far landscape does.
    width = PATCH / (log_uniform(rng, 0.4, 4) if rng.random() < 0.75 else 1)
    slant = rng.uniform(1.3, 3) if rng.random() < 0.4 else 1
    patch = cut_patch(rng, sources.scenery(rng), width, slant)
    if rng.random() < 0.3:  # as cameras that enhance detail do
        patch = patch - rng.uniform(0.4, 0.8) * blur(patch, rng.uniform(4, 12))
    return blur(patch, rng.uniform(1, 4)) if rng.random() < 0.25 else patch


def _any_frame(rng: Generator, dataset: Dataset) -> Frame:
    return dataset.frames[int(rng.integers(len(dataset.frames)))]


def _few(rng: Generator, width: int, height: int) -> SceneSettings:
    drones, sizes = int(rng.choice([0, 0, 1, 2, 4, 6, 8])), SIZES[rng.integers(len(SIZES))]
    return SceneSettings(drones=drones, width=width, height=height, drone_size=sizes)


def _simulated(rng: Generator, settings: SceneSettings, scenery: Plane | None = None) -> Scene:
    scene = simulate_still(int(rng.integers(2**40, 2**62)), settings, scenery)
    return scene.pixels, scene.boxes


def _frames(sources: Sources, seed: int, numbers: range, folder: Path) -> list[Frame]:
    frames = []
    for number in numbers:
        rng = np.random.default_rng([seed, number])
        kind = list(SHARES)[rng.choice(len(SHARES), p=list(SHARES.values()))]
        pixels, boxes = kind(rng, sources)
        path = folder / f"{number:06}-{kind.__name__}.npy"
        np.save(path, pixels)
        objects, (height, width) = Objects.of(boxes, np.zeros(len(boxes))), pixels.shape
        frames.append(Frame(number, path.name, width, height, partial(_read, path), objects))
    return frames


def _read(path: Path, reading: Reading = AS_IS) -> Pixels:
    return read_image(np.load(path), reading)


def _grey(pixels: Pixels) -> np.ndarray:
    return to_grey(pixels)[..., 0]
