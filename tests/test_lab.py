"""A notebook in real JupyterLab, where a widget must cross from the kernel to a page and back."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from browser import confined
from playwright.sync_api import expect

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
OFFLINE = {
    "news_url": None,
    "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    "extension_manager": "readonly",  # the default one asks PyPI for its list
}
NO_NEWS = {"fetchNews": "false", "checkForUpdates": False}  # or the page asks, over the picture
FOLDERS = [
    "IPYTHONDIR",
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def lab(tmp_path):
    """The address and token of a JupyterLab that serves a copy, under settings of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex()
    server = {"ip": "127.0.0.1", "port": port, "port_retries": 0, "allow_root": True}
    server["jpserver_extensions"] = {"jupyter_lsp": False}  # it searches for language servers
    config = tmp_path / "lab.json"
    config.write_text(json.dumps({"ServerApp": server, "LabApp": OFFLINE}))
    settings = tmp_path / "JUPYTERLAB_SETTINGS_DIR/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps(NO_NEWS))
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", "--no-browser", f"--config={config}"],
        cwd=shutil.copytree(NOTEBOOKS, tmp_path / "notebooks"),
        env=os.environ
        | {name: str(tmp_path / name) for name in FOLDERS}
        | {"JUPYTER_TOKEN": token},
        stdin=subprocess.DEVNULL,
    ) as process:
        try:
            deadline = time.monotonic() + 120
            while not listening(port):
                assert process.poll() is None and time.monotonic() < deadline, "it did not start"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/", token
        finally:
            process.terminate()


def run_all(page):
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()


def test_a_control_redraws_its_picture(browser, lab):
    address, token = lab
    with confined(browser, address) as page:
        page.goto(f"{address}lab/tree/02-tiny-targets.ipynb?token={token}")
        run_all(page)
        picture = page.locator("img.widget-image").first
        picture.scroll_into_view_if_needed()
        expect(picture).not_to_have_js_property("naturalWidth", 0)
        source, before = picture.get_attribute("src"), picture.screenshot()

        page.locator(".noUi-handle").first.press("ArrowRight")  # the next stride
        expect(picture).not_to_have_attribute("src", source)
        expect(picture).not_to_have_js_property("naturalWidth", 0)
        assert picture.screenshot() != before

        expect(page.locator("mjx-container").first).to_be_attached()
        expect(page.locator("mjx-merror, .jp-RenderedText[data-mime-type$=stderr]")).to_have_count(
            0
        )
