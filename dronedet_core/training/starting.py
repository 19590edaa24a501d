"""Make a run ready for its next step, afresh or from its folder. Whatever is wrong shows here."""

import logging
import os

from dronedet_core.data.dataset import Dataset, check_classes
from dronedet_core.data.reading import Reading
from dronedet_core.data.sources import open_dataset, open_training
from dronedet_core.errors import InputError
from dronedet_core.models.build import build_model
from dronedet_core.models.presets import named_config
from dronedet_core.training.frame_store import Reader
from dronedet_core.training.options import Options, fingerprint
from dronedet_core.training.plan import Plan, all_settings, make_plan
from dronedet_core.training.run import Run
from dronedet_core.training.run_folder import Record, RunFolder
from dronedet_core.training.team import Team

log = logging.getLogger(__name__)

Data = Dataset | str | os.PathLike[str]


def open_run(
    data: Data, validation: Dataset | None, options: Options, folder: RunFolder, team: Team
) -> Run:
    # Slips in the request come first, because reading a large set takes a while.
    if options.model:
        named_config(options.model)
    record, state = folder.load() or (None, None)
    if record:
        settled = all_settings(record.header.config, record.recipe)
        _refuse(folder, options.differences(record.options, settled))
        given = options.given() | {"changes": record.options.changes}
        options = record.options = record.options.model_copy(update=given)

    reading = Reading(options.polarity, options.window)
    dataset, validation = _open_data(data, validation or options.val)
    fingerprints = {"training": fingerprint(dataset), "validation": fingerprint(validation)}
    if record:
        changed = [kind for kind, now in fingerprints.items() if now != record.fingerprints[kind]]
        _refuse(folder, [f"other {kind} data (classes, images or boxes)" for kind in changed])
    validation = validation and validation.spread(options.validation_frames)
    if reading != Reading():
        dataset, validation = dataset.read_as(reading), validation and validation.read_as(reading)
    scored = _checked(validation, dataset) if validation else None

    if record:
        model = build_model(record.header.config, len(record.header.classes))
        plan = Plan(model, record.header, record.recipe, set(), record.pretrained_backbone)
    else:
        plan = make_plan(dataset, options.model, options.changes, options.init, options.seed)
        record = Record(
            options=options.model_copy(update={"model": plan.header.preset}),
            fingerprints=fingerprints,
            header=plan.header,
            recipe=plan.recipe,
            pretrained_backbone=plan.pretrained_backbone,
        )
    return Run(record, plan, state, dataset, scored, folder, team)


def _open_data(data: Data, validation: Data | None) -> tuple[Dataset, Dataset | None]:
    if isinstance(data, Dataset):
        if isinstance(validation, Dataset | None):
            return data, validation
        return data, open_dataset(validation)
    if isinstance(validation, Dataset):
        return open_dataset(data, "train"), validation
    return open_training(data, validation)


def _checked(validation: Dataset, dataset: Dataset) -> Reader:
    check_classes(dataset.classes, validation)
    reader = Reader(validation)
    for index in range(len(validation.frames)):
        reader(index)
    if not any(len(frame.objects) for frame in validation.frames):
        log.warning(f"The validation frames of {validation.name} have no objects to score.")
    return reader


def _refuse(folder: RunFolder, differences: list[str]) -> None:
    if differences:
        raise InputError(
            f"{folder.path} was started with {'; '.join(differences)}; "
            "resume it as it was, or choose another folder."
        )
