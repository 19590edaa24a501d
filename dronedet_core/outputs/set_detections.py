"""A data set's detections, gathered once and written as `dronedet predict` writes them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dronedet_core.analysis.comparison import Contender, SavedResults, Subject
from dronedet_core.analysis.survey import Survey, carry_on
from dronedet_core.data.dataset import Dataset, Frame
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.results_writer import Origin, csv_writer, results_writer


def cover(contenders: Sequence[Contender], surveys: Sequence[Survey]) -> Iterator[int]:
    """As `carry_on`, but on images without labels too, where it gathers detections alone."""
    dataset, reading = surveys[0].dataset, surveys[0].reading
    if dataset.classes:
        yield from carry_on(contenders, surveys)
        return
    for contender in contenders:
        if isinstance(contender, SavedResults):
            contender.read_for(dataset)  # a file that does not fit is no frame's fault
    for index in range(len(dataset.frames)):
        subject = Subject(dataset, index, reading)
        for contender, survey in zip(contenders, surveys, strict=True):
            if index not in survey.detections and index not in survey.skipped:
                yield index
                try:
                    survey.detections[index] = contender.detect(subject)
                except InputError as error:
                    survey.skipped[index] = str(error)


def write_detections(
    path: Path, dataset: Dataset, detections: Mapping[int, Detections], threshold: float
) -> None:
    """CSV or a COCO results list, by the suffix. Boxes are in the pixels of the original files."""
    with (csv_writer if path.suffix == ".csv" else results_writer)(path) as append:
        for index in sorted(detections):
            frame, found = dataset.frames[index], detections[index].above(threshold)
            append(_origin(frame), replace(found, boxes=found.boxes + np.tile(frame.origin, 2)))


def _origin(frame: Frame) -> Origin:
    if in_video := re.fullmatch(r"(.+)#(\d+)", frame.name, re.DOTALL):
        return Origin(in_video[1], int(in_video[2]), frame.time)
    return Origin(frame.name)
