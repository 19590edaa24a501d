"""The whole page, and how it is served."""

from pathlib import Path

import gradio as gr

from dronedet_core.data.dataset import Dataset
from dronedet_explorer.compare_tab import add_compare_tab
from dronedet_explorer.controls import Controls
from dronedet_explorer.shelf import Shelf

LOOPBACK = "127.0.0.1"
MOST_VISITORS = 32  # beyond this, the longest idle loses their upload


def build_page(shelf: Shelf, dataset: Dataset | None) -> gr.Blocks:
    with gr.Blocks(
        title="dronedet explorer",
        fill_width=True,
        analytics_enabled=False,
        delete_cache=(60, 900),  # each minute, files older than 15
    ) as page:
        controls = Controls(page, shelf, dataset)
        with gr.Tabs():
            add_compare_tab(controls)
    return page


def serve(page: gr.Blocks, port: int | None) -> str:
    """Start serving in the background, and give the address."""
    theme = gr.themes.Base(
        primary_hue="sky",
        neutral_hue="slate",
        font=["system-ui", "sans-serif"],  # the themes' own fonts may come from another host
        font_mono=["ui-monospace", "monospace"],
    ).set(button_primary_background_fill="*primary_700")
    _, address, _ = page.launch(
        server_name=LOOPBACK,
        server_port=port,
        theme=theme,
        css_paths=Path(__file__).with_name("page.css"),
        max_file_size="100mb",
        state_session_capacity=MOST_VISITORS,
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
