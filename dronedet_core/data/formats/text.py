"""Rows of text, and the files that name a set's classes."""

import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

from dronedet_core.data.dataset import Category
from dronedet_core.data.tree import Tree
from dronedet_core.errors import InputError

T = TypeVar("T")

_COMMENT = re.compile(r"#(?![A-Z/0!?]+[,;\t])")  # but not a spreadsheet's #DIV/0!
_NUMBER_FIRST = re.compile(r'\s*"?-?[\d.]+([eE][-+]?\d+)?"?[\s,;]')
_NAME_FILES = ("classes.txt", "_classes.txt", "labels.txt", "classes.names", "_darknet.labels")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor comments, with their numbers."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if (line := line.strip()) and not _COMMENT.match(line):
            yield number, line


def fields(line: str) -> list[str]:
    """A row's values. Where something else separates them, a comma is a decimal mark."""
    if "," not in line and ";" not in line:
        return line.split()
    line = re.sub(r'"([^",;]*)"', r"\1", line)
    if ";" in line:
        line = line.replace(",", ".").replace(";", ",")
    elif len(line.split()) > 4 and not re.search(r",\s", line):
        return line.replace(",", ".").split()
    return [value.strip() for value in line.rstrip(", \t").split(",")] if line.strip(", ") else []


def read_rows(path: Path, parse: Callable[[list[str]], T], shape: str) -> list[T]:
    """Each row, parsed. A ValueError becomes a sentence that says what a row should be."""
    rows = []
    for number, line in lines(path):
        try:
            if values := fields(line):
                rows.append(parse(values))
        except (ValueError, IndexError) as error:
            cause = error if isinstance(error, InputError) else f"is not {shape}"
            raise InputError(f"{path}, line {number}: {line[:60]!r} {cause}.") from error
    return rows


def whole(value: str) -> int:
    """An integer, also as NumPy writes one: "1.000e+00"."""
    if not (number := float(value)).is_integer():
        raise ValueError(value)
    return int(number)


def first_row(path: Path) -> list[str]:
    """The first row that starts with a number, by which a format is recognised."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(4096).splitlines()
    return next((fields(line) for line in start if _NUMBER_FIRST.match(line)), [])


def is_name_file(name: str) -> bool:
    return name.lower() in _NAME_FILES or name.lower().endswith(".names")


def listed_names(tree: Tree) -> list[str]:
    """The classes in the set's classes.txt or the like, one a line."""
    files = [path for path in tree.notices(".txt", ".names", ".labels") if is_name_file(path.name)]
    files = [path for path in files if len(first_row(path)) < 5]  # a labels.txt may hold boxes
    lists = [[line.strip() for line in read_text(path).strip().split("\n")] for path in files]
    longest = max(lists, key=len, default=[])
    for path, names in zip(files, lists, strict=True):
        if "" in names[1:]:
            raise InputError(f"{path} has a blank line among its classes, whose place is their id.")
        if any(names) and names != longest[: len(names)]:
            other = files[lists.index(longest)]
            raise InputError(f"{path} and {other} list different classes; name one set's folder.")
    return list(filter(None, longest))


def unnamed(ids: Collection[int], hint: str) -> list[Category]:
    """Classes that no file names. The Anti-UAV challenge's sets have one, and it is known."""
    if len(ids) == 1 and re.search(r"(multi|anti)\W?uav", hint, re.IGNORECASE):
        return [Category(id=min(ids), name="drone")]
    return [Category(id=id, name=f"class {id}") for id in sorted(ids)]
