"""`gahne init`: writes a first config for a database or a folder of tables."""

import os
import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

from dgl_gahne.config.addresses import check_address, is_server
from dgl_gahne.data.guessing.sources import guess
from dgl_gahne.errors import GahneError
from dgl_gahne.runtime.console import say
from dgl_gahne.storage import files


def _default_name(source: str) -> Path:
    name = urlsplit(source).path if is_server(source) else Path(source).resolve().stem
    return Path((re.sub(r"[^\w-]+", "_", name).strip("_-") or "graph") + ".yaml")


def init(source: str, out: Path | None) -> None:
    try:
        check_address(source)
        out = out or _default_name(source)
    except ValueError as error:
        raise GahneError(f"SOURCE: {error}.") from None
    if out.exists() or out.is_symlink():
        raise GahneError(f"{out} exists. Delete it, or name another file with --out.")
    draft = guess(source)
    if not draft.edges:
        raise GahneError(
            "\n".join([f"Found no ids that link the tables of {source}.", *draft.guesses()])
            + "\nWrite the config by hand: docs/tables.md shows how."
        )
    folder = out.resolve().parent
    if "root" in draft.settings and Path(draft.settings["root"]).is_relative_to(folder):
        draft.settings["root"] = os.path.relpath(draft.settings["root"], folder)
    folder.mkdir(parents=True, exist_ok=True)
    files.write_text(out, draft.as_yaml())
    say("\n".join([f"Guessed from {source}:", *draft.guesses()]))
    say(f"Wrote {out}. Check it, then run: gahne train --config {shlex.quote(str(out))}")
