"""The explorer's parts, without a browser."""

import gc
import json
import shutil
import socket
import sys
import tempfile
import weakref
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from clips import write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from dronedet_core import Detector
from dronedet_core.analysis.comparison import SavedResults
from dronedet_core.data.dataset import Dataset
from dronedet_core.data.unlabelled import open_labelled_or_not
from dronedet_core.errors import InputError
from dronedet_core.inference.checkpoint import shipped_weights
from dronedet_explorer import actions, cli, sources, uploads
from dronedet_explorer.downloads import file_name
from dronedet_explorer.notices import UNEXPECTED, alert, for_visitors
from dronedet_explorer.shelf import OPENING_PAIR, Shelf
from dronedet_explorer.sources import Source
from dronedet_explorer.uploads import open_upload
from dronedet_explorer.visit import Now, Visit, opening_choices

WEIGHTS = shipped_weights()[OPENING_PAIR[0]]


def image(path, size=(64, 48)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, 40).save(path, "PNG")
    return path


def text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def coco(*names):
    return {
        "images": [{"id": n, "file_name": str(name)} for n, name in enumerate(names)],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [8, 6, 16, 12]}],
        "categories": [{"id": 1, "name": "drone"}],
    }


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def run(folder, *files):
    folder.mkdir(parents=True)
    for file in files or ["model"]:
        shutil.copy(WEIGHTS, folder / f"{file}.safetensors")
    return str(folder)


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stills")
    for name in ("a.png", "b.png"):
        image(folder / name)
    return Shelf(datasets=[open_labelled_or_not(folder)])


@pytest.fixture
def server_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "server").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_given_checkpoints_open_first_and_shipped_ones_fill_in(shelf, tmp_path):
    assert shelf.opening == list(OPENING_PAIR)
    assert Shelf([run(tmp_path / "run")]).opening == ["run", OPENING_PAIR[1]]
    assert Shelf([OPENING_PAIR[1]] * 2).opening == list(OPENING_PAIR[::-1])


def test_runs_of_one_name_stay_apart(tmp_path):
    names = ["a/run", "b/run", f"c/{OPENING_PAIR[0]}"]
    assert Shelf([run(tmp_path / name) for name in names]).names == [*names, *shipped_weights()]


def test_a_runs_best_checkpoint_is_listed_too(tmp_path):
    shelf = Shelf([run(tmp_path / "a", "model", "best", "resume"), run(tmp_path / "b", "best")])
    assert shelf.opening == ["a", "b/best"]
    assert shelf.names == ["a", "b/best", "a/best", *shipped_weights()]
    assert shelf.contender("a/best").name == "a/best"


def test_results_are_checked_at_the_start_and_named_without_their_folder(tmp_path):
    with pytest.raises(InputError, match=r"^bad\.json"):
        Shelf([str(text(tmp_path / "bad.json", "[{"))])
    files = text(tmp_path / "a.json", []), text(tmp_path / "a.csv", "file_name,x,y,width,height")
    assert Shelf(list(map(str, files))).opening == ["a.json", "a.csv"]


def test_a_path_is_not_a_choice(shelf, tmp_path):
    with pytest.raises(InputError, match="from the list"):
        Visit(shelf).contender(str(WEIGHTS))
    with pytest.raises(InputError, match="from the list"):
        Visit(shelf).source(str(image(tmp_path / "a.png")))


def test_only_a_new_image_runs_the_models(shelf, monkeypatch):
    calls, trace = [], Detector.trace
    monkeypatch.setattr(Detector, "trace", lambda *a, **k: calls.append(1) or trace(*a, **k))
    visit, choices = Visit(shelf), opening_choices(shelf)
    first = Now(visit, choices).comparison
    swapped = {"model_a": choices.model_b, "model_b": choices.model_a}
    changed = replace(choices, threshold_a=0, rule="iou", colours="thermal", zoom=4, **swapped)
    a, b = Now(visit, changed).comparison.sides
    assert len(calls) == 2 and a.run is first.sides[1].run
    assert a.threshold == 0 and b.threshold == b.contender.threshold
    second = Now(visit, replace(choices, number=2)).comparison
    assert len(calls) == 4 and not any(side.run.warming_up for side in second.sides)


def test_the_first_pass_at_a_size_says_so():
    shelf = Shelf()
    assert all(s.run.warming_up for s in Now(Visit(shelf), opening_choices(shelf)).comparison.sides)


def test_earlier_images_and_runs_are_let_go(shelf):
    visit, choices = Visit(shelf), opening_choices(shelf)
    first = Now(visit, choices).comparison
    gone = [weakref.ref(first.subject), weakref.ref(first.sides[0].run)]
    del first
    assert Now(visit, replace(choices, number=2)).comparison
    assert [each() for each in gone] == [None, None]


