"""Arguments that several commands share."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from dronedet_core.data.reading import Polarity
from dronedet_core.errors import InputError

Data = Annotated[str, Argument(help="A label file, a data set's folder, or 'sim'.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. Default: CUDA if present.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1)]
FirstClass = Annotated[
    int | None, Option(min=0, max=1, help="Whether saved results count classes from 0 or from 1.")
]
CheckpointPolarity = Annotated[
    Polarity | None, Option(help="How the images show heat. Default: as the training data did.")
]
Tile = Annotated[
    bool | None, Option("--tile/--no-tile", help="Read images in tiles. Default: if large.")
]
WindowOption = Annotated[
    tuple[float, float] | None,
    Option(metavar="LOW HIGH", help="The raw values to show as black and white. Default: fitted."),
]


def parse_settings(texts: list[str] | None) -> dict[str, Any]:
    return dict(map(_parse_setting, texts or []))


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"A setting is KEY=VALUE, such as recipe.batch_size=8, and not {text!r}.")
    try:
        return key.strip(), json.loads(value)
    except ValueError:
        return key.strip(), value.strip()
