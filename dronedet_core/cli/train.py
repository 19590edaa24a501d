"""`dronedet train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dronedet_core.cli.options import Data, Device, WindowOption, parse_settings
from dronedet_core.data.reading import Polarity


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
    seed: Annotated[int | None, Option(min=0, max=2**32 - 1, help="Default: 0.")] = None,
    init: Annotated[
        str | None, Option(help="A checkpoint, a Hugging Face RT-DETR folder, or 'imagenet'.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as decoder.layers=3 or recipe.rate=0.002."),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in --out, or start it if there is none.")
    ] = False,
    accumulate: Annotated[
        int | None,
        Option(min=1, help="Work through each batch in this many parts, to save memory."),
    ] = None,
    polarity: Annotated[
        Polarity | None, Option(help="How the images show heat. Default: white-hot.")
    ] = None,
    window: WindowOption = None,
    device: Device = None,
) -> None:
    """Train a detector, and save it with its curves."""
    from dronedet_core.training import loop

    loop.train(
        data,
        out,
        model,
        validation=val,
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        seed=seed,
        init=init,
        changes=parse_settings(settings),
        resume=resume,
        accumulate=accumulate,
        polarity=polarity,
        window=window,
        device=device,
    )
