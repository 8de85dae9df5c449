"""Downloads from a server that stalls, and that answers range requests."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from dgl_gahne.data import transfer
from dgl_gahne.data.downloads import fetch
from dgl_gahne.errors import GahneError
from dgl_gahne.runtime import console

PIECE = 1 << 20
CONTENT = np.random.default_rng(0).bytes(3 * PIECE)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, 0
        content, tag = server.content, f'"{hashlib.sha256(server.content).hexdigest()}"'
        if server.ranges and "Range" in self.headers and self.headers.get("If-Range", tag) == tag:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        server.starts.append(start)
        done = start == len(content)
        self.send_response(416 if done else 206 if start else 200)
        if start:
            span = "*" if done else f"{start}-{len(content) - 1}"
            self.send_header("Content-Range", f"bytes {span}/{len(content)}")
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(content) - start)
        self.end_headers()
        self.wfile.write(content[start : server.breaks_at])
        if server.stalls:
            server.stalls, server.breaks_at = False, None
            self.rfile.read()  # silent until the client hangs up

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.starts = f"http://127.0.0.1:{server.server_port}/big.zip", []
        server.content, server.breaks_at, server.ranges, server.stalls = CONTENT, PIECE, True, False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_stalled_download_goes_on_and_shows_progress(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(transfer, "_SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", -1)
    monkeypatch.setenv("RANK", "1")  # whichever rank gets the lock downloads
    server.stalls = True
    assert fetch(server.url, None, tmp_path / "big.zip").read_bytes() == CONTENT
    assert server.starts == [0, PIECE]
    assert "MB of big.zip downloaded: 2 of 3" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "start"),
    [({}, PIECE), ({"content": CONTENT[::-1]}, 0), ({"ranges": False}, 0)],
    ids=["same file", "changed file", "no ranges"],
)
def test_the_next_command_resumes_where_that_is_safe(server, tmp_path, change, start):
    path = tmp_path / "big.zip"
    with pytest.raises(GahneError, match=r"1\.0 MB are kept"):
        fetch(server.url, None, path)
    assert not path.exists()
    vars(server).update(change, breaks_at=None, starts=[])
    assert fetch(server.url, None, path).read_bytes() == server.content
    assert server.starts == [start]
    assert list(tmp_path.iterdir()) == [path]


def test_a_kill_after_the_last_byte_costs_no_second_download(server, tmp_path):
    server.breaks_at = None
    transfer.Transfer(server.url, tmp_path / ".big.zip.download").run()
    assert fetch(server.url, None, tmp_path / "big.zip").read_bytes() == CONTENT
    assert server.starts == [0, len(CONTENT)]
