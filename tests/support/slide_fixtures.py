import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from bagbench.cohorts.find import take_inventory
from bagbench.config.cohorts import parse_cohort


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    """Take the inventory of a cohort in the test's folder, after making the files given."""
    monkeypatch.chdir(tmp_path)

    def take(files=(), table=None, **settings):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        if table is not None:
            data = table if isinstance(table, bytes) else table.encode()
            (tmp_path / "labels.csv").write_bytes(data)
            settings["labels"] = "labels.csv"
        return take_inventory(
            parse_cohort({"name": "c", "source": "slides", "path": "s", **settings})
        )

    return take


@pytest.fixture(scope="session")
def picture():
    """White glass with a box of noisy tissue."""

    def paint(size=(512, 512), box=(128, 128, 384, 384), colour=(200, 120, 180), noise=20):
        pixels = np.full((size[1], size[0], 3), 255, np.uint8)
        left, top, right, bottom = box
        grain = np.random.default_rng(0).integers(
            -noise, noise + 1, (bottom - top, right - left, 1)
        )
        pixels[top:bottom, left:right] = np.array(colour) + grain
        return Image.fromarray(pixels)

    return paint


class Bucket(ThreadingHTTPServer):
    """A stand-in for the open-data bucket, on loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = {}, []
        self.most_bytes, self.ranges = None, True

    def publish(self, dataset, files):
        listing = "".join(f"{hashlib.md5(v).hexdigest()} *{k}\n" for k, v in files.items())
        for key, data in {**files, "checksums.md5": listing.encode()}.items():
            self.files[f"/{dataset}/{key}"] = data


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        bucket = self.server
        wanted = self.headers["Range"] if bucket.ranges else None
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
        bucket.requests.append((self.path, start))
        data = bucket.files.get(self.path)
        if data is None or start >= len(data):
            return self.send_error(404 if data is None else 416)
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", len(data) - start)
        self.end_headers()
        return self.wfile.write(data[start:][: bucket.most_bytes])

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("bagbench.cohorts.download._PAUSES", (0, 0, 0))
    with Bucket() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
