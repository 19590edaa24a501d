"""What each `--out` means, and whether it is safe to write there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from dronedet_core.data.images import IMAGE_SUFFIXES
from dronedet_core.data.video import VIDEO_SUFFIXES
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import SCORING_THRESHOLD
from dronedet_core.inference.results_writer import (
    csv_writer,
    is_our_csv,
    is_our_json,
    results_writer,
)
from dronedet_core.inference.source_frames import Source
from dronedet_core.outputs import annotated
from dronedet_core.outputs.annotated import Annotator, Write

_KINDS = {
    ".json": "json",
    ".csv": "csv",
    ".mp4": "video",
    ".png": "picture",
    ".jpg": "picture",
    ".jpeg": "picture",
}


@dataclass(frozen=True)
class Destination:
    path: Path
    kind: str  # one of _KINDS' values, or "folder"
    source: Source
    annotator: Annotator  # its threshold holds for tables too

    @classmethod
    def of(cls, path: Path, source: Source, annotator: Annotator, threshold: float | None) -> Self:
        """Refuses, before any work, whatever would cost the user a file."""
        suffix = path.suffix.lower()
        # "run-0.5" names a folder, and "found.txt" a kind of file that is not written.
        names_file = suffix[1:].isalpha() or suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES
        kind = _KINDS.get(suffix, None if names_file and not path.is_dir() else "folder")
        if kind is None:
            raise InputError(f"{path} must end in .json, .csv, .mp4, .png or .jpg, or be a folder.")
        if kind == "picture" and not source.is_one_image:
            raise InputError(
                f"{path} can hold one picture, and {source.path} is not one image; "
                "write to a folder or an .mp4."
            )
        if threshold is None:
            threshold = SCORING_THRESHOLD if kind == "json" else annotator.threshold
        destination = cls(path, kind, source, replace(annotator, threshold=threshold))
        destination._check()
        return destination

    @property
    def partial(self) -> Path:
        """Where results stay until they are whole, so that they are never taken for whole ones."""
        if self.kind in ("folder", "picture"):
            return self.path
        return self.path.with_suffix(f".partial{self.path.suffix}")

    @contextmanager
    def writer(self, unfinished: Callable[[], bool]) -> Iterator[Write]:
        path, annotator = self.partial, self.annotator
        if self.kind in ("json", "csv"):
            with (results_writer if self.kind == "json" else csv_writer)(path) as append:
                yield lambda frame, found: append(frame.origin, found.above(annotator.threshold))
        elif self.kind == "folder":
            split_video = not self.source.is_folder
            with annotated.folder_writer(path, annotator, split_video, unfinished) as write:
                yield write
        else:
            opened = annotated.annotated_video if self.kind == "video" else annotated.picture_writer
            with opened(path, annotator) as write:
                yield write
        if path != self.path and not unfinished():
            path.replace(self.path)

    def _check(self) -> None:
        if self.kind == "folder":
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"{self.path} is a file, so no pictures can go in it.")
            return
        is_ours = {"json": is_our_json, "csv": is_our_csv}.get(self.kind, annotated.is_our_picture)
        for path in (self.path, self.partial):
            if path.exists() and path.samefile(self.source.path):
                raise InputError(f"{path} is the source; choose another name.")
            annotated.check_replaceable(path, is_ours)
