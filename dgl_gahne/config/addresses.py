"""Where a table is kept: in a file, or on a server whose address must hold no password."""

import re
from typing import Annotated
from urllib.parse import parse_qsl

from pydantic import AfterValidator

_URL = re.compile(r"\s*[A-Za-z][\w+:.-]*://")


def is_server(address: str) -> bool:
    return address.startswith(("postgresql://", "postgres://"))


def check_address(address: str) -> str:
    """The messages never repeat the address, since it may hold the password."""
    if re.search(r"(?i)(^|\s)password\s*=", address) or (
        _URL.match(address) and not is_server(address)
    ):
        raise ValueError("expected a file's name, or an address like postgresql://user@host/name")
    if is_server(address):
        rest = address.partition("://")[2]
        keys = [key.lower() for key, _ in parse_qsl(rest.partition("?")[2])]
        # A user's name may hold an @, and a password a / or a ?.
        in_front = re.match(r"[^/@]*:.*@|[^?]*:([^?]*|[^=]*)@", rest)
        if in_front or any("password" in k or "secret" in k for k in keys):
            raise ValueError(
                "the address holds a password, which would be stored with the run. Take it out, "
                "and set the environment variable PGPASSWORD"
            )
    return address


Address = Annotated[str, AfterValidator(check_address)]
