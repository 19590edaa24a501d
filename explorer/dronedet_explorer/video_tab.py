"""Video: both models through a whole clip, and a way from any frame to the other tabs."""

import shutil
import weakref
from contextlib import closing
from dataclasses import dataclass
from html import escape

import gradio as gr

from dronedet_core.analysis.footage import Footage
from dronedet_core.errors import InputError
from dronedet_core.outputs.paired_clips import PairedClips, Rendition
from dronedet_core.plots.lens import Point
from dronedet_explorer.notices import Progress
from dronedet_explorer.parts import add_picture, add_words, sentence
from dronedet_explorer.player import add_player, player, served_folder
from dronedet_explorer.visit import Now
from dronedet_explorer.wiring import Go, Job, Shown, Wiring

SIMULATED_CLIP = "Simulated clip"


@dataclass
class _Kept:
    """A visitor's latest clip and latest pair of videos, which may be of an earlier clip."""

    footage: Footage | None = None
    clips: PairedClips | None = None


def add_video_tab(wiring: Wiring) -> None:
    def draw(now: Now) -> Shown:
        from dronedet_core.plots.clip_charts import SideCounts, draw_counts

        if (footage := _footage(now)) is None:
            now.visit.drawn.pop(screens, None)
            return {screens: _no_clip(now), about: "", plot: None, reading: ""}
        rendition, clips = _rendition(now), _clips(now, footage)
        sides = [
            SideCounts(letter, f"{letter}: {each.title} · threshold {at:g}", footage.counts(k, at))
            for letter, each, at, k in zip(
                "AB", rendition.contenders, rendition.thresholds, _known(now), strict=True
            )
        ]
        shown: Shown = {
            plot: draw_counts(footage, sides, footage.positions[now.subject.index]),
            start: gr.update(value=_next_step(clips, rendition)),
            about: _about(footage, clips, rendition),
            reading: sentence(
                "A jump in a line marks a frame worth a look: click there, or pause and press "
                "Inspect this frame, to open its original pixels in the other tabs."
            ),
        }
        if now.visit.is_stale(screens, clips and clips.folder):
            invitation = _invitation("Annotate the clip, and both models' boxes will play here.")
            shown[screens] = player(clips) if clips else invitation
        return shown

    def send(now: Now, position: int) -> Go | None:
        if (footage := _footage(now)) is None:
            return None
        return Go(footage.indices[min(max(position, 0), len(footage) - 1)], tab="Compare")

    def send_clicked(now: Now, spot: Point) -> Go | None:
        return send(now, int(spot[0]))

    with wiring.tab("Video"):
        with gr.Row(elem_id="video-tools", elem_classes="tools"):
            start = gr.Button(_next_step(), size="md", variant="primary", elem_id="video-start")
            cancel = gr.Button("Cancel", size="md", visible=False, elem_id="video-cancel")
            status = add_words("video-status", "status")
            about = add_words("video-about")
        screens = add_player("video-player")
        example = gr.Button("Open the simulated clip", variant="primary", elem_id="video-example")
        plot = add_picture("video-counts", "The number of detections in each frame", "timeline")
        reading = add_words("video-reading")
        wiring.show(draw, [start, about, screens, plot, reading])
    wiring.job(start, _annotate, status, cancel, live=True)
    wiring.act(screens.select, send, clicked=True)
    wiring.click(plot, send_clicked)
    wiring.act(example.click, lambda _: Go(shown={wiring.controls.source: SIMULATED_CLIP}))


def _kept(now: Now) -> _Kept:
    return now.visit.kept.setdefault("Video", _Kept())


def _footage(now: Now) -> Footage | None:
    kept, subject = _kept(now), now.subject
    for known in (kept.clips and kept.clips.footage, kept.footage):
        if known and known.dataset is subject.dataset and subject.index in known.positions:
            return known
    kept.footage = Footage.around(subject.dataset, subject.index)
    return kept.footage


def _clips(now: Now, footage: Footage) -> PairedClips | None:
    clips = _kept(now).clips
    return clips if clips and clips.footage is footage else None


def _rendition(now: Now) -> Rendition:
    return Rendition(
        now.contenders, now.thresholds, now.choices.rule, now.choices.colours, now.reading
    )


def _known(now: Now) -> list[dict]:
    return [now.source.detections(each, now.reading) for each in now.contenders]


def _annotate(now: Now) -> Job:
    if (footage := _footage(now)) is None:
        raise InputError("This image is not part of a clip.")
    kept, clips = _kept(now), PairedClips(footage, _rendition(now), served_folder())
    weakref.finalize(clips, shutil.rmtree, clips.folder, ignore_errors=True)
    try:
        with closing(clips.write(_known(now))) as steps:
            for done in steps:
                yield Progress(done, len(footage), f"Frame {done:,} of {len(footage):,}")
    finally:
        old = _clips(now, footage)
        shorter = old and old.rendition == clips.rendition and old.done > clips.done
        if all(path.exists() for path in clips.paths) and not shorter:
            kept.clips = clips
    return None


def _next_step(clips: PairedClips | None = None, rendition: Rendition | None = None) -> str:
    if clips is None:
        return "Annotate the clip"
    unfinished = clips.rendition == rendition and clips.done < len(clips.footage)
    return "Continue" if unfinished else "Redraw the clips"


def _about(footage: Footage, clips: PairedClips | None, rendition: Rendition) -> str:
    if clips and (older := _older(clips.rendition, rendition)):
        return (
            f'<p class="outdated" role="status"><b>These clips show {escape(older)}.</b> '
            "The plot is up to date; press Redraw the clips.</p>"
        )
    words = f"{len(footage):,} frames, at {footage.rate:.4g} a second."
    if footage.frames[0].clip is None:
        words = f"{len(footage):,} stills of one size, in order, at {footage.rate:g} a second."
    elif not footage.is_timed:
        words += " The source states no rate of its own."
    if clips and clips.done < len(footage):
        words += f" The clips stop after frame {clips.done:,}."
    if clips and (lost := clips.done - len(clips.written)):
        words += f" Frames left out as unreadable: {lost:,}."
    return sentence(words, f"{footage.name}:")


def _older(shown: Rendition, wanted: Rendition) -> str:
    """The main thing in which the clips on show differ from the controls."""
    differences = {
        "other models": shown.contenders != wanted.contenders,
        "the older thresholds {:g} and {:g}".format(*shown.thresholds): (
            shown.thresholds != wanted.thresholds
        ),
        "the other polarity": shown.reading != wanted.reading,
        "the other matching rule": shown.rule != wanted.rule,
        "the other colours": shown.colours != wanted.colours,
    }
    return next((words for words, differs in differences.items() if differs), "")


def _no_clip(now: Now) -> str:
    return _invitation(
        f"{now.subject.frame.name} is not part of a clip. Upload a video, or several stills of one "
        "size, or try the simulated clip.",
        "no-clip",
    )


def _invitation(words: str, kind: str = "") -> str:
    return f'<p class="unmade {kind}">{escape(words)}</p>'
