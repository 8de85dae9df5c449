"""Picks the network interface on which gloo listens, where its own choice would be unreachable.

gloo advertises the address of the host's name. Debian and Ubuntu resolve that to 127.0.1.1.
"""

import ipaddress
import os
import socket
from collections.abc import Iterable
from contextlib import suppress

import psutil

INTERFACE_VARIABLE = "GLOO_SOCKET_IFNAME"


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def address_towards(host: str) -> str:
    """This host's address on the route to `host`, or "" if that is loopback or there is none."""
    with suppress(OSError):
        for family, kind, _, _, target in socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM):
            with suppress(OSError), socket.socket(family, kind) as probe:
                probe.connect(target)  # looks up the route, and sends nothing
                own: str = probe.getsockname()[0]
                return "" if _is_loopback(own) else own
    return ""


def _name_is_reachable() -> bool:
    try:
        found = socket.getaddrinfo(socket.gethostname(), None, type=socket.SOCK_STREAM)
    except OSError:
        return False  # gloo then falls back to loopback
    return not _is_loopback(str(found[0][4][0]))


def choose_interface(peers: Iterable[str]) -> None:
    """Point gloo to the interface that leads to the first of `peers` beyond loopback."""
    if os.environ.get(INTERFACE_VARIABLE) or _name_is_reachable():
        return
    own = next(filter(None, map(address_towards, filter(None, peers))), None)
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address.partition("%")[0] == own for entry in entries):
            os.environ[INTERFACE_VARIABLE] = name
            return
