import multiprocessing
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from clips import cut, number_of, numbered, warming, write_frames, write_pages, write_video

from dronedet_core.data import video
from dronedet_core.data.images import read_image, read_in_folder
from dronedet_core.data.reading import Reading
from dronedet_core.data.video import Clip, is_clip
from dronedet_core.data.video_writer import video_writer
from dronedet_core.errors import InputError

OPEN_GOP = {"x264-params": "open-gop=1:keyint=12:scenecut=0:b-adapt=0"}


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"g": 12}),
        ("a.mp4", "libx264", OPEN_GOP),
        ("a.mov", "libx265", {"x265-params": "keyint=12:log-level=none"}),
        ("a.mkv", "libx264", {"g": 12}),
        ("a.ts", "libx264", {"g": 12}),
        ("a.avi", "libx264", {"g": 12}),
        ("a.avi", "mpeg4", {}),
        ("a.h264", "libx264", {}),
        ("a.mpg", "mpeg2video", {"bf": 2}),
        ("a.wmv", "wmv2", {}),
        ("a.webm", "libvpx", {"g": 12}),
        ("a.tif", None, {}),
    ],
)
def test_any_frame_is_exact_in_any_order(tmp_path, name, codec, options):
    path, frames = tmp_path / f"飛行 {name}", numbered(50)
    clip = Clip(write_video(path, frames, codec, **options) if codec else write_pages(path, frames))
    assert (len(clip), clip.width, clip.height, clip.problem) == (50, 64, 48, None)
    streamed = list(clip)
    assert [number_of(frame.pixels) for frame in streamed] == list(range(50))
    assert [frame.time for frame in streamed] == pytest.approx(np.arange(50) / 25, abs=1e-3)
    for index in [*np.random.default_rng(0).permutation(50), 7, 7, 8, 9, 49, 0]:
        assert np.array_equal(clip.frame(index), streamed[index].pixels)
    with pytest.raises(InputError, match="no frame 51"):
        clip.frame(50)


def test_grey_video_has_one_channel_and_its_levels_and_colour_has_three(tmp_path):
    grey = Clip(write_video(tmp_path / "grey.mp4", numbered(2), qp=0)).frame(1)
    assert grey.shape == (48, 64, 1)
    assert abs(grey[..., 0].astype(int) - numbered(2)[1]).max() <= 1
    orange = np.full((2, 48, 64, 3), (200, 90, 20), np.uint8)
    assert (
        abs(Clip(write_video(tmp_path / "c.mp4", orange)).frame(0) - orange[0].astype(int)).max()
        < 5
    )


def numbers(clip):
    return [number_of(clip.frame(index)) for index in np.random.default_rng(1).permutation(40)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_forks_and_pickles_read_the_same_frames(tmp_path):
    clip = Clip(write_video(tmp_path / "a.mp4", numbered(40), g=8))
    expected = np.random.default_rng(1).permutation(40).tolist()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(numbers, [clip] * 4)) == [expected] * 4
    with multiprocessing.get_context("fork").Pool(2) as children:
        results = children.map_async(numbers, [clip] * 4)
        assert numbers(pickle.loads(pickle.dumps(clip))) == expected
        assert results.get(60) == [expected] * 4


def test_few_decoders_stay_open_over_many_clips(tmp_path):
    content = write_video(tmp_path / "a.mp4", numbered(3)).read_bytes()
    for number in range(3 * video.MOST_OPEN):
        (tmp_path / f"{number}.mp4").write_bytes(content)
        assert number_of(Clip(tmp_path / f"{number}.mp4").frame(2)) == 2
    assert len(video._pool._idle) == video.MOST_OPEN


@pytest.mark.parametrize("turn", [90, 180, -90])
def test_a_rotated_video_is_upright_as_opencv_shows_it(tmp_path, turn):
    path = write_video(tmp_path / "phone.mp4", numbered(6), turn=turn, qp=0)
    clip, shown = Clip(path), cv2.VideoCapture(str(path))
    expected = [shown.read()[1] for _ in range(6)][5][..., :1]
    assert (
        (clip.height, clip.width) == expected.shape[:2] == ((48, 64) if turn == 180 else (64, 48))
    )
    assert abs(clip.frame(5).astype(int) - expected).max() <= 3


