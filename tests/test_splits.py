import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import YOLO_ROW, bndbox, coco, counts, names, noted, voc, write

from dronedet_core.data.dataset import Category, Dataset, Frame, Objects
from dronedet_core.data.formats import collector
from dronedet_core.data.sources import open_dataset, open_splits, open_training, open_validation
from dronedet_core.data.splits import hold_out
from dronedet_core.errors import InputError


def made_up(rows):
    """From each frame's name, clip and label."""
    frames = (
        Frame(name, name, 9, 9, None, Objects.of([0, 0, 1, 1], [label]), clip=clip)
        for name, clip, label in rows
    )
    return Dataset("made up", tuple(Category(id=n, name=str(n)) for n in range(3)), tuple(frames))


def ids(dataset):
    return {frame.id for frame in dataset.frames}


def stills(folder, count=20, images="images", labels="labels"):
    write(folder, {f"{images}/f{n}.png": None for n in range(count)})
    return write(folder, {f"{labels}/f{n}.txt": YOLO_ROW for n in range(count)})


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(0, 2)), min_size=2, max_size=12),
    st.randoms(),
)
def test_no_clip_is_on_both_sides_and_every_class_trains(clips, random):
    rows = [
        (f"{c}.mp4#{n}", f"{c}", label)
        for c, (size, label) in enumerate(clips)
        for n in range(size)
    ]
    train, val = hold_out(made_up(rows))
    assert train.frames and val.frames and len(train.frames) + len(val.frames) == len(rows)
    assert not {frame.clip for frame in train.frames} & {frame.clip for frame in val.frames}
    labels = {label for _, label in clips}
    if len(labels) < len(clips):
        assert {frame.objects.labels[0] for frame in train.frames} == labels
    random.shuffle(rows)
    assert ids(hold_out(made_up(rows))[1]) == ids(val)


def test_a_lone_clip_is_cut_by_time():
    _, val = hold_out(made_up([(f"a.mp4#{n}", "a", 0) for n in range(1, 11)]))
    assert ids(val) == {"a.mp4#9", "a.mp4#10"}


def test_stills_named_after_their_clips_stay_together():
    _, val = hold_out(made_up([(f"v{c}_{n}.png", None, 0) for c in range(10) for n in range(3)]))
    assert {name[:2] for name in ids(val)} == {"v8", "v9"} and len(val.frames) == 6


def test_stills_named_after_their_classes_give_each_a_share():
    _, val = hold_out(
        made_up([(f"{c}_{n}.png", None, k) for k, c in enumerate("ab") for n in range(5)])
    )
    assert ids(val) == {"a_4.png", "b_4.png"}


def test_training_and_scoring_hold_out_the_same_part_and_say_so(tmp_path, caplog):
    train, val = open_training(stills(tmp_path))
    assert ids(val) == ids(open_dataset(tmp_path)) == {"f16", "f17", "f18", "f19"}
    assert len(train.frames) == 16 and not ids(train) & ids(val)
    assert caplog.text.count("4 of its 20 images are held out") == 2
    assert len(open_dataset(tmp_path, "all").frames) == 20


def test_nothing_is_held_out_when_validation_is_given(tmp_path):
    train, val = open_training(stills(tmp_path / "a"), stills(tmp_path / "a-val", 12))
    assert (len(train.frames), len(val.frames)) == (20, 12)


def test_labels_named_by_themselves_are_used_whole(tmp_path):
    write(stills(tmp_path), {"x.json": coco([f"f{n}.png" for n in range(20)])})
    for path in (tmp_path / "x.json", tmp_path / "labels"):
        assert len(open_dataset(path, "train").frames) == len(open_dataset(path).frames) == 20
        assert open_validation(path) is None


def test_the_test_split_never_validates(tmp_path):
    stills(tmp_path / "train")
    stills(tmp_path / "test", 3)
    assert counts(tmp_path) == {"train": (16, 16), "val": (4, 4), "test": (3, 3)}
    assert len(open_validation(tmp_path).frames) == 4
    assert len(open_dataset(tmp_path).frames) == 3


def test_a_val_split_trains_only_when_it_is_named(tmp_path):
    stills(tmp_path / "val")
    with pytest.raises(InputError, match="has no train split"):
        open_dataset(tmp_path, "train")
    assert len(open_dataset(tmp_path / "val", "train").frames) == 16


def test_a_yaml_that_validates_on_its_training_images_gets_a_real_split(tmp_path):
    write(stills(tmp_path), {"data.yaml": "names: [a]\ntrain: images\nval: images"})
    assert counts(tmp_path / "data.yaml") == {"train": (16, 16), "val": (4, 4)}


def test_an_image_listed_twice_does_not_train(tmp_path):
    write(stills(tmp_path, 4), {"train.txt": "f0\nf1\nf2", "val.txt": "f2\ngone"})
    train, val = open_training(tmp_path)
    assert (ids(train), ids(val)) == ({"f0", "f1"}, {"f2"})
    assert [noted(train, words) for words in ("train and val", "missing", "no split")] == [1, 1, 1]


def test_classes_agree_across_splits_by_name(tmp_path):
    train = coco(["1.png"], [(1, "bird"), (2, "Drone")], 2)
    val = coco(["1.png"], [(1, "drone"), (2, "kite")], 1)
    write(tmp_path / "a", {"1.png": None, "train.json": train, "val.json": val})
    for split in open_splits(tmp_path / "a").values():
        assert [category.name for category in split.classes] == ["bird", "Drone", "kite"]
        assert names(split, split.frames[0].objects) == ["Drone"]
        assert len({category.id for category in split.classes}) == 3
    for split, name in (("train", "kite"), ("val", "bird")):
        write(tmp_path / "b" / split, {"1.png": None, "1.xml": voc(bndbox(name))})
    assert open_dataset(tmp_path / "b").classes == open_dataset(tmp_path / "b", "train").classes


def test_each_image_is_looked_at_once_and_only_if_its_split_is_wanted(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(collector, "image_size", lambda path: seen.append(path) or (100, 50))
    open_training(stills(tmp_path / "a"))
    assert len(seen) == 20
    stills(tmp_path / "b/train")
    stills(tmp_path / "b/val", 3)
    open_dataset(tmp_path / "b")
    assert len(seen) == 23
