"""`dronedet eval`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tqdm import tqdm
from typer import Argument, Option

from dronedet_core.cli.console import log
from dronedet_core.cli.options import (
    AsJson,
    CheckpointPolarity,
    Data,
    Device,
    FirstClass,
    Tile,
    WindowOption,
)
from dronedet_core.errors import InputError

if TYPE_CHECKING:
    from dronedet_core.data.dataset import Category, Dataset
    from dronedet_core.inference.detections import Detections
    from dronedet_core.inference.detector import Detector


def evaluate(
    checkpoint: Annotated[
        str,
        Argument(
            metavar="CHECKPOINT|RESULTS",
            help="A checkpoint, or saved results: .json, .csv or a folder of YOLO's .txt files.",
        ),
    ],
    data: Data,
    protocol: Annotated[str, Option(help="infrared, coco, visdrone or centre.")] = "infrared",
    as_json: AsJson = False,
    class_agnostic: Annotated[
        bool, Option("--class-agnostic", help="Let a detection of any class find any object.")
    ] = False,
    split: Annotated[
        Literal["train", "val", "test", "all"], Option(help="The part of a set to score.")
    ] = "val",
    first_class: FirstClass = None,
    polarity: CheckpointPolarity = None,
    window: WindowOption = None,
    tile: Tile = None,
    device: Device = None,
) -> None:
    """Score a detector. An unreadable image is named and left out, and makes the exit status 1."""
    from dronedet_core.analysis import scores
    from dronedet_core.analysis.protocols import Protocol
    from dronedet_core.analysis.score_report import score_json, score_table
    from dronedet_core.data.sources import open_dataset
    from dronedet_core.inference.result_rows import holds_results
    from dronedet_core.inference.results import load_results

    protocol = Protocol.named(protocol).name
    saved = holds_results(Path(checkpoint))
    if saved and (polarity or window or tile is not None):
        raise InputError(f"{checkpoint} is saved, so --polarity, --window and --tile cannot apply.")
    dataset = open_dataset(data, split)
    notes: list[str] = []
    unreadable: list[str] = []
    if saved:
        results = load_results(checkpoint, dataset, first_class, class_agnostic)
        detections, notes = results.detections, list(results.notes)
        if not class_agnostic:
            _check_classes(results.classes, dataset)
    else:
        from dronedet_core.inference.detector import Detector

        detector = Detector.load(checkpoint, device)
        if not class_agnostic:
            _check_classes(detector.header.classes, dataset)
        dataset = dataset.read_as(detector.choose_reading(polarity, window))
        detections, dataset, unreadable = _detect(detector, dataset, tile)

    evaluation = scores.evaluate(detections, dataset, protocol, class_agnostic)
    notes += evaluation.notes
    if dataset.format == "visdrone" and protocol != "visdrone":
        notes.append("For the VisDrone benchmark's own figures, add --protocol visdrone.")
    for note in notes:
        log.warning(note)
    if as_json:
        print(json.dumps(score_json(evaluation, dataset) | {"notes": notes, "unread": unreadable}))
    else:
        print(score_table(evaluation, dataset))
    if unreadable:
        raise InputError(f"{len(unreadable)} of the images could not be read, and went unscored.")


def _check_classes(detected: tuple["Category", ...], dataset: "Dataset") -> None:
    from dronedet_core.data.dataset import check_classes

    try:
        check_classes(detected, dataset)
    except InputError as error:
        cure = "to score boxes whatever their class, add --class-agnostic."
        raise InputError(f"{str(error).removesuffix('.')}; {cure}") from error


def _detect(
    detector: "Detector", dataset: "Dataset", tile: bool | None
) -> tuple[list["Detections"], "Dataset", list[str]]:
    """The detections in the frames that can be read, those frames, and the names of the others."""
    from dronedet_core.inference.detections import SCORING_THRESHOLD

    detections, frames, unreadable = [], [], []
    for frame in tqdm(dataset.frames, unit="image", leave=False, disable=None):
        try:
            detections.append(detector.predict(frame.read(), SCORING_THRESHOLD, tile=tile))
            frames.append(frame)
        except InputError as error:
            unreadable.append(frame.name)
            if len(unreadable) == len(dataset.frames):
                raise
            log.warning(f"Skipped: {error}")
    return detections, replace(dataset, frames=tuple(frames)), unreadable
