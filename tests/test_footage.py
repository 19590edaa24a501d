"""Clips of a data set, their annotated videos and their count plot."""

from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pytest
from clips import number_of, numbered, write_frames, write_video
from made_up import dataset_of, found, frame, squares
from PIL import Image, ImageColor

from dronedet_core.analysis.footage import Footage
from dronedet_core.data.sources import open_dataset
from dronedet_core.data.unlabelled import open_unlabelled
from dronedet_core.data.video import Clip
from dronedet_core.errors import InputError
from dronedet_core.outputs.paired_clips import PairedClips, Rendition
from dronedet_core.plots.clip_charts import SideCounts, draw_counts
from dronedet_core.plots.side_by_side import SIDE_COLOURS

MILLISECONDS = [0, 100, 200, 700, 800, 900]


@dataclass(eq=False)
class Reader:
    """A contender that notes which frames it was shown."""

    title = "<b>$x^2$"
    seen: list = field(default_factory=list)

    def detect(self, subject):
        self.seen.append(number_of(subject.pixels))
        return found([[20, 25, 40, 40]], 0.5)


@pytest.fixture
def footage(tmp_path):
    video = write_video(tmp_path / "uneven.mp4", numbered(6), times=MILLISECONDS)
    return Footage.around(open_unlabelled(video), 0)


def clips_of(footage, folder, thresholds=(0.4, 0.6)):
    return PairedClips(footage, Rendition((Reader(), Reader()), thresholds), folder)


def has_boxes(path):
    middle = Clip(path).frame(0)[300:-100].astype(int)
    return (middle[..., -1] - middle[..., 0] > 80).any()


def test_a_clip_is_the_frames_that_share_its_name():
    names = ["a", "b", None, "a", "b", "a", "alone"]
    dataset = dataset_of(frame(squares(*[5] * n), clip=name) for n, name in enumerate(names))
    footage = Footage.around(dataset, 3)
    assert footage.indices == (0, 3, 5) and footage.true_counts.tolist() == [0, 3, 5]
    assert not footage.is_timed and footage.rate == 25
    assert Footage.around(dataset, 2) is None and Footage.around(dataset, 6) is None
    counts = footage.counts({1: found(squares(5)), 3: found(squares(5, 5), [0.5, 0.4])}, 0.5)
    np.testing.assert_equal(counts, [np.nan, 1, np.nan])


def test_unlabelled_stills_of_one_size_are_a_clip(tmp_path):
    write_frames(tmp_path, numbered(11))
    Image.new("L", (9, 9)).save(tmp_path / "odd.png")
    dataset = open_unlabelled(tmp_path)
    footage = Footage.around(dataset, 4)
    assert [number_of(each.read()) for each in footage.frames] == list(range(11))
    assert footage.true_counts is None and Footage.around(dataset, 11) is None


@pytest.mark.parametrize(("stated", "rate"), [("frameRate=14", 14), ("frameRate=0", 25), ("", 25)])
def test_a_mot_folder_plays_at_the_rate_that_it_states(tmp_path, stated, rate):
    clip = tmp_path / "val/clip"
    write_frames(clip / "img1", numbered(4), "{:06}.png")
    (clip / "gt").mkdir()
    (clip / "gt/gt.txt").write_text("1,1,5,5,9,9,1,1,1\n")
    (clip / "seqinfo.ini").write_text(f"\ufeff[Sequence]\r\n{stated}\r\n", encoding="utf-8")
    assert Footage.around(open_dataset(tmp_path), 0).rate == pytest.approx(rate)


def test_both_clips_keep_the_timing_and_their_own_threshold(footage, tmp_path):
    clips = clips_of(footage, tmp_path)
    assert list(clips.write([{}, {}])) == [1, 2, 3, 4, 5, 6]
    for path in clips.paths:
        assert Clip(path).times * 1000 == pytest.approx(MILLISECONDS)
    assert list(map(has_boxes, clips.paths)) == [True, False]


def test_cancelled_clips_play_and_no_frame_is_detected_twice(footage, tmp_path):
    first, known = clips_of(footage, tmp_path), [{}, {}]
    steps = first.write(known)
    assert list(islice(steps, 2)) == [1, 2]
    steps.close()
    assert [len(Clip(path)) for path in first.paths] == [2, 2]
    second = clips_of(footage, tmp_path, (0.6, 0.4))
    list(second.write(known))
    assert [reader.seen for reader in second.rendition.contenders] == [[2, 3, 4, 5]] * 2
    assert list(map(has_boxes, second.paths)) == [False, True]


def test_unreadable_frames_are_left_out(tmp_path):
    paths = write_frames(tmp_path / "stills", numbered(4))
    footage = Footage.around(open_unlabelled(tmp_path / "stills"), 0)
    for path in paths[::2]:
        path.write_text("damaged")
    clips = clips_of(footage, tmp_path)
    list(clips.write([{}, {}]))
    assert clips.written == [1, 3] and clips.done == 4
    assert Clip(clips.paths[0]).times == pytest.approx([0, 0.08]) == clips.times
    for path in paths:
        path.unlink()
    with pytest.raises(InputError, match="No frame of stills can be read"):
        list(clips_of(footage, tmp_path).write([{}, {}]))


@pytest.mark.parametrize("peak", [0, 17, 39])
def test_a_click_on_a_peak_of_the_plot_means_its_frame(footage, peak):
    frames = [replace(footage.frames[0], time=None)] * 40
    long = Footage.around(replace(footage.dataset, frames=frames), 0)
    picture = draw_counts(long, [SideCounts("A", "$x^2$", 9.0 * (np.arange(40) == peak))])
    below_legend = np.array(picture)[70:]
    rows, columns = np.nonzero((below_legend == ImageColor.getrgb(SIDE_COLOURS["A"])).all(-1))
    x = columns[rows == rows.min()].mean()
    assert int(picture.info["layout"].spot_at(x, 100)[0]) == peak
