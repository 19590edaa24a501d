"""What the names of a data set's folders say: their split, their role, and what is their own."""

import re
from collections.abc import Sequence
from functools import lru_cache

SPLITS = ("train", "val", "test")
UNSPLIT = "all"

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_ROLE = (
    "(?:(?:jpeg|png)?image|img|frame|photo|picture|video|sequence|label|annotation|ann|anno|bbox"
    "|bboxe|boxe|gt|txt|xml|json|coco|voc|yolo|data|set|split|main|obj|dev|challenge)s?|imgr|labelr"
)
_JOINED = re.compile(f"({'|'.join(_SPLIT_WORDS)}|label)({_ROLE})")  # "trainimgr", "labeltxt"


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """The words and numbers of a name, in lower case: "TrainLabels_2" has three."""
    found: list[str] = []
    for word in re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()):
        found += joined.groups() if (joined := _JOINED.fullmatch(word)) else [word]
    return tuple(found)


def own_words(parts: Sequence[str]) -> tuple[str, ...]:
    """What tells a folder from others of its kind: "clip" and "7" in labels/train/clip7."""
    every = (word for part in parts for word in words(re.sub(r"-v\d\.\d", "", part)))  # a version
    return tuple(w for w in every if w not in _SPLIT_WORDS and not re.fullmatch(_ROLE, w))


def is_standard(name: str) -> bool:
    """Whether any data set might have a folder of this name, such as "JPEGImages" or "val2017"."""
    own = own_words([name])
    return len(own) < len(words(name)) and all(map(str.isdigit, own))


def is_for_labels(name: str) -> bool:
    """Whether it is a standard name for a folder of labels, such as "TrainLabels"."""
    return is_standard(name) and bool(re.search("label|ann|box|gt|xml|txt|json", name.lower()))


def is_for_images(name: str) -> bool:
    return is_standard(name) and bool(re.search("image|img", name.lower()))


def split_in(name: str) -> str | None:
    """The split that any word of a file's name stands for; the last, as in "train_val"."""
    return next((_SPLIT_WORDS[word] for word in words(name)[::-1] if word in _SPLIT_WORDS), None)


def split_of(folders: Sequence[str]) -> str | None:
    """The split that a path's folders name: "valid" or "VisDrone-test-dev", not "test_flight"."""
    plain = [name for name in folders if is_standard(name)]
    endings = [re.sub(r"(\W|_|\d{4}|dev|challenge)+$", "", name) for name in folders]
    last_words = [word for name in endings for word in words(name)[-1:]]
    # Only "val" is sure as a first word: "train_station" and "test_flight" are places and events.
    first_words = [word for name in folders for word in words(name)[:1] if split_in(word) == "val"]
    return next(filter(None, map(split_in, plain + last_words + first_words)), None)


def natural(name: str) -> list[str]:
    """A sort key that puts frame 9 before frame 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
