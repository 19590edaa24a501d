"""The training loop."""

import logging
import os
import time
import zlib
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from tqdm import tqdm

from dronedet_core.data.dataset import Dataset
from dronedet_core.data.reading import Polarity, Reading, Window
from dronedet_core.errors import InputError
from dronedet_core.inference.detector import Detector
from dronedet_core.training.options import Options, located
from dronedet_core.training.run import Run
from dronedet_core.training.run_folder import RunFolder
from dronedet_core.training.starting import Data, open_run
from dronedet_core.training.stopping import ending_for, stop_requests
from dronedet_core.training.team import Team

log = logging.getLogger(__name__)

_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


def train(
    data: Data,
    out: str | os.PathLike[str],
    model: str | None = None,
    *,
    validation: Data | None = None,
    validation_frames: int | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    init: str | os.PathLike[str] | None = None,
    changes: Mapping[str, Any] | None = None,
    resume: bool = False,
    accumulate: int | None = None,
    polarity: Polarity | None = None,
    window: Window | None = None,
    device: str | None = None,
) -> Detector:
    """Train `model` on `data`, save it in the folder `out`, and return it.

    `minutes` counts optimisation only, not validation and saving. Ctrl-C saves before it stops.
    Each validation scores at most `validation_frames` (100), evenly spaced.
    With `resume`, a run in `out` goes on, and what is left as None comes from it.
    """
    opened = validation if isinstance(validation, Dataset) else None
    options = Options.of(
        model=model,
        val=None if isinstance(validation, Dataset | None) else located(validation),
        validation_frames=validation_frames,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        seed=seed,
        init=init and located(init),
        changes=to_jsonable_python(dict(changes or {})),
        accumulate=accumulate,
        polarity=polarity,
        window=Reading(window=window).window,
    )
    team, folder = Team.join(device), RunFolder(Path(out))
    with ExitStack() as held:
        with team.together():
            if team.leads:
                held.enter_context(folder.claimed(resume))
        with team.together():
            run = open_run(data, opened, options, folder, team)
        _check_agreement(run, team)
        if run.record.finished:
            if team.leads:
                log.info(f"{out} has already finished, after {run.history.steps} steps.")
            return Detector.load(out, device)
        try:
            signal = _optimise(run, team)
        except Exception:
            if team.leads:
                run.salvage()
            raise
    if team.leads:
        log.info(run.summary())
    if signal:
        raise ending_for(signal)
    return run.detector


def _optimise(run: Run, team: Team) -> int:
    """Step until the run ends, or a signal asks it to stop. Returns that signal's number, or 0."""
    history, quiet = run.history, None if team.leads else True
    with (
        stop_requests() as stop,
        closing(run.batches.starting_at(history.steps)) as batches,
        tqdm(total=1.0, initial=run.progress, bar_format=_BAR, disable=quiet, smoothing=0) as bar,
    ):
        with team.together():
            if team.leads:
                run.begin()
        while True:
            with team.together():
                if team.leads:
                    run.validate_if_due(give_up=lambda: stop.number > 0)

            # One decision for all: by the leader's clock, and on a signal to any process.
            clocks, signals = zip(*team.poll(history.seconds, stop.number), strict=True)
            history.seconds, signal = clocks[0], int(max(signals))
            run.record.finished = run.progress == 1 and not signal
            last = run.progress == 1 or signal > 0
            with team.together():
                if team.leads:
                    run.save_if_due(last)
            if last:
                return signal

            started = time.monotonic()
            with team.together():
                images, targets = next(batches)
            report = run.trainer.step(images, targets, run.progress)
            history.add(report, time.monotonic() - started, run.length)
            bar.set_postfix_str(f"step {history.steps}, loss {report['loss']:.2f}", False)
            bar.update(run.progress - bar.n)


def _check_agreement(run: Run, team: Team) -> None:
    identity = run.record.model_dump_json(include={"fingerprints", "recipe", "history", "finished"})
    if len({mark for (mark,) in team.poll(zlib.crc32(identity.encode()))}) > 1:
        raise InputError(
            f"The processes see different data or runs; all need the same, and {run.folder.path} "
            "on a shared disk to resume."
        )
    team.copy_leader(run.trainer.models().state_dict().values())  # other CPUs, other random bits
