"""Find what is wrong with the data before a run starts, and not hours into it."""

import itertools
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tqdm import tqdm

from dronedet_core.data.dataset import Dataset, Frame, check_classes
from dronedet_core.errors import InputError

log = logging.getLogger(__name__)


def check_data(dataset: Dataset, validation: Dataset | None) -> None:
    for part in filter(None, (dataset, validation)):
        for frame in part.frames:
            if frame.problem:
                raise InputError(frame.problem)
    if validation:
        check_classes(dataset.classes, validation)
        for frame in validation.frames:
            frame.read()  # a cut file would otherwise end the run at its first validation


def readable_frames(dataset: Dataset) -> Dataset:
    """Without the frames that fail to decode, any of which would end the run when its turn came."""

    def reads(frame: Frame) -> bool:
        try:
            frame.read()
        except InputError as error:
            log.warning(f"Skipped: {error}")
            return False
        return True

    with ThreadPoolExecutor() as pool:
        results = pool.map(reads, dataset.frames)
        checks = tqdm(results, "Checking images", len(dataset.frames), leave=False, disable=None)
        frames = tuple(itertools.compress(dataset.frames, list(checks)))
    if not frames:
        raise InputError(f"No image of {dataset.name} can be read.")
    return replace(dataset, frames=frames)
