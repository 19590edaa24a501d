"""The Video tab, in Chromium."""

import re
from itertools import islice

import pytest
from browser import counts, open_tab, redrawn, set_threshold, upload
from clips import write_video
from playwright.sync_api import expect

from dronedet_core import Detector
from dronedet_core.data.video import Clip
from dronedet_core.plots.clip_charts import LEFT, SPAN
from dronedet_explorer.shelf import OPENING_PAIR
from dronedet_explorer.sources import CLIP_FRAMES


def press(page, name):
    page.locator("#tab-video").get_by_role("button", name=name, exact=True).click()


def videos(page, field):
    page.wait_for_function(
        "[...document.querySelectorAll('video')].filter(v => v.readyState > 1).length == 2"
    )
    return page.locator("video").evaluate_all(f"all => all.map(video => video.{field})")


def test_the_simulated_clip_is_offered_cancelled_and_clicked(page):
    open_tab(page, "Video")
    expect(page.locator("#video-player")).to_contain_text("is not part of a clip")
    expect(page.locator("#zoom")).to_be_hidden()
    press(page, "Open the simulated clip")
    expect(page.locator("#video-about")).to_contain_text(f"{CLIP_FRAMES} frames, at 25 a second")
    press(page, "Annotate the clip")
    press(page, "Cancel")
    expect(page.locator("#video-start")).to_have_text("Continue")
    done = int(re.search(r"after frame (\d+)", page.locator("#video-about").inner_text())[1])
    assert videos(page, "duration") == pytest.approx([done / 25] * 2)

    plot = page.locator("#video-counts img")
    x = plot.bounding_box()["width"] * (LEFT + SPAN * 41.5 / CLIP_FRAMES)
    plot.click(position={"x": x, "y": 90})
    expect(page.locator("#compare-reading")).to_contain_text("clip#42,")
    expect(page.locator("#compare-reading")).to_be_visible()


def test_a_real_video_plays_in_step_and_gives_up_its_original_frame(page, real_data, tmp_path):
    real = Clip(real_data / "multiuav/TrainVideos/MultiUAV-007.mp4")
    frames = [frame.pixels[..., 0] for frame in islice(real, 0, 60, 10)]
    path = write_video(tmp_path / "swarm.mp4", frames, times=range(0, 600, 100))
    upload(page, path)
    expect(page.locator("#compare-reading")).to_contain_text(path.name)
    open_tab(page, "Video")
    expect(page.locator("#video-about")).to_contain_text(f"{path.name}: 6 frames, at 10 a second")
    press(page, "Annotate the clip")
    assert videos(page, "duration") == pytest.approx([0.6, 0.6])
    press(page, "Play")
    page.wait_for_function("[...document.querySelectorAll('video')].every(video => video.ended)")
    for _ in range(2):
        press(page, "One frame back")
    expect(page.locator("#video-player .at")).to_have_text("frame 4 of 6")
    assert videos(page, "currentTime") == pytest.approx([0.3, 0.3], abs=0.002)

    old = videos(page, "src")
    with redrawn(page, "video-counts"):
        set_threshold(page, "a", 0.2)
    expect(page.locator("#video-about")).to_contain_text("These clips show the older thresholds")
    press(page, "Inspect this frame")
    expect(page.locator("#compare-reading")).to_contain_text(f"{path.name}#4,")
    found = Detector.load(OPENING_PAIR[0]).predict(Clip(path).frame(3), 0.2)
    assert len(found) and counts(page, "a") == {"detected": len(found)}

    open_tab(page, "Video")
    assert page.request.get(old[0]).ok
    press(page, "Redraw the clips")
    expect(page.locator("video").first).not_to_have_js_property("src", old[0])
    expect(page.locator("#video-about")).to_contain_text("6 frames")
    assert videos(page, "duration") == pytest.approx([0.6, 0.6])
    assert not page.request.get(old[0]).ok
