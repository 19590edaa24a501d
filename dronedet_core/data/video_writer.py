"""Write video that browsers play."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import numpy as np

from dronedet_core.data.images import Pixels
from dronedet_core.errors import InputError
from dronedet_core.files import replacing

_TICK = Fraction(1, 90_000)
_BT709 = 1  # FFmpeg's number for it, as a matrix, as primaries and as a transfer curve


class AppendFrame(Protocol):
    def __call__(self, pixels: Pixels, time: float | None = None) -> None: ...


@contextmanager
def video_writer(
    path: Path, rate: float, comment: str = "", preset: str = "veryfast"
) -> Iterator[AppendFrame]:
    """Yield a function that appends a frame to an H.264 MP4, at `time` seconds or else at `rate`.

    Every frame is scaled to the size of the first.
    """
    import av
    from av.video.reformatter import ColorRange, VideoReformatter

    with (
        replacing(path) as scratch,
        av.open(str(scratch.absolute()), "w", "mp4", {"movflags": "+faststart"}) as container,
    ):
        container.metadata["comment"] = comment
        # Without B-frames, stamps are in order and the file's duration is exact at any timing.
        options = {"crf": "18", "preset": preset, "bf": "0"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        codec, reformatter = stream.codec_context, VideoReformatter()
        codec.pix_fmt, codec.time_base = "yuv420p", _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        step = max(1, round(1 / rate / _TICK))
        last = -step

        def mux(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = step
                container.mux(packet)

        def append(pixels: Pixels, time: float | None = None) -> None:
            nonlocal last
            height, width, channels = pixels.shape
            if height % 2 or width % 2:  # yuv420p needs even sizes
                pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            if not codec.is_open:
                codec.height, codec.width = pixels.shape[:2]
            rgb = np.ascontiguousarray(pixels) if channels == 3 else pixels.repeat(3, 2)
            frame = reformatter.reformat(
                av.VideoFrame.from_numpy_buffer(rgb, format="rgb24"),
                codec.width,
                codec.height,
                "yuv420p",
                dst_colorspace=_BT709,
                dst_color_range=ColorRange.MPEG,
            )
            last = last + step if time is None else max(last + 1, round(time / _TICK))
            frame.pts, frame.time_base = last, _TICK
            mux(frame)

        yield append
        if not codec.is_open:
            raise InputError(f"There is no frame to write to {path}.")
        mux(None)
