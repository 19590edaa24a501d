"""Small videos and deep frames that tests write for themselves."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image


def numbered(count, width=64, height=48):
    """Grey frames, each of which shows its own number: see `number_of`."""
    frames = np.full((count, height, width), 40, np.uint8)
    for index, frame in enumerate(frames):
        for bit in range(8):
            frame[:16, 8 * bit : 8 * bit + 8] = 220 if index >> bit & 1 else 40
    return frames


def number_of(pixels):
    return sum(int(pixels[8, 8 * bit + 4, 0] > 128) << bit for bit in range(8))


def warming(count=8, width=96, height=64):
    """16-bit frames of one still scene. A hot 3×3 object enters halfway."""
    random = np.random.default_rng(0)
    frames = np.linspace(7000, 7200, width) + random.normal(0, 2, (count, height, width))
    frames[:, 40:48, 40:48] = 7100  # a patch with no noise, in which to look for flicker
    frames[count // 2 :, 20:23, 30:33] = 7900
    return frames.astype(np.uint16)


def write_video(path, frames, codec="libx264", layout="yuv420p", *, times=None, turn=0, **options):
    """`times` are in milliseconds, and `turn` is in degrees anticlockwise."""
    flags = {"movflags": "+faststart"} if options.pop("faststart", False) else {}
    with av.open(str(path), "w", options=flags) as container:
        stream = container.add_stream(codec, 25, {k: str(v) for k, v in options.items()})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = layout
        if turn:
            stream.set_display_rotation(turn)
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, values in enumerate(frames):
            deep = values.dtype == np.uint16
            kind = ("gray", "rgb24", "gray16le", "rgb48le")[2 * deep + (values.ndim == 3)]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), format=kind)
            if not deep:
                frame = frame.reformat(format="rgb24").reformat(
                    format=layout, dst_color_range="MPEG"
                )
            if times is not None:
                frame.pts, frame.time_base = times[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_pages(path, frames, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def write_frames(folder, frames, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name.format(number) for number in range(1, len(frames) + 1)]
    for path, frame in zip(paths, frames, strict=True):
        Image.fromarray(frame).save(path)
    return paths


def cut(path, share=0.7):
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * share)])
    return path
