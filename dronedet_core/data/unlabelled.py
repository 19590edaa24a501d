"""Images and videos that nobody has labelled, as a data set with no classes."""

from pathlib import Path

from dronedet_core.data.dataset import Dataset
from dronedet_core.data.formats.clips import of_video
from dronedet_core.data.formats.collector import Collector
from dronedet_core.data.formats.recognise import NoLabelsError
from dronedet_core.data.image_files import CAMERA_SUFFIXES
from dronedet_core.data.images import IMAGE_SUFFIXES, find_images, in_counting_order
from dronedet_core.data.simulated import SIMULATED
from dronedet_core.data.sources import Data, open_dataset
from dronedet_core.data.video import VIDEO_SUFFIXES, file_comment, is_clip
from dronedet_core.errors import InputError

MEDIA_SUFFIXES = {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *CAMERA_SUFFIXES}


def open_labelled_or_not(data: Data) -> Dataset:
    """A data set's val split, or else an image, a video or a folder of them."""
    path = Path(data)
    if path.is_file() and path.suffix.lower() in MEDIA_SUFFIXES:
        return open_unlabelled(path)
    try:
        return open_dataset(data)
    except NoLabelsError:
        if path.is_dir() and find_images(path, MEDIA_SUFFIXES):
            return open_unlabelled(path)
        raise


def open_unlabelled(path: Path) -> Dataset:
    root = path if path.is_dir() else path.parent
    files = find_images(path, MEDIA_SUFFIXES) if path.is_dir() else [path]
    collector = Collector("unlabelled", Path(path.resolve().name))
    for file in sorted(files, key=in_counting_order):
        name = file.relative_to(root).as_posix()
        if is_clip(file):
            for picture in of_video(collector, name, file).values():
                picture.clip = name
                collector.add(picture, ())
        elif still := collector.picture(file, name, name):
            collector.add(still, ())
    dataset = collector.dataset(simulated=any(file_comment(f) == SIMULATED for f in files[:20]))
    if not dataset.frames:
        raise InputError(
            f"{dataset.notes[0].example}." if dataset.notes else f"{path} holds no frames."
        )
    return dataset
