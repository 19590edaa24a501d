"""`dronedet train`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from dronedet_core.cli.options import Data, Device, Seed
from dronedet_core.errors import InputError


def train(
    data: Data,
    out: Annotated[Path, Option(help="The run's folder.")],
    model: Annotated[
        str | None,
        Option(help="A preset or PRESET:ROW. Default: that of --init, else gm-detr-nano."),
    ] = None,
    val: Annotated[str | None, Option(help="Data to score on and choose the threshold by.")] = None,
    minutes: Annotated[float | None, Option(help="Optimise for this long.")] = None,
    steps: Annotated[int | None, Option(help="Optimise for this many steps.")] = None,
    epochs: Annotated[int | None, Option(help="Optimise for this many passes.")] = None,
    seed: Seed = 0,
    init: Annotated[
        str | None, Option(help="A checkpoint, a Hugging Face RT-DETR folder, or 'imagenet'.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as decoder.layers=3 or recipe.rate=0.002."),
    ] = None,
    device: Device = None,
) -> None:
    """Train a detector, and save it with its curves."""
    from dronedet_core.data.sources import open_dataset, open_validation
    from dronedet_core.training import loop

    changes = dict(map(_parse_setting, settings or []))
    dataset = open_dataset(data, "train")
    validation = open_dataset(val) if val else open_validation(data)
    loop.train(
        dataset,
        out,
        model,
        validation=validation,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        seed=seed,
        init=init,
        changes=changes,
        device=device,
    )


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as recipe.batch_size=8, and not {text!r}.")
    try:
        return key.strip(), json.loads(value)
    except ValueError:
        return key.strip(), value.strip()
