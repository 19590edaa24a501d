"""Decode the pages of a multi-page TIFF as frames."""

from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from PIL import ImageSequence

from dronedet_core.data.image_files import check_size, decode, naming, opened, upright_size
from dronedet_core.data.video_files import Contents
from dronedet_core.errors import InputError


class TiffFile:
    """A multi-page TIFF, with the methods of a `VideoFile`."""

    rate = 25.0  # a TIFF states none
    comment = ""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stack = ExitStack()
        self._image = self._stack.enter_context(opened(path))

    def close(self) -> None:
        self._stack.close()

    def size(self) -> tuple[int, int]:
        return upright_size(self._image)

    def contents(self) -> Contents:
        pages, cut = 0, True
        with suppress(InputError), opened(self.path) as image:
            for _ in ImageSequence.Iterator(image):
                pages += 1
            cut = False
        return Contents(np.arange(pages) / self.rate, cut)

    def read(self, index: int, contents: Contents, in_order: bool = False) -> np.ndarray:
        with naming(self.path):
            self._image.seek(index)
            check_size(self._image.width, self._image.height, self.path)
            if not self._image.tile:  # read before, and only a seek makes Pillow start afresh
                self._image.seek(index - 1 if index else 1)
                self._image.seek(index)
            return decode(self._image, self.path)
