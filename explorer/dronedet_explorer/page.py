"""The whole page, and how it is served."""

import hmac
from contextlib import suppress
from pathlib import Path

import gradio as gr

from dronedet_core.errors import InputError
from dronedet_explorer.actions import wire_controls
from dronedet_explorer.attention_tab import add_attention_tab
from dronedet_explorer.compare_tab import add_compare_tab
from dronedet_explorer.controls import Controls
from dronedet_explorer.errors_tab import add_errors_tab
from dronedet_explorer.export_tab import add_export_tab
from dronedet_explorer.guard import guards
from dronedet_explorer.queries_tab import add_queries_tab
from dronedet_explorer.shelf import Shelf
from dronedet_explorer.stress_tab import add_stress_tab
from dronedet_explorer.video_tab import add_video_tab
from dronedet_explorer.visit import Now, Visit, opening_choices
from dronedet_explorer.wiring import Wiring

MOST_VISITORS = 32  # beyond this, the longest idle loses their uploads
MOST_UPLOADED = "500mb"  # for each file
QUICK_SECONDS = 2.0  # such models run twice at the start, so that their times hold no warm-up

TABS = (
    add_compare_tab,
    add_queries_tab,
    add_attention_tab,
    add_errors_tab,
    add_stress_tab,
    add_video_tab,
    add_export_tab,
)  # fmt: skip


def build_page(shelf: Shelf) -> gr.Blocks:
    # Each visitor starts from a copy of this visit, and so waits for no model.
    opening = Now(Visit(shelf), opening_choices(shelf))
    with suppress(InputError):  # the page will say it
        if sum(side.run.seconds or 0 for side in opening.comparison.sides) < QUICK_SECONDS:
            opening = Now(Visit(shelf), opening.choices)
            _ = opening.comparison
    with gr.Blocks(
        title="dronedet explorer",
        fill_width=True,
        analytics_enabled=False,
        delete_cache=(60, 900),  # each minute, files older than 15
    ) as page:
        wiring = Wiring(Controls(shelf, opening.choices), opening.visit)
        with wiring.tabs:
            for add_tab in TABS:
                add_tab(wiring)
        wire_controls(wiring)
        wiring.connect(page)
    return page


def serve(page: gr.Blocks, host: str, port: int | None, password: str | None) -> str:
    """Start serving in the background, and give the address."""

    def admits(name: str, given: str) -> bool:
        return hmac.compare_digest(given.encode(), (password or "").encode())

    theme = gr.themes.Base(
        primary_hue="sky",
        neutral_hue="slate",
        font=["system-ui", "sans-serif"],  # the themes' own fonts may come from another host
        font_mono=["ui-monospace", "monospace"],
    ).set(button_primary_background_fill="*primary_700")
    _, address, _ = page.launch(
        server_name=host,
        auth=admits if password else None,
        auth_message="Give any user name, and the password that the explorer was started with.",
        server_port=port,
        theme=theme,
        css_paths=sorted(Path(__file__).with_name("styles").glob("*.css")),
        max_file_size=MOST_UPLOADED,
        state_session_capacity=MOST_VISITORS,
        app_kwargs={"middleware": guards(host, bool(password))},
        share=False,
        ssr_mode=False,
        mcp_server=False,
        run_history=False,
        enable_monitoring=False,
        footer_links=[],
        quiet=True,
        prevent_thread_lock=True,
    )
    return address
