"""Give names to the class numbers of saved results."""

from collections.abc import Collection
from pathlib import Path

from dronedet_core.data.dataset import Dataset
from dronedet_core.errors import InputError

_OWN_IDS = "as the data's category ids"


def name_classes(
    numbers: Collection[str], dataset: Dataset, path: Path, first: int | None, own_ids: bool
) -> tuple[dict[str, str], list[str]]:
    """The name of each number that the data has a class for, and notes that show the mapping.

    Numbers count the data's classes from `first`. Without that, they are the data's own ids in a
    file that follows COCO (`own_ids`), and otherwise follow the one numbering that fits them.
    """
    whole = all(isinstance(category.id, int) for category in dataset.classes)
    ordered = sorted(dataset.classes, key=lambda category: category.id if whole else 0)
    numberings = {_OWN_IDS: {str(category.id): category.name for category in dataset.classes}}
    for base in (0, 1):
        numberings[f"from {base}"] = {str(n): c.name for n, c in enumerate(ordered, base)}
    used = sorted(numbers, key=lambda number: (len(number), number))
    mappings = {
        how: {number: names[number] for number in used if number in names}
        for how, names in numberings.items()
    }
    fitting = [how for how, mapping in mappings.items() if len(mapping) == len(used)]

    if first is not None:
        options = [f"from {first}"]
    elif own_ids and (_OWN_IDS in fitting or not fitting):
        options = [_OWN_IDS]
    else:
        options = fitting or (["from 0"] if "0" in used else list(mappings))
    how = options[0]
    mapping = mappings[how]
    if rival := next((other for other in options if mappings[other] != mapping), None):
        raise InputError(
            f"{path} could number its classes {how} ({_shown(mapping)}) or {rival} "
            f"({_shown(mappings[rival])}); say which with --first-class 0 or --first-class 1."
        )
    notes = [f"The results' classes are numbered {how}: {_shown(mapping)}."]
    if first is None and (others := [other for other in fitting if mappings[other] != mapping]):
        notes.append(f"If they count {others[0]} instead, add --first-class {others[0][-1]}.")
    return mapping, notes


def _shown(mapping: dict[str, str]) -> str:
    pairs = [f"{number} = {name}" for number, name in mapping.items()]
    return (", ".join(pairs[:12]) or "none is the data's") + (" and so on" if pairs[12:] else "")
