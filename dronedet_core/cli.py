"""The `dronedet` command. Imports wait inside each command, so that help appears at once."""

import io
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm
from typer import Argument, Option

from dronedet_core.errors import InputError

log = logging.getLogger("dronedet_core")
app = typer.Typer(
    help="DETR detectors for small drones in infrared images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Data = Annotated[str, Argument(help="A COCO label file, a data set's folder, or 'sim'.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. Default: CUDA if present.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1)]


@app.command()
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


@app.command()
def predict(
    checkpoint: Annotated[str, Argument(help="A file, a run's folder or shipped weights.")],
    source: Annotated[Path, Argument(help="An image, or a folder of images.", exists=True)],
    out: Annotated[Path, Option(help="The COCO results file to write (.json).")],
    threshold: Annotated[
        float | None, Option(min=0, max=1, help="Default: 0.001, since the file is for scoring.")
    ] = None,
    device: Device = None,
) -> None:
    """Detect objects. An unreadable image is named and skipped, and makes the exit status 1."""
    from dronedet_core.inference.detector import Detector
    from dronedet_core.inference.predict_files import predict_files

    report = predict_files(Detector.load(checkpoint, device), source, out, threshold)
    log.info(
        f"Wrote {report.written_to} (images: {report.images}, detections: {report.detections})."
    )
    if report.interrupted:
        raise KeyboardInterrupt
    if report.problems:
        raise InputError(f"{len(report.problems)} of the images could not be read.")


@app.command("eval")
def evaluate(
    checkpoint: Annotated[str, Argument(help="A checkpoint, or a COCO results file (.json).")],
    data: Data,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Score a detector with pycocotools, in COCO's and GM-DETR's size bins."""
    from dronedet_core.analysis.scores import MOST_DETECTIONS, score, score_table
    from dronedet_core.data.dataset import check_classes
    from dronedet_core.data.sources import open_dataset
    from dronedet_core.inference.detections import SCORING_THRESHOLD
    from dronedet_core.inference.results import read_results

    dataset = open_dataset(data)
    if checkpoint.lower().endswith(".json"):
        detections = read_results(Path(checkpoint), dataset)
        check_classes(detections[0].classes, dataset)
    else:
        from dronedet_core.inference.detector import Detector

        detector = Detector.load(checkpoint, device)
        check_classes(detector.header.classes, dataset)
        frames = tqdm(dataset.frames, unit="image", leave=False, disable=None)
        detections = [detector.predict(frame.read(), SCORING_THRESHOLD) for frame in frames]
    scores = score(detections, dataset)
    facts = {"max_detections": MOST_DETECTIONS, "images": len(dataset.frames)}
    facts["simulated"] = dataset.simulated
    print(json.dumps(scores | facts) if as_json else score_table(scores, dataset))


@app.command()
def models(as_json: AsJson = False) -> None:
    """List the presets, their ablation rows and the shipped weights."""
    from dronedet_core.analysis.catalogue import catalogue, catalogue_table

    listing = catalogue()
    print(json.dumps(listing) if as_json else catalogue_table(listing))


@app.command()
def simulate(
    out: Annotated[Path, Option(help="A new or empty folder.")],
    frames: Annotated[int, Option(min=1)] = 50,
    clip: Annotated[bool, Option("--clip", help="One moving scene, not separate stills.")] = False,
    scene: Annotated[str | None, Option(help="Default: drawn from the seed.")] = None,
    background: Annotated[str | None, Option(help="Default: drawn from the seed.")] = None,
    drones: Annotated[int | None, Option(help="Default: 20 to 30.")] = None,
    seed: Seed = 0,
) -> None:
    """Write simulated infrared swarms, with COCO labels."""
    from dronedet_core.data.simulated import simulate_stills, write_scenes
    from dronedet_core.data.simulator import SceneSettings, simulate_clip

    settings = SceneSettings(scene=scene, background=background, drones=drones)
    scenes = (simulate_clip if clip else simulate_stills)(seed, frames, settings)
    write_scenes(tqdm(scenes, total=frames, unit="frame", leave=False, disable=None), out, clip)
    log.info(f"Wrote {frames} simulated frames and labels.json to {out}.")


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as recipe.batch_size=8, and not {text!r}.")
    try:
        return key.strip(), json.loads(value)
    except ValueError:
        return key.strip(), value.strip()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show messages on standard error, and end on an error that users can mend in one sentence."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every code page has "²"
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    try:
        with logging_redirect_tqdm([log]):
            yield
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'a file'}: {error.strerror or error}.")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):
            raise
        sys.exit("Error: out of memory; use smaller images, or --set recipe.batch_size=N to train.")


def main() -> None:
    with plain_errors():
        app()


if __name__ == "__main__":
    main()
