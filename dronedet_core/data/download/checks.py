"""Tell a whole file from a cut one, an error page or a Git LFS pointer."""

import io
from pathlib import PurePosixPath

from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from dronedet_core.errors import first_problem


class _ListedImage(BaseModel):
    id: int
    filename: str = Field(pattern=r"^[0-9A-Za-z_-]{1,100}\.jpg$")  # it becomes part of a path


class _ListedBox(BaseModel):
    image_id: int


class _Labels(BaseModel):
    images: list[_ListedImage] = Field(min_length=1)
    annotation: list[_ListedBox]


def flaw(path: str, content: bytes) -> str | None:
    """What the server sent in place of the file `path`, or None if `content` is that file."""
    if content.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    if content.lstrip().startswith(b"<"):
        return "a web page"
    suffix = PurePosixPath(path).suffix
    if suffix == ".json":
        try:
            _Labels.model_validate_json(content)
        except ValidationError as error:
            return f"unusable labels ({first_problem(error)})"
        return None
    is_whole = {".mp4": _whole_mp4, ".mat": _whole_mat, ".jpg": _whole_jpeg, "": _is_licence}
    return None if is_whole[suffix](content) else "a cut or damaged file"


def _whole_mp4(content: bytes) -> bool:
    """An MP4 is a chain of boxes, each of which starts with its length and kind."""
    end, kinds = 0, set()
    while end + 8 <= len(content):
        kinds.add(content[end + 4 : end + 8])
        length = int.from_bytes(content[end : end + 4])
        if length == 1:  # a 64-bit length follows
            length = int.from_bytes(content[end + 8 : end + 16])
        end += max(8, length or len(content) - end)
    return end == len(content) and kinds >= {b"ftyp", b"moov", b"mdat"}


def _whole_mat(content: bytes) -> bool:
    """A MAT file is a 128-byte header and a chain of elements: kind, length, data."""
    end = 128
    while end + 8 <= len(content):
        end += 8 + int.from_bytes(content[end + 4 : end + 8], "little")
    return content.startswith(b"MATLAB") and end == len(content) > 128


def _whole_jpeg(content: bytes) -> bool:
    try:
        with Image.open(io.BytesIO(content)) as image:
            image.draft("L", (1, 1))  # reads every block, at an eighth of the size
            image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
    return True


def _is_licence(content: bytes) -> bool:
    return b"Creative Commons" in content
