"""One HTTP transfer into a hidden file, which goes on from where an earlier attempt ended."""

from pathlib import Path

import requests

from dgl_gahne.runtime.console import Progress
from dgl_gahne.storage import files

_SILENCE_SECONDS = 30
_FRUITLESS_ATTEMPTS = 3
_MB = 10**6


class Transfer:
    """Fetches `url` into `partial`. The caller keeps other processes away from that file."""

    def __init__(self, url: str, partial: Path) -> None:
        self._url, self.partial = url, partial
        self._version = partial.with_name(f"{partial.name}.json")

    @property
    def size(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0

    @property
    def resumable(self) -> bool:
        return self.size > 0 and self._version.exists()

    def clear(self) -> None:
        self._version.unlink(missing_ok=True)
        self.partial.unlink(missing_ok=True)

    def run(self) -> None:
        """Try again for as long as attempts bring more bytes."""
        most, fruitless = self.size, 0
        while True:
            try:
                return self._attempt()
            except requests.RequestException:
                fruitless = 0 if self.size > most else fruitless + 1
                most = max(most, self.size)
                if not self.resumable or fruitless == _FRUITLESS_ATTEMPTS:
                    raise

    def _attempt(self) -> None:
        headers = {"Accept-Encoding": "identity"}  # ranges count the bytes as they are sent
        start = self.size
        if self.resumable and (known := files.read_json(self._version))["url"] == self._url:
            # If the file has changed since, If-Range makes the server send all of it.
            headers |= {"Range": f"bytes={start}-", "If-Range": known["version"]}
        with requests.get(
            self._url, headers=headers, stream=True, timeout=_SILENCE_SECONDS
        ) as response:
            status, span = response.status_code, response.headers.get("Content-Range", "")
            if "Range" in headers and status in (206, 416):
                if span.startswith(f"bytes {start}-"):
                    self._receive(response, start)
                    if (total := span.rpartition("/")[2]).isdigit() and self.size < int(total):
                        raise requests.ConnectionError("the server sent only a part")
                elif span != f"bytes */{start}":  # which says that nothing is missing
                    self.clear()
                    self._attempt()
                return
            response.raise_for_status()
            self._begin(response)
            self._receive(response, 0)

    def _begin(self, response: requests.Response) -> None:
        self.clear()
        version = response.headers.get("ETag", "")
        if not version.startswith('"'):  # If-Range takes no weak tag
            version = response.headers.get("Last-Modified", "")
        if version and "Content-Encoding" not in response.headers:
            files.write_json(self._version, {"url": self._url, "version": version})

    def _receive(self, response: requests.Response, start: int) -> None:
        length = response.headers.get("Content-Length", "")
        total = (start + int(length)) // _MB if length.isdigit() else None
        label, shown = f"MB of {self._url.rpartition('/')[2]} downloaded", start // _MB
        with self.partial.open("ab") as file, Progress(label, total, shown, every_rank=True) as bar:
            for chunk in response.iter_content(1 << 16):
                file.write(chunk)
                bar.advance(file.tell() // _MB - shown)
                shown = file.tell() // _MB
