"""Fetch the two openly licensed data sets, or a small sample of each, from their publishers."""

from dronedet_core.data.download.folder import (
    Progress,
    download,
    fetch_sample,
    sample_folder,
    stored_sample,
)
from dronedet_core.data.download.open_sets import OPEN_SETS, OpenSet

__all__ = [
    "OPEN_SETS",
    "OpenSet",
    "Progress",
    "download",
    "fetch_sample",
    "sample_folder",
    "stored_sample",
]
