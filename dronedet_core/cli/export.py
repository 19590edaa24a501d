"""`dronedet export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dronedet_core.cli.console import log
from dronedet_core.cli.options import CheckpointPolarity


def export(
    checkpoint: Annotated[
        str,
        Argument(help="A file, a run's folder, shipped weights, or a preset to time untrained."),
    ],
    out: Annotated[Path, Option(help="A .onnx file. Only an earlier export is replaced.")],
    size: Annotated[
        tuple[int, int] | None,
        Option(
            metavar="WIDTH HEIGHT", help="Of your frames. Default: that of the training frames."
        ),
    ] = None,
    polarity: CheckpointPolarity = None,
) -> None:
    """Write one ONNX file that turns a frame's pixels into boxes."""
    from dronedet_core.inference.detector import Detector
    from dronedet_core.inference.export import export_onnx
    from dronedet_core.models.presets import PRESETS

    untrained = checkpoint.partition(":")[0] in PRESETS and not Path(checkpoint).exists()
    if untrained:
        detector = Detector.create(checkpoint, ["untrained"], "cpu")
        log.warning(f"{checkpoint} is a preset, so its weights are untrained: for timing only.")
    else:
        detector = Detector.load(checkpoint, "cpu")
    width, height = export_onnx(detector, out, size, untrained, polarity)
    log.info(f"Wrote {out}, for frames of {width}×{height}.")
