"""An image, a folder or a video, as one stream of named frames."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dronedet_core.data.formats.dronevehicle import BORDER, WITH_BORDER
from dronedet_core.data.image_files import CAMERA_SUFFIXES
from dronedet_core.data.images import (
    IMAGE_SUFFIXES,
    Pixels,
    find_images,
    in_counting_order,
    read_image,
    read_in_folder,
)
from dronedet_core.data.reading import AS_IS, Reading
from dronedet_core.data.simulated import SIMULATED
from dronedet_core.data.video import VIDEO_SUFFIXES, Clip, file_comment, is_clip
from dronedet_core.errors import InputError
from dronedet_core.inference.results_writer import Origin

log = logging.getLogger(__name__)

DRAWN = "Detections drawn by dronedet"  # the comment in every annotated picture and video


@dataclass(frozen=True)
class SourceFrame:
    origin: Origin
    pixels: Pixels
    rate: float = 25.0  # frames a second; a folder of images states none
    simulated: bool = False

    def inside_border(self) -> tuple[Pixels, int]:
        """What training and `eval` see of it, and the width of DroneVehicle's border left out."""
        if self.pixels.shape[1::-1] == WITH_BORDER:
            outer = np.ones(self.pixels.shape[:2], bool)
            clear = BORDER - 16  # of JPEG's ringing
            outer[clear:-clear, clear:-clear] = False
            if np.ptp(self.pixels[outer]) <= 2:
                return self.pixels[BORDER:-BORDER, BORDER:-BORDER], BORDER
        return self.pixels, 0


class Source:
    """Iterate once. What cannot be read is logged and kept in `problems`, and the rest goes on."""

    def __init__(self, path: Path, reading: Reading = AS_IS) -> None:
        self.path, self.reading, self.is_folder = path, reading, path.is_dir()
        self.files = [path]
        if self.is_folder:
            found = find_images(path, {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *CAMERA_SUFFIXES})
            self.files = sorted(found, key=in_counting_order)
        self.is_one_image = not self.is_folder and not is_clip(path)
        self.expected = len(self.files)  # frames in all; it grows as each video is opened
        self.problems: list[str] = []

    def __iter__(self) -> Iterator[SourceFrame]:
        any_read = False
        for path in self.files:
            try:
                for frame in self._frames(path):
                    any_read = True
                    yield frame
            except InputError as error:
                if not any_read and path == self.files[-1]:
                    raise
                log.warning(str(error))
                self.problems.append(str(error))
        if not any_read:
            raise InputError(f"{self.path} holds no images or videos that can be read.")

    def _frames(self, path: Path) -> Iterator[SourceFrame]:
        name = path.relative_to(self.path).as_posix() if self.is_folder else path.name
        comment = file_comment(path)
        simulated = comment == SIMULATED
        if self.is_folder and comment == DRAWN:
            self.expected -= 1
        elif is_clip(path):
            clip = Clip(path)
            self.expected += len(clip) - 1
            for frame in clip.frames(self.reading):
                origin = Origin(name, frame.index + 1, frame.time)
                yield SourceFrame(origin, frame.pixels, clip.rate, simulated)
        else:
            pixels = (read_in_folder if self.is_folder else read_image)(path, self.reading)
            yield SourceFrame(Origin(name), pixels, simulated=simulated)