def test_odd_sizes_and_a_variable_rate_keep_every_frame_and_its_time(tmp_path):
    times = [0, 40, 50, 400, 410, 1000]
    path = write_video(tmp_path / "a.mp4", numbered(6, 67, 45), layout="yuv444p", times=times)
    frames = list(Clip(path))
    assert [(number_of(f.pixels), f.pixels.shape) for f in frames] == [
        (n, (45, 67, 1)) for n in range(6)
    ]
    with video_writer(tmp_path / "copy.mp4", Clip(path).rate) as append:
        for frame in frames:
            append(frame.pixels, frame.time)
    with av.open(str(tmp_path / "copy.mp4")) as copy:
        written = list(copy.decode(video=0))
    assert [round(frame.time * 1000) for frame in written] == times
    assert {(f.width, f.height, f.format.name) for f in written} == {(68, 46, "yuv420p")}


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.tif"])
def test_a_cut_is_named_after_every_readable_frame(tmp_path, name):
    frames = numbered(60) + np.random.default_rng(0).integers(0, 30, (60, 48, 64), np.uint8)
    path = tmp_path / name
    if name == "a.tif":
        write_pages(path, frames)
    else:
        write_video(path, frames, bf=0, qp=10, faststart=name == "a.mp4")
    read = []
    with pytest.raises(InputError, match=f"{name} is cut off"):
        read.extend(number_of(frame.pixels) for frame in Clip(cut(path)))
    assert len(read) >= 35
    assert read == list(range(len(read)))


