import tracemalloc

import av
import cv2
import numpy as np
import pytest
from clips import cut, warming, write_frames
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scenes import spots

from dronedet_core.data.image_files import opened
from dronedet_core.data.images import (
    find_images,
    image_size,
    is_colourful,
    read_image,
    read_in_folder,
    read_raw,
    steady_window,
    to_grey,
)
from dronedet_core.data.reading import Reading
from dronedet_core.data.video import Clip
from dronedet_core.errors import InputError


def thermal(low=7000, high=9000, spot=12000):
    counts = np.tile(np.linspace(low, high, 80), (60, 1)).astype(np.uint16)
    counts[20:23, 30:33] = spot
    return counts


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pgm"])
@pytest.mark.parametrize("levels", [(7000, 9000, 12000), (6743, 6950, 7077)])
def test_a_tiny_hot_spot_survives_16_bits_and_dead_pixels(tmp_path, suffix, levels):
    counts = thermal(*levels)
    counts[5, 5], counts[50, 70] = 0, 65535
    Image.fromarray(counts).save(tmp_path / f"frame{suffix}")
    pixels = read_image(tmp_path / f"frame{suffix}")[..., 0]
    low, high, spot = levels
    assert (pixels[20:23, 30:33] == 255).all()
    assert pixels[0, 0] == 0
    assert pixels[0, -1] == pytest.approx(255 * (high - low) / (spot - low), abs=1)


@pytest.mark.parametrize(
    ("kind", "mark"), [(np.uint16, 0), (np.uint16, 65535), (np.float32, -9999)]
)
def test_a_border_with_no_data_does_not_flatten_the_frame(kind, mark):
    counts = thermal(6743, 7077, 7400).astype(kind)
    bordered = read_image(np.pad(counts, 4, constant_values=mark))
    assert np.array_equal(bordered[4:-4, 4:-4], read_image(counts))


def test_spots_on_true_black_survive():
    assert read_image(thermal(0, 0, 900))[20:23, 30:33].min() == 255


def test_the_peak_of_a_target_is_not_clipped():
    counts = thermal()
    counts[21, 31] = 13000
    pixels = read_image(counts)
    assert pixels[20, 30] < pixels[21, 31] == 255


def test_16_bit_rgb_keeps_its_depth(tmp_path):
    counts = thermal(6743, 6800, 6900)  # all of one high byte
    codec = av.CodecContext.create("png", "w")
    codec.height, codec.width, codec.pix_fmt = 60, 80, "rgb48be"
    frame = av.VideoFrame.from_ndarray(np.dstack([counts] * 3), format="rgb48be")
    (tmp_path / "deep.png").write_bytes(b"".join(map(bytes, codec.encode(frame))))
    (tmp_path / "deep.ppm").write_bytes(
        b"P6 80 60 65535\n" + counts.repeat(3).astype(">u2").tobytes()
    )
    for name in ("deep.png", "deep.ppm"):
        assert np.array_equal(to_grey(read_image(tmp_path / name)), read_image(counts))


@pytest.mark.parametrize("compression", [1, 5])  # none, LZW
def test_16_bit_rgb_tiff_keeps_its_depth_on_every_page(tmp_path, compression):
    pages = np.random.default_rng(0).integers(0, 65536, (3, 20, 30, 3), np.uint16)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, compression]
    cv2.imwrite(str(tmp_path / "one.tif"), pages[0], options)
    cv2.imwritemulti(str(tmp_path / "all.tif"), list(pages), options)
    assert np.array_equal(read_raw(tmp_path / "one.tif"), pages[0, ..., ::-1])
    clip = Clip(tmp_path / "all.tif")
    assert np.array_equal([clip.raw(n) for n in (2, 2, 0)], pages[[2, 2, 0], ..., ::-1])


