// Two videos under one set of controls. A leads, and B is kept in step with it.
const part = name => element.querySelector(`.${name}`);
const videos = () => [...element.querySelectorAll("video")];
let source = "", times = [], positions = [], total = 1, pending = 0;

function load() {
    const data = part("player")?.dataset;
    if (data && videos()[0].src !== source) {
        source = videos()[0].src;
        [times, positions, total] = JSON.parse(data.frames);
    }
    return Boolean(data);
}

const shown = () => Math.max(0, times.findLastIndex(time => time <= videos()[0].currentTime + 1e-4));

function seek(frame) {
    // Just inside the frame, so that rounding cannot show the one before.
    const time = times[Math.max(0, Math.min(frame, times.length - 1))] + 5e-4;
    for (const video of videos()) {
        video.pause();
        video.currentTime = time;
    }
}

function toggle() {
    if (!videos()[0].paused) return seek(shown());
    if (shown() === times.length - 1) seek(0);
    for (const video of videos()) video.play().catch(() => {});  // a quick pause rejects it
}

function follow() {
    cancelAnimationFrame(pending);
    if (!load()) return;
    const [a, b] = videos(), speed = Number(part("speed").value), frame = shown();
    if (!a.paused && !element.offsetParent) return seek(frame);  // another tab is open
    if (!a.paused) {
        pending = requestAnimationFrame(follow);
        const behind = a.currentTime - b.currentTime;
        if (Math.abs(behind) > 0.5 && !b.seeking) b.currentTime = a.currentTime;
        a.playbackRate = speed;
        b.playbackRate = speed * (Math.abs(behind) < 0.01 ? 1 : behind > 0 ? 1.15 : 0.85);
    }
    part("at").textContent = `frame ${positions[frame] + 1} of ${total}`;
    // Replacing a button's text between the press and the release would lose the click.
    const verb = a.paused ? "Play" : "Pause";
    if (part("play").textContent !== verb) part("play").textContent = verb;
    part("seek").value = frame;
    element.closest(".tabitem").style.setProperty("--at", (positions[frame] + 0.5) / total);
}

element.addEventListener("click", ({ target }) => {
    if (!load()) return;
    if (target.matches(".play, video")) toggle();
    if (target.matches(".step")) seek(shown() + Number(target.dataset.by));
    if (target.matches(".enlarge")) {
        document.fullscreenElement ? document.exitFullscreen() : part("player").requestFullscreen();
    }
    if (target.matches(".send")) {
        if (document.fullscreenElement) document.exitFullscreen();
        seek(shown());
        trigger("select", { index: positions[shown()] });
    }
});
element.addEventListener("input", ({ target }) => target.matches(".seek") && seek(Number(target.value)));
for (const type of ["loadedmetadata", "play", "pause", "seeking"]) element.addEventListener(type, follow, true);
follow();