@pytest.mark.parametrize(("name", "trimmed"), [("a.mp4", 19), ("a.avi", 0), ("a.mkv", 0)])
def test_a_trimmed_or_rewrapped_video_is_whole(tmp_path, name, trimmed):
    codec = "mpeg4" if name == "a.avi" else "libx264"
    whole = write_video(tmp_path / "whole.mp4", numbered(40), codec, g=8, bf=2)
    with av.open(str(whole)) as source, av.open(str(tmp_path / name), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        stream.time_base = Fraction(1, 50)
        for packet in islice(source.demux(), 40):
            shift = int(trimmed / 25 / packet.time_base)  # earlier than 0 means hidden
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            copy.mux(packet)
    clip = Clip(tmp_path / name)
    assert [number_of(frame.pixels) for frame in clip] == list(range(trimmed, 40))
    assert clip.times == pytest.approx(np.arange(40 - trimmed) / 25)
    assert [number_of(clip.frame(index)) for index in (15, 0)] == [trimmed + 15, trimmed]


def test_frames_after_damage_keep_their_numbers(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered(20), "mjpeg", "yuvj420p")
    with av.open(str(path)) as container:
        packet = next(islice(container.demux(), 7, None))
        path.write_bytes(path.read_bytes().replace(bytes(packet), bytes(packet.size)))
    read = []
    with pytest.raises(InputError, match="at frame 8: 19 frames"):
        read.extend((frame.index, number_of(frame.pixels)) for frame in Clip(path))
    assert read == [(n, n) for n in range(20) if n != 7]


def test_files_that_are_no_video_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr("dronedet_core.data.image_files.MOST_PIXELS", 9999)
    cut(write_video(tmp_path / "unindexed.mp4", numbered(50)), 0.5)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.avi").write_text("hello")
    (tmp_path / "camera.seq").write_bytes(b"FFF\0" + bytes(999))
    write_video(tmp_path / "huge.avi", np.zeros((1, 100, 100), np.uint8), "png", "gray")
    causes = {
        "unindexed.mp4": "is cut off",
        "empty.mp4": "is not a video",
        "text.avi": "is not a video",
        "absent.mp4": "does not exist",
        "camera.seq": ".*16-bit TIFF",
        "huge.avi": ".*over the limit",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name} {cause}"):
            Clip(tmp_path / name)


@pytest.mark.parametrize("suffix", [".mp4", ".m3u8", ".ffconcat"])
def test_a_playlist_opens_no_other_file_and_no_address(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.ts", numbered(9))
    with socket.create_server(("127.0.0.1", 0)) as ours:
        address = f"http://127.0.0.1:{ours.getsockname()[1]}/other.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        lists = [
            "ffconcat version 1.0\nfile other.ts\n",
            *map(playlist.format, ["other.ts", address]),
        ]
        for text in lists:
            (tmp_path / f"list{suffix}").write_text(text)
            with pytest.raises(InputError, match="is not a video"):
                Clip(f"list{suffix}")
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()


@pytest.mark.parametrize("count", [8, 130])
def test_deep_clips_of_every_kind_get_the_same_steady_stretch(tmp_path, count):
    frames = warming(count)
    movie = Clip(write_video(tmp_path / "a.mkv", frames, "ffv1", "gray16le"))
    pages = Clip(write_pages(tmp_path / "a.tif", frames, compression="tiff_lzw"))
    files = write_frames(tmp_path / "frames", frames)
    pixels = np.array([frame.pixels for frame in movie])
    assert np.array_equal(pixels, [pages.frame(index) for index in range(count)])
    assert np.array_equal(pixels, [read_in_folder(path) for path in files])
    assert np.array_equal(movie.raw(5)[..., 0], frames[5])
    assert np.array_equal(read_image(movie.raw(1), Reading(window=movie.window)), pixels[1])
    assert len(np.unique(pixels[:, 44, 44])) == 1
    assert pixels[-1, 21, 31] > pixels[0].max() + 100
    assert len(np.unique(pixels[0])) > 30  # the high byte alone has two levels

    chosen = Reading("black-hot", (7000, 7255))
    assert movie.frame(0, chosen)[44, 44] == read_in_folder(files[0], chosen)[44, 44] == 155


def test_deep_colour_video_keeps_its_depth(tmp_path):
    frames = np.stack([warming(2), warming(2) + 5, warming(2) - 90], -1)
    clip = Clip(write_video(tmp_path / "a.mkv", frames, "ffv1", "gbrp16le"))
    assert np.array_equal(clip.raw(1), frames[1])


def test_a_flash_or_a_blank_frame_does_not_flatten_a_clip(tmp_path):
    frames = warming(60)
    frames[10], frames[20, :9, :9] = 0, 60000
    clip = Clip(write_pages(tmp_path / "a.tif", frames))
    assert clip.frame(59)[21, 31] > clip.frame(59)[21, 50] + 40
    assert clip.frame(20)[4, 4] == 255


def test_content_decides_what_is_a_clip(tmp_path):
    frames = numbered(2)
    assert is_clip(write_pages(tmp_path / "pages.tif", frames))
    assert not is_clip(write_pages(tmp_path / "thumbnail.tif", [frames[1], frames[0, :9, :9]]))
    assert number_of(read_image(tmp_path / "thumbnail.tif")) == 1
    assert not is_clip(write_pages(tmp_path / "photo.mp4", frames[:1], format="PNG"))
    with pytest.raises(InputError, match="is a clip"):
        read_image(tmp_path / "pages.tif")


def test_real_video_reads_as_pyav_decodes_it(real_data):
    path = real_data / "multiuav/TrainVideos/MultiUAV-007.mp4"
    with av.open(str(path)) as container:
        expected = next(islice(container.decode(video=0), 100, None)).to_image().convert("L")
    assert abs(Clip(path).frame(100)[..., 0].astype(int) - expected).max() <= 2


def test_a_comment_that_is_not_utf8_stops_nothing(tmp_path):
    path = tmp_path / "camera.mp4"
    with video_writer(path, 25, comment="20 #C") as append:
        append(np.zeros((32, 32, 1), np.uint8))
    path.write_bytes(path.read_bytes().replace(b"20 #C", "20 °C".encode("latin-1")))
    clip = Clip(path)
    assert len(clip) == 1
    assert clip.comment.startswith("20 ")