def test_a_spot_belongs_to_its_image_and_outlasts_a_late_redraw_of_another(shelf):
    visit, first = Visit(shelf), opening_choices(shelf)
    assert Now(visit, first).lens.spot is None
    visit.spot = (3, 4)
    assert Now(visit, replace(first, number=2)).lens.spot is None
    assert Now(visit, first).lens.spot == (3, 4)


@pytest.mark.parametrize("number", [None, 0, 3])
def test_an_image_number_out_of_range_gets_a_sentence(shelf, number):
    with pytest.raises(InputError, match="from 1 to 2"):
        _ = Now(Visit(shelf), replace(opening_choices(shelf), number=number)).subject


@pytest.mark.parametrize(("second", "opening"), [("DRONE", 2), ("kite", 1)])
def test_a_source_opens_on_a_drone_or_else_on_any_object(tmp_path, second, opening):
    labels = coco(*(image(tmp_path / f"{n}.png").name for n in range(3)))
    labels["categories"] = [{"id": 1, "name": "bird"}, {"id": 2, "name": second}]
    labels["annotations"] = [{"image_id": n, "category_id": n, "bbox": [1] * 4} for n in (1, 2)]
    assert Source.of(open_labelled_or_not(text(tmp_path / "val.json", labels))).opening == opening


def test_an_empty_data_set_is_refused():
    with pytest.raises(InputError, match="no images"):
        Source.of(Dataset("empty", (), ()))


def test_the_simulated_clip_is_made_only_as_far_as_it_is_seen(monkeypatch):
    made, as_frame = [], sources.as_frame
    monkeypatch.setattr(sources, "as_frame", lambda s, n: made.append(n) or as_frame(s, n))
    frames = sources.simulated_clip().dataset.frames
    assert [frames[1].name, frames[0].name] == ["clip#2", "clip#1"] and made == [1, 2]


def test_unlabelled_folders_and_videos_open(tmp_path):
    for name in ("10.png", "9.png", "._9.png"):
        image(tmp_path / "set" / name)
    video = write_video(tmp_path / "set/clip.mp4", np.zeros((2, 48, 64), np.uint8))
    dataset = open_labelled_or_not(tmp_path / "set")
    assert [f.name for f in dataset.frames] == ["9.png", "10.png", "clip.mp4#1", "clip.mp4#2"]
    assert not dataset.classes and len(open_labelled_or_not(video).frames) == 2


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    "labels", [{"val.json": coco("images/a.png", "b.png")}, {"a.txt": "0 .25 .25 .25 .25"}]
)
def test_labels_come_with_their_images_or_after_them(tmp_path, labels, together):
    images = [image(tmp_path / "a.png"), image(tmp_path / "b.png")]
    files = [text(tmp_path / name, content) for name, content in labels.items()]
    earlier = None if together else open_upload(images, None).source
    source = open_upload([*files, *images] if together else files, None, earlier).source
    assert source.name == "2 uploaded files, labelled"
    assert [f.objects.boxes.tolist() for f in source.dataset.frames] == [[[8, 6, 24, 18]], []]


def test_a_zip_gives_its_val_split(tmp_path):
    pixels, row = image(tmp_path / "a.png").read_bytes(), "0 .25 .25 .25 .25"
    files = {
        "set/data.yaml": "names: [kite]\nval: images/val",
        "set/LICENSE": "",
        "__MACOSX/._a": "",
    }
    for split in ("train", "val"):
        files |= {f"set/images/{split}/a.png": pixels, f"set/labels/{split}/a.txt": row}
    source = open_upload([zipped(tmp_path / "set.zip", files)], None).source
    assert source.name == "set.zip, labelled" and source.dataset.classes[0].name == "kite"
    assert [len(frame.objects) for frame in source.dataset.frames] == [1]


def test_a_zip_is_unpacked_into_one_folder_and_only_if_small(tmp_path, server_folder, monkeypatch):
    path = zipped(tmp_path / "set.zip", {"../../a.png": image(tmp_path / "b.png").read_bytes()})
    source = open_upload([path], None).source
    assert list(tmp_path.rglob("a.png")) == [source.folder / "a.png"]
    monkeypatch.setattr(uploads, "MOST_UNPACKED", 10)
    with pytest.raises(InputError, match="unpacks to over"):
        open_upload([path], None)


