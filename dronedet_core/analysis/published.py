"""The papers' own ablation figures, under our names for the rows. None of them is our result."""

from typing import NamedTuple


class Published(NamedTuple):
    title: str
    measure: str
    rows: dict[str, float]


_USD, _VEHICLES, _VISDRONE = "AP on USD", "AP on DroneVehicle", "AP50 on VisDrone val"
_GM_TABLE_4 = {
    "baseline": 71.3,
    "fcaf": 71.9,
    "fcaf-cas": 71.9,
    "fcaf-cas-bbs": 72.4,
    "fcaf-bbs": 72.1,
    "fcaf-gre": 71.6,
    "fcaf-cas-bbs-gre": 73.1,
    "fcaf-cas-bbs-memory": 72.8,
    "all": 73.7,
}
PUBLISHED = {
    "gm-table4": Published("GM-DETR, Table 4", _USD, _GM_TABLE_4),
    "gm-table5": Published(
        "GM-DETR, Table 5",
        _USD,
        {"salience": 71.3, "salience-fcaf": 71.9, "fpn": 72.8, "fcaf": 73.7},
    ),
    "gm-table6": Published(
        "GM-DETR, Table 6",
        _VEHICLES,
        {"none": 37.2, "32": 38.3, "64": 38.6, "128": 38.6, "mixed": 37.9},
    ),
    "gm-table7": Published(
        "GM-DETR, Table 7", _VEHICLES, {"100": 38.0, "200": 38.4, "300": 38.6, "600": 38.8}
    ),
    # The paper gives a plot, and says in words that accuracy falls once the ratio passes 1.
    "gm-figure8": Published("GM-DETR, Figure 8", _USD, {}),
    "drone-table5": Published(
        "Drone-DETR, Table 5",
        _VISDRONE,
        {"baseline": 45.8, "p5": 45.6, "p4-p5": 45.7, "p3-p5": 45.9},
    ),
    "drone-table6": Published(
        "Drone-DETR, Table 6", _VISDRONE, {"a": 45.8, "b": 47.2, "c": 49.4, "d": 53.9}
    ),
    # Ours alone.
    "gm-cas-unaided": Published("CAS, without dense supervision", _USD, {}),
    "gm-gre-unaided": Published("GRE, without the geometry bias", _USD, {}),
    "drone-p2-unaided": Published("P2, without local maxima", _VISDRONE, {}),
}
