"""A stand-in for GitHub's raw files, on loopback, which can be told to misbehave."""

import io
import json
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from PIL import Image

from dronedet_core.data.download import OPEN_SETS
from dronedet_core.data.download.open_sets import _SAMPLE_FRAMES

_PREFIXES = {f"/{s.repository}/{s.commit}/": name for name, s in OPEN_SETS.items()}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # a cancelled download hangs up
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path).path
        prefix = next((prefix for prefix in _PREFIXES if url.startswith(prefix)), "")
        path = url.removeprefix(prefix)
        self.server.asked.append(path)
        self.server.targets.append(self.path)
        self.content = self.server.files(_PREFIXES[prefix], path) if prefix else None
        if faults := self.server.faults[path]:
            faults.pop(0)(self)
        else:
            self.answer(404 if self.content is None else 200, self.content or b"")

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(files):
    """`files(set's name, path)` gives bytes or None. `.faults[path]` answer first, in turn."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults = files, defaultdict(list)
        server.asked, server.targets = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def from_folder(folder):
    return lambda name, path: file.read_bytes() if (file := folder / name / path).exists() else None


def hit_uav_labels(names):
    images = [{"filename": n, "height": 48, "width": 64, "id": i} for i, n in enumerate(names)]
    box = {"bbox": [4, 6, 10, 12], "category_id": 0, "area": 120}
    boxes = [box | {"image_id": index, "id": index} for index in range(len(names))]
    categories = [{"id": 0, "name": "Person"}, {"id": 4, "name": "DontCare"}]
    return json.dumps({"images": images, "annotation": boxes, "categories": categories}).encode()


@cache
def made_up(_, path):
    """HIT-UAV in miniature, which opens; and Halmstad files that have only the outer form."""
    if path.endswith(".json"):
        split = path.rpartition("/")[2].removesuffix(".json")
        stems = [f"{split}_{index}" for index in range(3)]
        stems += _SAMPLE_FRAMES.split() if split == "val" else []
        return hit_uav_labels([f"{stem}.jpg" for stem in stems])
    if path.endswith(".jpg"):
        Image.linear_gradient("L").resize((64, 48)).save(file := io.BytesIO(), "JPEG", comment=path)
        return file.getvalue()
    body = path.encode()
    if path.endswith(".mp4"):
        kinds = (b"ftyp", b"mdat", b"moov")
        return b"".join((8 + len(body)).to_bytes(4) + kind + body for kind in kinds)
    if path.endswith(".mat"):
        return b"MATLAB 5.0".ljust(132) + len(body).to_bytes(4, "little") + body
    return b"Creative Commons Legal Code\n"
