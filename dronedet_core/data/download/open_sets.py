"""Who publishes each set, on what terms, and which files make it up."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from dronedet_core.errors import InputError

Read = Callable[[str], bytes]  # a path in the publisher's repository -> its checked content


@dataclass(frozen=True)
class Contents:
    fetched: list[str]  # the publisher's files, unchanged
    written: dict[str, str]  # ours, by path


@dataclass(frozen=True)
class OpenSet:
    name: str
    title: str
    credit: str
    terms: str
    repository: str
    commit: str
    megabytes: int
    contents: Callable[[Read, bool], Contents]  # of the sample, or else of the whole set
    split_note: str
    sample_note: str

    def notice(self, sample: bool) -> str:
        """Shown with a download, and saved beside the data."""
        return (
            f"{self.title}\n"
            f"Credit: {self.credit}\n"
            f"Terms: {self.terms}\n"
            f"Source: https://github.com/{self.repository}, commit {self.commit}\n"
            f"{self.sample_note if sample else self.split_note}\n"
        )


_CLIP_COUNTS = {"AIRPLANE": 74, "BIRD": 79, "DRONE": 157, "HELICOPTER": 55}
# Neighbouring clips often share a scene, so they are dealt in runs of five: of each kind, clips
# 6-10, 31-35, 56-60... are val, and 16-20, 41-45, 66-70... are test.
_SPLIT_OF_RUN = ("train", "val", "train", "test", "train")
_SAMPLE_CLIPS = [
    "IR_DRONE_007",  # near
    "IR_DRONE_106",  # just above the trees
    "IR_DRONE_156",  # far, beside a warm cloud
    "IR_BIRD_009",  # as large as a drone
    "IR_BIRD_035",  # several, among branches
    "IR_AIRPLANE_007",  # against cloud
    "IR_HELICOPTER_006",
]


def _halmstad(_: Read, sample: bool) -> Contents:
    splits: dict[str, list[str]] = {}
    for kind, count in _CLIP_COUNTS.items():
        for index in range(count):
            clip = f"IR_{kind}_{index + 1:03}"
            if not sample or clip in _SAMPLE_CLIPS:
                splits.setdefault(_SPLIT_OF_RUN[index // 5 % 5], []).append(clip)
    files = [
        f"Data/Video_IR/{clip}{ending}"
        for clips in splits.values()
        for clip in clips
        for ending in (".mp4", "_LABELS.mat")
    ]
    return Contents(files, {"splits.json": json.dumps(splits, indent=1)})


# Day and night, from 70 to 130 metres up, with every class.
_SAMPLE_FRAMES = """
    0_80_30_0_06917  0_80_80_0_07074  0_100_30_0_03306 0_120_70_0_09573
    0_120_90_0_09660 1_70_50_0_07645  1_70_70_0_07716  1_70_80_0_07736
    1_80_60_0_04718  1_90_60_0_04943  1_90_80_0_05018  1_100_30_0_06198
    1_100_50_0_06276 1_110_80_0_05896 1_110_90_0_05929 1_130_40_0_07185
"""


def _hit_uav(read: Read, sample: bool) -> Contents:
    contents = Contents([], {})
    for split in ["val"] if sample else ["train", "val", "test"]:
        path = f"normal_json/annotations/{split}.json"
        labels = json.loads(read(path))
        if sample:
            names = [f"{stem}.jpg" for stem in _SAMPLE_FRAMES.split()]
            labels["images"] = [row for row in labels["images"] if row["filename"] in names]
            if len(labels["images"]) != len(names):
                raise InputError(f"The server's {path} does not list the sample's frames.")
            ids = {row["id"] for row in labels["images"]}
            labels["annotation"] = [row for row in labels["annotation"] if row["image_id"] in ids]
            contents.written[path] = json.dumps(labels)
        else:
            contents.fetched.append(path)
        contents.fetched.extend(f"normal_json/{split}/{i['filename']}" for i in labels["images"])
    return contents


_HALMSTAD = OpenSet(
    name="halmstad",
    title="Halmstad: thermal clips of drones, birds, airplanes and helicopters",
    credit="Svanström, Alonso-Fernandez and Englund, Data in Brief 39 (2021)",
    terms="CC0 1.0: free for any use.",
    repository="DroneDetectionThesis/Drone-detection-dataset",
    commit="442d0c6750708cc221636f7a1fd31cbd8cb0aeb8",
    megabytes=67,
    contents=_halmstad,
    split_note="The publishers give no splits: splits.json is dronedet's.",
    sample_note=f"A sample: {len(_SAMPLE_CLIPS)} clips of dronedet's val split.",
)
_HIT_UAV = OpenSet(
    name="hit-uav",
    title="HIT-UAV: aerial thermal frames of people, cars and bicycles",
    credit="Suo et al., Scientific Data 10, 227 (2023)",
    terms="CC BY 4.0: free for any use, if you give this credit and say what you changed.",
    repository="suojiashun/HIT-UAV-Infrared-Thermal-Dataset",
    commit="f8100db7ce3ab602005dd9f32854bb57d4de9b87",
    megabytes=204,
    contents=_hit_uav,
    split_note="The splits are the publishers'; they put neighbouring frames on both sides.",
    sample_note=f"A sample: {len(_SAMPLE_FRAMES.split())} val frames, with val.json cut to match.",
)
OPEN_SETS = {source.name: source for source in (_HALMSTAD, _HIT_UAV)}
