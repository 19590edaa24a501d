"""What the decoder adds to its proposals, and whether it does so by looking at the image.

    python benchmarks/decoder.py DATA CHECKPOINT...

The last column is the same model with the values that its decoder samples set to zero.
"""

import typer

from dronedet_core import Detector
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.sources import open_dataset
from dronedet_core.models.deformable_attention import DeformableCrossAttention
from dronedet_core.models.layers import zeroed
from dronedet_core.training.frame_store import Reader
from dronedet_core.training.validation import validate


def scores_of(detector: Detector, dataset: Dataset) -> dict[str, float]:
    verdict = validate(detector, Reader(dataset), len(dataset.frames))
    assert verdict is not None, "nothing here gives up"
    return verdict.scores


def main(data: str, runs: list[str]) -> None:
    dataset = open_dataset(data)
    print("| Model | Proposals | Final | Final, seeing nothing |\n|---|---|---|---|")
    for run in runs:
        detector = Detector.load(run)
        seeing = scores_of(detector, dataset)
        for module in detector.model.modules():
            if isinstance(module, DeformableCrossAttention):
                zeroed(module.value)
        scores = (seeing["proposal_AP"], seeing["AP"], scores_of(detector, dataset)["AP"])
        print(f"| `{detector.header.preset}` |", *(f"{100 * each:.1f} |" for each in scores))


if __name__ == "__main__":
    typer.run(main)