def test_a_16_bit_rgb_png_is_turned_upright(tmp_path):
    counts, exif = np.dstack([thermal()] * 3), Image.Exif()
    exif[0x0112] = 6
    tags = [np.frombuffer(exif.tobytes()[6:], np.uint8)]
    cv2.imwriteWithMetadata(
        str(tmp_path / "a.png"), np.rot90(counts), [cv2.IMAGE_METADATA_EXIF], tags
    )
    assert np.array_equal(read_raw(tmp_path / "a.png"), counts)
    assert image_size(tmp_path / "a.png") == (80, 60)


@pytest.mark.parametrize("values", [thermal(), spots(0)[0]])
def test_black_hot_is_the_negative_and_raw_values_read_as_their_file(tmp_path, values):
    (path,) = write_frames(tmp_path, [values])
    assert np.array_equal(read_raw(path)[..., 0], values)
    assert np.array_equal(read_image(read_raw(path)), read_image(path))
    assert np.array_equal(read_image(path, Reading("black-hot")), 255 - read_image(path))


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.float32])
def test_a_window_sets_black_and_white(kind):
    values = np.array([[0, 100, 110, 151, 200]], kind)
    assert read_image(values, Reading(window=(100, 151))).ravel().tolist() == [0, 0, 50, 255, 255]


@pytest.mark.parametrize("window", [(5, 5), (9, 1), (0, np.inf), (np.nan, 1), (1,), "wide", 7])
def test_a_senseless_window_or_polarity_is_refused(window):
    with pytest.raises(InputError, match="the lower first"):
        Reading(window=window)
    with pytest.raises(InputError, match="white-hot or black-hot"):
        Reading("ironbow")


@pytest.mark.parametrize("value", [0, 7000, np.nan])
def test_a_constant_frame_is_black(value):
    assert not read_image(np.full((9, 9), value, np.float32)).any()


def test_unrelated_deep_stills_are_each_stretched_alone(tmp_path):
    stills = [thermal(), thermal()[:, ::-1], thermal(3000, 3200, 3300), thermal().T]
    paths = write_frames(tmp_path, stills, "IMG_{:04}.png")
    assert steady_window(paths) is None
    assert all(np.array_equal(read_in_folder(path), read_image(path)) for path in paths)


def test_three_stills_of_one_sky_do_not_dim_each_others_targets(tmp_path):
    paths = write_frames(tmp_path, [thermal(7000, 7100, spot) for spot in (7300, 20000, 7200)])
    assert [read_in_folder(path).max() for path in paths] == [255] * 3


