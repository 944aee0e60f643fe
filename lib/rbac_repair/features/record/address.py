"""The address on which the relay listens."""

from __future__ import annotations

import ipaddress
import os
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from rbac_repair.model.command import suggest
from rbac_repair.model.errors import InputError
from rbac_repair.model.redaction import quoted

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def parse_address(text: str) -> tuple[Address, int]:
    """An IP address, with or without a port. Port 0 stands for any that is free."""
    if not (text := text.strip()):
        raise InputError(
            suggest("Name an address of this machine that pods and the API server reach with {}.", listen=True)
        )
    with suppress(ValueError):
        parts = urlsplit(f"//[{text}]" if text.count(":") > 1 and "[" not in text else f"//{text}")
        address = ipaddress.ip_address(parts.hostname or "")
        if not (address.is_unspecified or address.is_multicast or set(text) & set("/@?#%")):
            return address, parts.port or 0
    raise InputError(
        f"{quoted(text)} is not one IP address that pods can call. Write it like 10.0.0.5 or 10.0.0.5:8443."
    )


def listen_on(address: Address, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (str(address), port), family=socket.AF_INET6 if address.version == 6 else socket.AF_INET
        )
    except OSError as error:
        why = os.strerror(error.errno) if error.errno else "it cannot be bound"
        raise InputError(
            f"Cannot listen on {address}: {why}. Name an address of this machine, and a free port."
        ) from None