def test_labels_lead_to_no_file_outside_the_upload(tmp_path, server_folder):
    private = image(server_folder / "private.png", (30, 30))
    labels = text(tmp_path / "val.json", coco("a.png", private, "../private.png"))
    source = open_upload([labels, image(tmp_path / "a.png")], None).source
    assert [frame.name for frame in source.dataset.frames] == ["a.png"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.png", "words", r"^a\.png is not a PNG"),
        ("a.png", "", r"^a\.png is not a PNG"),
        ("a.mp4", "words", r"^a\.mp4 is not a video"),
        ("a.seq", "words", r"^a\.seq is in FLIR's own format"),
        ("a.pt", "words", r"^a\.pt .*pickles are never opened"),
        ("a.safetensors", "words", r"^a\.safetensors is not a whole"),
        ("a.zip", "words", r"^a\.zip is damaged"),
        ("a.docx", "words", r"^a\.docx is not an image"),
        ("a.json", "[1, 2", r"^a\.json"),
        ("a.csv", "x,y", r"^a\.csv must start with a header"),
        ("a.json", "{}", "together with its images"),
        (".DS_Store", "", "holds no image"),
        ("a.dronedet.png", "", "^The upload holds no frames"),
    ],
)
def test_a_bad_upload_is_named_and_leaves_nothing(tmp_path, server_folder, name, content, words):
    with pytest.raises(InputError, match=words) as refusal:
        open_upload([text(tmp_path / name, content)], None)
    assert str(tmp_path) not in str(refusal.value) and not list(server_folder.iterdir())


def test_uploads_leave_the_disk_with_their_visitor(tmp_path, server_folder):
    rows = [{"image_id": "a", "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]
    upload = open_upload([image(tmp_path / "a.png"), text(tmp_path / "p.json", rows)], None)
    shared = SavedResults("shared", tmp_path / "p.json")
    for results in (shared, *upload.contenders):
        assert results.read_for(upload.source.dataset).detections[0].boxes.tolist() == [
            [1, 2, 4, 6]
        ]
    assert len(list(server_folder.iterdir())) == 2
    del upload, results
    gc.collect()
    assert not list(server_folder.iterdir())


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("/home/a b/set v1.2/x.png is not a PNG.", "x.png is not a PNG."),
        ("a/x.png, of /data/my set/val.json, is missing.", "a/x.png, of val.json, is missing."),
        ("/a/x.json and /b/y.json both label c/d.png.", "x.json and y.json both label c/d.png."),
        (
            "Left out: 1 (such as /t/x.png is cut off and/or",
            "Left out: 1 (such as x.png is cut off and/or",
        ),
        (r"C:\Users\A B\x.png does not exist.", "x.png does not exist."),
        ("See https://example.org/a/b, 3 / 4 of it.", "See https://example.org/a/b, 3 / 4 of it."),
    ],
)
def test_a_sentence_loses_the_servers_folders(said, shown):
    assert for_visitors(said) == shown


def test_an_unexpected_error_goes_to_the_terminal_alone(caplog):
    shown = alert(KeyError("secret"))
    assert UNEXPECTED in shown and "secret" not in shown and "secret" in caplog.text


@given(st.lists(st.text(), max_size=3))
def test_a_downloads_name_is_safe_whatever_it_is_made_of(parts):
    name = file_name(*parts)
    assert len(name.encode()) < 200 and not set(name) & set('/\\<>:"|?*#%& \n')


def refusal(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["dronedet-explorer", *arguments])
    monkeypatch.delenv("DRONEDET_PASSWORD", raising=False)
    with pytest.raises(InputError) as raised:
        cli.app()
    return str(raised.value)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "my-laptop"])
def test_a_host_beyond_loopback_needs_a_password(monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", lambda *_: pytest.fail("it tried to listen"))
    assert refusal(monkeypatch, "--host", host).endswith("so give a --password.")


def test_a_port_in_use_gets_one_sentence(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = refusal(monkeypatch, f"--port={port}")
    assert said == f"Port {port} is in use or reserved; choose another --port."


def test_a_frame_past_the_explorers_limit_is_refused_from_its_header(tmp_path):
    (huge := tmp_path / "huge.pgm").write_bytes(b"P5 6000 5000 255\n")
    refusal = r"^huge\.pgm is 6000×5000, over the explorer's limit of 25,000,000 pixels"
    with pytest.raises(InputError, match=refusal):
        open_upload([huge], None)
    source = open_upload([huge, image(tmp_path / "small.png")], None).source
    large, small = source.dataset.frames
    assert source.opening == 1 and small.read().shape[:2] == (48, 64)
    with pytest.raises(InputError, match=refusal):
        large.read()


@pytest.mark.parametrize(
    "change", [{}, {"polarity": "black-hot"}, {"rule": "iou"}, {"threshold_a": 0.9}]
)
def test_equalising_moves_no_threshold_once_its_choices_have_changed(change, monkeypatch):
    monkeypatch.setattr(actions, "EQUALISING_FRAMES", 1)
    visit = Visit(Shelf())
    choices = opening_choices(visit.shelf)
    job = actions._equalise(SimpleNamespace(threshold_b="B"), Now(visit, choices))
    next(job)
    visit.choices = replace(choices, **change)
    with pytest.raises(StopIteration) as end:
        next(job)
    assert (end.value.value is None) == bool(change)
