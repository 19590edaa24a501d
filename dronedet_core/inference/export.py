"""Write a detector as one ONNX file, which runs without dronedet or PyTorch."""

import json
import logging
import os
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from dronedet_core.data.reading import Polarity
from dronedet_core.errors import InputError
from dronedet_core.files import replacing
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.preprocessing import Preprocessing
from dronedet_core.inference.tiling import Size, plan_tiles

log = logging.getLogger(__name__)

USUAL_FRAME = (640, 512)  # for a model that does not record the size of its training frames
LONGEST_SIDE, MOST_INPUT_PIXELS = 8192, 4096 * 2160
_PRODUCER = "dronedet"
_SIGNATURE = b"\x12\x08" + _PRODUCER.encode()  # an ONNX file's second field, in protobuf


def export_onnx(
    detector: Detector,
    path: str | os.PathLike[str],
    size: Size | None = None,
    untrained: bool = False,
    polarity: Polarity | None = None,
) -> Size:
    """For frames of `size` (width, height) and `polarity`, by default as in training.

    Returns that size.
    """
    path, preprocessing = Path(path), detector.header.preprocessing
    size = size or preprocessing.frame_size or USUAL_FRAME
    _check_destination(path)
    _check_size(size, preprocessing)
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError('Export needs ONNX: in dronedet\'s folder, run pip install -e ".[onnx]".')
    if len(plan_tiles(size, preprocessing).tiles) > 1:
        log.warning(
            f"predict reads a frame of {size[0]}×{size[1]} in tiles; "
            "the ONNX file reads it whole, as predict --no-tile does."
        )

    from dronedet_core.inference.onnx_graph import trace_graph

    polarity = detector.choose_reading(polarity, None).polarity
    metadata = {
        "preset": detector.header.preset,
        "untrained": untrained,
        "size": size,
        "polarity": polarity,
        "classes": [category.model_dump() for category in detector.header.classes],
        "threshold": detector.threshold,
        "preprocessing": preprocessing.model_dump(),
    }
    with replacing(path) as scratch:
        model = trace_graph(detector, size, polarity == "black-hot")
        model.producer_name, model.producer_version = _PRODUCER, version("dronedet")
        model.doc_string = (
            f"{'UNTRAINED, for timing only. ' * untrained}From RGB bytes (height, width, 3) to "
            "xyxy boxes in their pixels, best first. Preprocessing is part of the graph."
        )
        for key, value in metadata.items():
            model.metadata_props.add(key=key, value=json.dumps(value))
        scratch.write_bytes(model.SerializeToString())
    return size


def _check_size(size: Size, preprocessing: Preprocessing) -> None:
    if not all(1 <= side <= LONGEST_SIDE for side in size):
        raise InputError(f"A frame's sides are 1 to {LONGEST_SIDE}, not {size[0]}×{size[1]}.")
    width, height = preprocessing.resized(*size)
    if width * height > MOST_INPUT_PIXELS:
        raise InputError(
            f"This model would read {width}×{height} pixels at once, and the limit is those of "
            "4096×2160; choose a smaller size."
        )


def _check_destination(path: Path) -> None:
    """Only an earlier export is ever replaced."""
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path} must end in .onnx.")
    if path.exists() and not (path.is_file() and _is_ours_or_empty(path)):
        raise InputError(f"{path} exists and is not an export of dronedet; choose another name.")


def _is_ours_or_empty(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2 + len(_SIGNATURE))
    return not start or start.endswith(_SIGNATURE)
