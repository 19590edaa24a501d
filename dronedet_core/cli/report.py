"""`dronedet report`."""

from pathlib import Path
from typing import Annotated, Literal

from tqdm import tqdm
from typer import Argument, Option

from dronedet_core.cli.console import log
from dronedet_core.cli.options import CheckpointPolarity, Device, FirstClass, WindowOption
from dronedet_core.errors import InputError

_Side = Annotated[str, Argument(help="A checkpoint, or saved results.")]
_Threshold = Annotated[
    float | None, Option(min=0, max=1, help="Default: the checkpoint's own, or 0.25 for results.")
]


def report(
    a: _Side,
    b: _Side,
    data: Annotated[str, Argument(help="A data set, 'sim', or images or a video with no labels.")],
    out: Annotated[Path, Option(help="Only an earlier report is replaced.")] = Path("report.html"),
    threshold_a: _Threshold = None,
    threshold_b: _Threshold = None,
    rule: Annotated[
        Literal["centre", "iou"], Option(help="Match by centre in box, or by IoU of 0.5.")
    ] = "centre",
    cures: Annotated[
        bool, Option("--cures", help="Also try the cures: six more passes an image with a miss.")
    ] = False,
    first_class: FirstClass = None,
    polarity: CheckpointPolarity = None,
    window: WindowOption = None,
    device: Device = None,
) -> None:
    """Compare two detectors in one HTML file that opens offline."""
    from dronedet_core.analysis.comparison import SavedResults, open_contender, shared_reading
    from dronedet_core.analysis.survey import Survey
    from dronedet_core.data.unlabelled import open_labelled_or_not
    from dronedet_core.files import replacing
    from dronedet_core.outputs.report import Report, check_destination
    from dronedet_core.outputs.set_detections import cover

    check_destination(out)
    contenders = [open_contender(each, None, device, first_class) for each in (a, b)]
    reading = shared_reading(contenders, polarity, window)
    dataset = open_labelled_or_not(data)
    for contender in contenders:
        if isinstance(contender, SavedResults):
            for note in contender.read_for(dataset).notes:
                log.warning(f"{contender.name}: {note}")
    thresholds = [
        each.threshold if given is None else given
        for each, given in zip(contenders, (threshold_a, threshold_b), strict=True)
    ]
    surveys = [Survey(dataset, reading) for _ in contenders]
    with replacing(out) as scratch, tqdm(unit="image", leave=False, disable=None) as bar:
        bar.reset(len(dataset.frames))
        for done in cover(contenders, surveys):
            bar.update(done - bar.n)
        made = Report(contenders, surveys, thresholds, rule)
        if cures and made.findings:
            bar.reset()
            for _, bar.total in made.findings.try_cures(thresholds):
                bar.update()
        made.write(scratch)
    log.info(f"Wrote {out}.")
    for problem in made.left_out.values():
        log.warning(f"Skipped: {problem}")
    if made.left_out:
        raise InputError(f"{len(made.left_out)} of the images could not be read, and are left out.")
