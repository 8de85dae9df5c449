"""From bytes to text, in blocks of whole lines."""

import io
import json
from collections.abc import Iterator

from dgl_gahne.errors import GahneError

MAX_LINE = 1 << 25  # characters
_BLOCK = 1 << 22


def text_blocks(stream: io.BufferedReader, encoding: str, name: str) -> Iterator[str]:
    """Without a byte-order mark, and with every line ending in a plain newline."""
    if encoding.lower() in ("utf-8", "utf8", "utf_8"):
        encoding = json.detect_encoding(stream.peek(4)[:4])  # follows a byte-order mark
    text, line, block = io.TextIOWrapper(stream, encoding, "surrogateescape"), 1, ""
    try:
        while block := text.read(_BLOCK) + text.readline(MAX_LINE + 1):
            if len(block) - block.rfind("\n", 0, -1) - 1 - block.endswith("\n") > MAX_LINE:
                line += block.count("\n", 0, -1)
                raise GahneError(f"{name}, line {line}: the limit is {MAX_LINE:,} characters.")
            block.encode()  # fails at the first byte that was not decoded, which tells its line
            yield block.removesuffix("\n") + "\n"
            line += block.count("\n")
    except (UnicodeEncodeError, UnicodeDecodeError) as error:
        line += block.count("\n", 0, error.start)
        raise GahneError(
            f"{name}, line {line}: this is not {encoding} text. Save the file as UTF-8, or set the "
            "table's `encoding` (Windows programs write cp1252)."
        ) from error
