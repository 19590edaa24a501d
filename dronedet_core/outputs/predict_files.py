"""Run a detector over an image, a folder or a video, and write what it finds as it goes."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from dronedet_core.data.reading import AS_IS, Reading
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.source_frames import Source
from dronedet_core.outputs.annotated import Annotator, Write
from dronedet_core.outputs.destinations import Destination


@dataclass
class PredictionReport:
    frames: int = 0
    written: dict[Path, int] = field(default_factory=dict)  # the detections in each output
    problems: list[str] = field(default_factory=list)
    stopped_by: BaseException | None = None  # Ctrl-C or a failure, for the caller to raise


def predict_files(
    detector: Detector,
    source: Path,
    outs: Sequence[Path],
    threshold: float | None = None,
    reading: Reading = AS_IS,
    tile: bool | None = None,
) -> PredictionReport:
    """One pass fills every output. If it stops early, each is closed well, as NAME.partial.EXT."""
    frames = Source(source, reading)
    annotator = Annotator(detector.name, detector.threshold, reading.polarity)
    distinct = {out.resolve(): out for out in outs}.values()
    destinations = [Destination.of(out, frames, annotator, threshold) for out in distinct]
    lowest = min(destination.annotator.threshold for destination in destinations)
    report, counts = PredictionReport(problems=frames.problems), [0] * len(destinations)

    def unfinished() -> bool:
        return report.stopped_by is not None

    with _deferred_ctrl_c() as pressed, ExitStack() as stack:
        bar = stack.enter_context(tqdm(unit="frame", leave=False, disable=None))
        writers: list[Write] = []
        try:
            for frame in frames:
                if pressed.is_set():
                    raise KeyboardInterrupt
                writers = writers or [
                    stack.enter_context(d.writer(unfinished)) for d in destinations
                ]
                pixels, border = frame.inside_border()
                found = detector.predict(pixels, lowest, tile=tile)
                found = replace(found, boxes=found.boxes + border)
                for number, write in enumerate(writers):
                    write(frame, found)
                    counts[number] += len(found.above(destinations[number].annotator.threshold))
                report.frames += 1
                bar.total = frames.expected
                bar.update()
        except BaseException as error:
            if not report.frames:
                raise  # with nothing to write, earlier results stay
            report.stopped_by = error
    paths = (d.partial if unfinished() else d.path for d in destinations)
    report.written = dict(zip(paths, counts, strict=True))
    return report


@contextmanager
def _deferred_ctrl_c() -> Iterator[threading.Event]:
    """The first Ctrl-C waits for the frame's end, so that outputs agree. A second does not wait."""
    pressed = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield pressed
        return

    def press(*_: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    before = signal.signal(signal.SIGINT, press)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, before)
