"""Decode video files: any frame exactly, upright and at its full depth."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from dronedet_core.data.image_files import (
    MOST_PIXELS,
    check_size,
    naming,
    unrecognised,
)
from dronedet_core.errors import InputError

# Playlists, concat lists and references would make FFmpeg open other files and URLs.
_SELF_CONTAINED = {
    "format_whitelist": "asf,avi,flv,h264,hevc,matroska,mov,mpeg,mpegts,mpegvideo,mxf,nut,ogg",
    "protocol_whitelist": "none",
}
_UNTIMED = ("h264", "hevc", "mpeg", "mpegvideo")  # their frames have no dependable stamps


@dataclass(frozen=True)
class Contents:
    """What a clip holds, found without decoding it."""

    times: NDArray[np.float64]  # of each frame, in seconds from the first
    cut: bool  # the file promises more than it holds
    stamps: NDArray[np.int64] | None = None  # None if frames can only be counted from the start
    keys: NDArray[np.int64] | None = None  # the frames that decoding can start from


class _Packet(NamedTuple):
    pts: int | None
    dts: int
    duration: int
    is_key: bool
    hidden: bool  # trimmed away, and kept only because others are built on it


class VideoFile:
    """One open decoder, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open()
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or 25)
        self.comment = self._container.metadata.get("comment", "")
        self._reformatter = VideoReformatter()

    def _open(self) -> None:
        with naming(self.path):
            self._file = self.path.open("rb", buffering=0)
        try:
            self._container = av.open(self._file, "r", container_options=_SELF_CONTAINED)
            self._stream = self._container.streams.video[0]
            self._codec = self._stream.codec_context
            check_size(self._codec.width, self._codec.height, self.path)
        except (av.FFmpegError, OSError, IndexError, AttributeError, InputError) as error:
            with self._file:
                self._file.seek(0)
                is_mp4 = self._file.read(8).endswith(b"ftyp")
            if isinstance(error, InputError):
                raise
            if is_mp4 and isinstance(error, av.FFmpegError):
                raise InputError(
                    f"{self.path} is cut off or damaged, and an MP4 without its index has no "
                    "readable frame; copy it from the camera again."
                ) from error
            raise unrecognised(self.path, "a video that can be read") from error
        self._codec.thread_count = 1  # a decoder's threads do not survive a fork
        self._codec.options = {"max_pixels": str(2 * MOST_PIXELS)}  # sizes may change midway
        self._frames: Iterator[tuple[int, av.VideoFrame]] | None = None
        self._last: tuple[int, av.VideoFrame] | None = None
        self._wanted = -np.inf

    def close(self) -> None:
        self._frames = None
        self._container.close()
        self._file.close()

    def size(self) -> tuple[int, int]:
        """Upright. Only a decoded frame tells its rotation, so this uses up a new decoder."""
        for frame in self._decoded():
            sideways = round(frame.rotation / 90) % 2
            return (frame.height, frame.width) if sideways else (frame.width, frame.height)
        raise InputError(f"{self.path} has no readable frame.")

    def contents(self) -> Contents:
        """Uses up a new decoder."""
        packets = [
            _Packet(p.pts, p.dts or 0, p.duration or 0, p.is_keyframe, p.is_discard)
            for p in self._packets()
        ]
        kind, tick = self._container.format.name, float(self._stream.time_base or 1 / self.rate)
        shown = [packet for packet in packets if not packet.hidden]
        stamps = np.unique([packet.pts for packet in shown if packet.pts is not None])
        key_stamps = [p.pts for p in packets if p.is_key and p.pts is not None]
        counted = kind in _UNTIMED or (kind == "avi" and self._codec.has_b_frames)
        if counted or len(stamps) < len(shown):
            with closing(VideoFile(self.path)) as again:
                times = np.arange(sum(1 for _ in again._decoded())) / self.rate
            if kind == "avi" and len(times) == len(packets):  # it may have left out frames
                times = np.array([packet.dts - packets[0].dts for packet in packets]) * tick
            return Contents(times, self._is_cut(packets, tick))
        if key_stamps and not packets[0].is_key:  # its first frames have nothing to build on
            stamps = stamps[stamps >= key_stamps[0]]
        if not len(stamps):
            raise InputError(f"{self.path} has no readable frame.")
        keys = np.unique(np.searchsorted(stamps, [stamps[0], *key_stamps]))
        return Contents((stamps - stamps[0]) * tick, self._is_cut(packets, tick), stamps, keys)

    def _is_cut(self, packets: list[_Packet], tick: float) -> bool:
        kind = self._container.format.name
        if self._damaged or not packets:
            return True
        if kind == "avi":  # its count includes the frames that it left out
            longest = np.diff([packet.dts for packet in packets]).max(initial=1)
            return bool(packets[-1].dts + longest < self._stream.frames)
        if "matroska" in kind:
            end = max((p.pts or 0) * tick + max(p.duration * tick, 1 / self.rate) for p in packets)
            return end + 0.5 / self.rate < self._declared_seconds()
        size = self.path.stat().st_size
        return any(entry.pos + entry.size > size for entry in self._stream.index_entries)

    def read(self, index: int, contents: Contents, in_order: bool = False) -> np.ndarray:
        """`in_order` never seeks, so a damaged stretch is passed once and not for each frame."""
        frame = (self._advance if in_order else self._find)(index, contents)
        if frame is None:
            raise InputError(f"Frame {index + 1} of {self.path} is damaged.")
        return np.rot90(self._values(frame), round(frame.rotation / 90))

    def _find(self, index: int, contents: Contents) -> av.VideoFrame | None:
        stamps, keys = contents.stamps, contents.keys
        at = self._last[0] if self._last else -1
        if stamps is None or keys is None:
            if at > index:
                self.close()
                self._open()
            return self._advance(index, contents)
        self._wanted = int(stamps[index])
        earlier = keys[keys <= index]
        if earlier[-1] - 1 <= at <= index and (frame := self._advance(index, contents)):
            return frame
        # Some containers seek only roughly, so the last resort is the start of the file.
        for key in earlier[:-3:-1]:
            with suppress(av.FFmpegError):
                self._container.seek(int(stamps[key]), stream=self._stream)
                self._frames = self._last = None
                if frame := self._advance(index, contents):
                    return frame
        self.close()
        self._open()
        return self._advance(index, contents)

    def _advance(self, index: int, contents: Contents) -> av.VideoFrame | None:
        if self._frames is None:
            self._frames = self._numbered(contents.stamps)
        while self._last is None or self._last[0] < index:
            if (following := next(self._frames, None)) is None:
                return None
            self._last = following
        return self._last[1] if self._last[0] == index else None

    def _numbered(self, stamps: np.ndarray | None) -> Iterator[tuple[int, av.VideoFrame]]:
        for count, frame in enumerate(self._decoded()):
            if stamps is None:
                yield count, frame
            elif frame.pts is not None and frame.pts >= stamps[0]:
                yield int(stamps.searchsorted(frame.pts)), frame

    def _decoded(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets():
            # On the way to a frame, those that no other is built on need not be decoded.
            passing = packet.pts is not None and packet.pts < self._wanted
            self._codec.skip_frame = "NONREF" if passing else "DEFAULT"
            with suppress(av.FFmpegError):
                yield from self._codec.decode(packet)
        with suppress(av.FFmpegError):
            yield from self._codec.decode(None)

    def _packets(self) -> Iterator[av.Packet]:
        self._damaged = False
        try:
            for packet in self._container.demux(self._stream):
                self._damaged |= packet.is_corrupt
                if packet.size and not packet.is_corrupt:
                    yield packet
        except (av.FFmpegError, IndexError):  # the latter, if damage looks like a new stream
            self._damaged = True

    def _declared_seconds(self) -> float:
        with suppress(KeyError, ValueError):
            hours, minutes, seconds = map(float, self._stream.metadata["DURATION"].split(":"))
            return 3600 * hours + 60 * minutes + seconds
        alone = len(self._container.streams) == 1  # sound may outlast the picture
        return (self._container.duration or 0) / av.time_base if alone else 0

    def _values(self, frame: av.VideoFrame) -> np.ndarray:
        """(H, W, 1) if the frame has no colour, else (H, W, 3)."""
        layout = frame.format
        bits = layout.components[0].bits
        grey = layout.name.startswith("gray")
        if grey or (layout.name.startswith("yuv") and layout.is_planar):
            sample = np.dtype("u1" if bits <= 8 else ">u2" if layout.is_big_endian else "<u2")
            if bits <= 16:
                luma, *chroma = (
                    np.asarray(plane).view(sample).reshape(plane.height, -1)[:, : plane.width]
                    for plane in frame.planes[:3]
                )
                middle, slack = 1 << bits - 1, 1 << bits - 7
                grey = all(middle - slack <= c.min() and c.max() <= middle + slack for c in chroma)
                if grey and bits > 8:
                    return luma.astype(np.uint16)[..., None]  # the camera's own counts
                if grey:
                    full = not chroma or frame.color_range == 2 or layout.name.startswith("yuvj")
                    return (luma.copy() if full else _FULL_RANGE.take(luma))[..., None]
        target = "grayf32le" if grey else "rgb24" if bits <= 8 else "rgb48le"
        converted = self._reformatter.reformat(frame, format=target, threads=1)
        return np.atleast_3d(converted.to_ndarray())


# Video keeps black at 16 and white at 235.
_FULL_RANGE = ((np.arange(256) - 16) * 255 / 219).round().clip(0, 255).astype(np.uint8)
