"""A data set on its way to a model: a stand-in for the reader's, its crops, and a run's scores."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from dronedet_core.analysis.scores import evaluate
from dronedet_core.analysis.study_results import markdown
from dronedet_core.boxes import to_xyxy
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.simulated import simulate_stills, write_scenes
from dronedet_core.data.simulator import SceneSettings
from dronedet_core.data.sources import Data, open_training
from dronedet_core.data.splits import hold_out
from dronedet_core.errors import InputError
from dronedet_core.inference.detections import SCORING_THRESHOLD
from dronedet_core.inference.detector import Detector
from dronedet_core.inference.preprocessing import Preprocessing
from dronedet_core.plots.bar import PAPER, title_bar, under
from dronedet_core.plots.charts import Chart
from dronedet_core.plots.lens import coloured
from dronedet_core.plots.marks import FOUND
from dronedet_core.plots.overlay import draw_marks
from dronedet_core.training.batches import Batches
from dronedet_core.training.recipes import Recipe

LOOSER = 2  # pixels on each side, so that the shipped weights have something to learn
_SEED_AND_FRAMES = {"train": (21, 48), "val": (22, 12)}
_SCENES = SceneSettings(drones=10, width=320, height=256, drone_size=(4, 20))
_WIDTH, _GAP, _CROPS = 896, 4, 8


def write_stand_in(folder: Path) -> Path:
    """A small simulated set in COCO's format, with train and val splits."""
    margin, limits = LOOSER * np.array([-1, -1, 1, 1]), [_SCENES.width, _SCENES.height] * 2
    for split, (seed, frames) in _SEED_AND_FRAMES.items():
        scenes = simulate_stills(seed, frames, _SCENES)
        loose = (replace(each, boxes=(each.boxes + margin).clip(0, limits)) for each in scenes)
        write_scenes(loose, folder / split, clip=False)
    return folder


def open_both(data: Data) -> tuple[Dataset, Dataset]:
    """Frames to train on and others to score on, even from a single label file."""
    training, validation = open_training(data)
    if not (both := (training, validation) if validation else hold_out(training)):
        raise InputError(f"{training.name} has no val split, and too few frames to spare one.")
    return both


def as_picture(figure: Figure, width: int = 1100) -> Image.Image:
    figure.set_dpi(width / figure.get_figwidth())
    return Chart(figure).picture()


def draw_batch(
    dataset: Dataset, recipe: Recipe, preprocessing: Preprocessing, step: int, mosaic: bool
) -> Image.Image:
    """A short batch from the training loop's own loader, with the boxes that it teaches."""
    recipe = recipe.changed({"batch_size": _CROPS, "mosaic_share": float(mosaic)})
    images, targets = Batches(dataset, recipe, preprocessing, seed=0)[step]
    across = 2 if mosaic else 4
    pitch = _WIDTH // across
    sheet = Image.new("RGB", (_WIDTH, _WIDTH // 2), PAPER)
    for place, image in enumerate(images):
        pixels = (255 * image).round().byte().permute(1, 2, 0).numpy()
        tile = coloured(pixels, (pitch - _GAP, pitch - _GAP))
        boxes = to_xyxy(targets.boxes[place, targets.present[place]]).numpy()
        draw_marks(ImageDraw.Draw(tile), {FOUND: boxes * tile.width / image.shape[2]}, 1)
        sheet.paste(tile, (place % across * pitch + _GAP // 2, place // across * pitch))
    title = f"Step {step}: {_CROPS} crops of {recipe.size} px at scale {preprocessing.scale:g}"
    return under(title_bar(_WIDTH, title, dataset.simulated, row=36), sheet)


def compare(detectors: Mapping[str, Detector], dataset: Dataset) -> str:
    """A Markdown table. Its last column is fair to a model that knows other classes."""
    lines = [[f"On {len(dataset.frames)} frames of {dataset.name}", "AP", "AP50", "AP, any class"]]
    lines[0][0] += " (simulated)" * dataset.simulated
    for name, detector in detectors.items():
        found = [detector.predict(frame.read(), SCORING_THRESHOLD) for frame in dataset.frames]
        named, unnamed = (
            evaluate(found, dataset, class_agnostic=agnostic, by_size=False).scores
            for agnostic in (False, True)
        )
        figures = named["AP"], named["AP50"], unnamed["AP"]
        lines.append([name, *("n/a" if ap is None else f"{100 * ap:.1f}" for ap in figures)])
    return markdown(lines)
