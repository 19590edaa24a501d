"""`dronedet models`."""

import json

from dronedet_core.cli.options import AsJson


def models(as_json: AsJson = False) -> None:
    """List the presets, their ablation rows and the shipped weights."""
    from dronedet_core.analysis.catalogue import catalogue, catalogue_table

    listing = catalogue()
    print(json.dumps(listing) if as_json else catalogue_table(listing))
