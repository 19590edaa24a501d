"""`dronedet simulate`."""

from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Option

from dronedet_core.cli.console import log
from dronedet_core.cli.options import Seed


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
