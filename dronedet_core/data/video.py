"""Write video that browsers play."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dronedet_core.data.images import Pixels
from dronedet_core.files import replacing


@contextmanager
def video_writer(path: Path, rate: int) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that appends one frame to an H.264 MP4."""
    import av

    with replacing(path) as scratch, av.open(str(scratch), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, {"crf": "16", "preset": "veryfast"})
        stream.pix_fmt = "yuv420p"

        def append(pixels: Pixels) -> None:
            height, width, channels = pixels.shape
            even = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")  # for yuv420p
            if not stream.codec_context.is_open:
                stream.height, stream.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even.repeat(3 // channels, 2), format="rgb24")
            container.mux(stream.encode(frame))

        yield append
        container.mux(stream.encode())
