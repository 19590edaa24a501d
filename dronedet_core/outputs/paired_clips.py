"""One annotated MP4 for each of two models, with the same frames at the same times."""

from collections.abc import Generator, MutableMapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from dronedet_core.analysis.comparison import Comparison, Contender, Run, Side, Subject
from dronedet_core.analysis.footage import Footage
from dronedet_core.analysis.matching import RULE_NAMES, Rule
from dronedet_core.data.reading import AS_IS, Reading
from dronedet_core.data.video_writer import AppendFrame, video_writer
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import Detections
from dronedet_core.inference.source_frames import DRAWN
from dronedet_core.plots.bar import captioned
from dronedet_core.plots.lens import Colours, Lens
from dronedet_core.plots.marks import IGNORED
from dronedet_core.plots.overlay import draw_boxes
from dronedet_core.plots.side_by_side import side_marks

LONGEST_SIDE = 1920  # a browser plays two of these at once


@dataclass(frozen=True)
class Rendition:
    """All that decides what the clips show."""

    contenders: tuple[Contender, ...]
    thresholds: tuple[float, ...]
    rule: Rule = "centre"
    colours: Colours = "grey"
    reading: Reading = AS_IS


@dataclass(eq=False)
class PairedClips:
    footage: Footage
    rendition: Rendition
    folder: Path
    written: list[int] = field(default_factory=list)  # positions in the footage
    done: int = 0  # frames, with those that could not be read

    @property
    def paths(self) -> list[Path]:
        return [self.folder / f"{letter}.mp4" for letter in "AB"]

    @property
    def times(self) -> np.ndarray:
        """When each written frame shows."""
        return self.footage.times[self.written] - self.footage.times[self.written[0]]

    def write(self, known: Sequence[MutableMapping[int, Detections]]) -> Generator[int]:
        """Yield the number of frames done. Closing it early leaves playable clips of those.

        A model runs only on frames whose index its side's `known` lacks, and adds them to it.
        """
        footage, rendition = self.footage, self.rendition
        appends: list[AppendFrame] = []
        excuses = any(len(frame.crowds) or len(frame.ignored) for frame in footage.frames)
        with ExitStack() as stack, suppress(GeneratorExit):
            for position, index in enumerate(footage.indices):
                subject = Subject(footage.dataset, index, rendition.reading)
                if _is_readable(subject):
                    comparison = self._compare(subject, known)
                    appends = appends or [
                        stack.enter_context(video_writer(path, footage.rate, DRAWN, "superfast"))
                        for path in self.paths
                    ]
                    self.written.append(position)
                    time = float(footage.times[position] - footage.times[self.written[0]])
                    for append, side in zip(appends, comparison.sides, strict=True):
                        append(np.asarray(self._draw(comparison, side, position, excuses)), time)
                self.done = position + 1
                yield self.done
            if not self.written:
                raise InputError(f"No frame of {footage.name} can be read.")

    def _compare(
        self, subject: Subject, known: Sequence[MutableMapping[int, Detections]]
    ) -> Comparison:
        rendition = self.rendition
        for contender, found in zip(rendition.contenders, known, strict=True):
            if subject.index not in found:
                found[subject.index] = contender.detect(subject)
        runs = (Run(found[subject.index]) for found in known)
        sides = map(Side, "AB", rendition.contenders, rendition.thresholds, runs)
        return Comparison(subject, tuple(sides), rendition.rule)

    def _draw(
        self, comparison: Comparison, side: Side, position: int, excuses: bool
    ) -> Image.Image:
        subject, marked = comparison.subject, side_marks(comparison, side)
        tally = f"{len(side.found)} detected"
        if subject.labelled:
            tally = ", ".join(f"{len(boxes)} {mark.name}" for mark, boxes in marked.items())
            tally += f" by {RULE_NAMES[comparison.rule]}"
            if excuses:  # so that the legend holds still
                marked.setdefault(IGNORED, np.empty((0, 4)))
        lens = Lens(self.rendition.colours, longest_side=LONGEST_SIDE)
        picture = draw_boxes(subject.pixels, marked, side.title, subject.dataset.simulated, lens)
        return captioned(picture, f"frame {position + 1} · threshold {side.threshold:g} · {tally}")


def _is_readable(subject: Subject) -> bool:
    with suppress(InputError):
        return subject.pixels is not None
    return False