def test_a_large_deep_image_is_stretched_in_little_memory():
    counts = np.tile(thermal(), (40, 40))
    counts[0, 0] = 0
    tracemalloc.start()
    pixels = read_image(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * counts.nbytes
    assert np.array_equal(pixels[60:], np.tile(read_image(thermal()), (39, 40, 1)))


def test_two_clips_in_one_folder_keep_their_own_windows_past_a_bad_file(tmp_path):
    cold = write_frames(tmp_path, warming(), "clip1_{}.tif")
    warm = write_frames(tmp_path, warming() + 9000, "clip2_{}.tif")
    for path in (cold[2], warm[2]):
        path.write_text("not a picture")
    assert steady_window(warm)[1] == steady_window(cold)[1] + 9000 == 16900
    assert np.array_equal(read_in_folder(cold[0]), read_in_folder(warm[0]))
    assert read_in_folder(cold[0]).max() < 70


def test_a_panning_camera_makes_a_clip_and_8_bits_need_no_window(tmp_path):
    scene = cv2.GaussianBlur(np.random.default_rng(0).normal(8000, 900, (128, 200)), (0, 0), 3)
    frames = [scene[:, x : x + 160].astype(np.uint16) for x in range(0, 40, 4)]
    assert steady_window(write_frames(tmp_path / "deep", frames)) is not None
    assert steady_window(write_frames(tmp_path / "plain", [spots(0)[0]] * 4)) is None


def test_a_radiometric_jpeg_gives_its_visible_picture(tmp_path):
    visible, extra = Image.fromarray(spots(0)[0]), Image.fromarray(spots(1)[0])
    visible.save(tmp_path / "DJI_0001_T.JPG", "MPO", save_all=True, append_images=[extra])
    visible.save(tmp_path / "plain.jpg")
    assert Image.open(tmp_path / "DJI_0001_T.JPG").format == "MPO"
    assert np.array_equal(
        read_image(tmp_path / "DJI_0001_T.JPG"), read_image(tmp_path / "plain.jpg")
    )


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 9500 9000 255\n")
    with pytest.raises(InputError, match="9500×9000, over the limit"):
        read_image(tmp_path / "huge.pgm")


def test_an_image_of_80_million_pixels_opens(tmp_path):
    (tmp_path / "large.pgm").write_bytes(b"P5 10000 8000 255\n")
    with opened(tmp_path / "large.pgm") as image:
        assert image.size == (10000, 8000)


def test_a_float_tiff_with_a_nan(tmp_path):
    degrees = thermal().astype(np.float32) / 100 - 80
    degrees[0, 0] = np.nan
    Image.fromarray(degrees).save(tmp_path / "degrees.tif")
    difference = read_image(tmp_path / "degrees.tif").astype(int) - read_image(thermal())
    assert abs(difference).max() <= 1


@given(
    arrays(st.sampled_from([np.uint16, np.int32, np.float32]), array_shapes(min_dims=2, max_dims=2))
)
def test_a_stretch_keeps_the_order_of_any_values(values):
    pixels = read_image(values)
    assert pixels.shape == (*values.shape, 1)
    known = np.isfinite(values)
    assert (np.diff(pixels[known][values[known].argsort(), 0].astype(int)) >= 0).all()


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_the_mode_and_the_suffix_make_no_difference(tmp_path, mode):
    pixels, _ = spots(0)
    Image.fromarray(pixels).convert(mode).save(tmp_path / "naïve.JPG", format="PNG")
    assert np.array_equal(to_grey(read_image(tmp_path / "naïve.JPG"))[..., 0], pixels)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    pixels, _ = spots(0)
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / f"turned{suffix}"
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif, quality=98)
    assert abs(read_image(path)[..., 0].astype(int) - pixels).mean() < 2
    assert image_size(path) == (96, 64)


def test_a_tint_is_not_colour():
    assert not is_colourful(np.full((8, 8, 3), (89, 90, 85), np.uint8))
    assert is_colourful(np.full((8, 8, 3), (200, 90, 20), np.uint8))


def test_bad_files_are_named(tmp_path):
    Image.fromarray(spots(0)[0]).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:900])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("hello")
    Image.new("1", (9500, 9000)).save(tmp_path / "huge.png")
    cv2.imwrite(str(tmp_path / "deep.png"), np.dstack([warming()[0]] * 3))
    cut(tmp_path / "deep.png")
    for name in ("cut.png", "deep.png", "empty.png", "text.png", "huge.png", "absent.png"):
        with pytest.raises(InputError, match=name):
            read_image(tmp_path / name)


@pytest.mark.parametrize("shape", [(5,), (3, 64, 64), (0, 8), (1, 8, 8, 3)])
def test_arrays_of_other_shapes_are_refused(shape):
    with pytest.raises(InputError, match="shape"):
        read_image(np.zeros(shape, np.uint8))


def test_a_list_of_images_is_refused():
    with pytest.raises(InputError, match="not a list"):
        read_image(["a.png", "b.png"])


def test_archive_debris_is_skipped(tmp_path):
    names = ["a/x.png", "b/x.JPG", "._x.jpg", "__MACOSX/x.png", ".DS_Store", "notes.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_images(tmp_path) == [tmp_path / name for name in names[:2]]


def test_linked_folders_are_searched_once(tmp_path):
    for name in ("set", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/x.png").touch()
    (tmp_path / "set/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "set")
    assert find_images(tmp_path / "set") == [tmp_path / "set/link/x.png"]


def test_a_real_radiometric_frame_fills_the_range(real_data):
    pixels = read_image(real_data / "formats/thermal/radiometric-16bit.tiff")
    assert (pixels.min(), pixels.max()) == (0, 255)
    assert len(np.unique(pixels)) > 150
