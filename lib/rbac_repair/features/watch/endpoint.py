"""Where the watcher listens, and whom it believes."""

from __future__ import annotations

import hmac
import os
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from rbac_repair.files.disk import PathLike, display_name, expanded, read_text
from rbac_repair.model.command import joined, suggest
from rbac_repair.model.errors import InputError
from rbac_repair.model.redaction import quoted

_SHORTEST_TOKEN = 16


def bound_socket(address: str) -> socket.socket:
    """`HOST:PORT`, or `:PORT` for every address of the machine."""
    host, port = "", None
    with suppress(ValueError):
        parts = urlsplit(f"//{address.strip()}")
        host, port = parts.hostname or "", parts.port
    if port is None or set(address) & set("/@?#"):
        raise InputError(f"{quoted(address)} is not an address with a port. Write it like 127.0.0.1:8443 or :8443.")
    both = not host and socket.has_dualstack_ipv6()
    try:
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        why = os.strerror(number) if number > 0 else "its host is not known"
        raise InputError(f"Cannot listen on {quoted(address)}: {why}.") from None


@dataclass
class Credentials:
    """The watcher's own certificate, and what a sender must show."""

    tls_cert_file: PathLike | None
    tls_private_key_file: PathLike | None
    client_ca_file: PathLike | None
    token_file: PathLike | None

    def __post_init__(self) -> None:
        if not (self.tls_cert_file and self.tls_private_key_file):
            add = suggest("Add {}.", tls_cert_file=True), suggest("Add {} too.", tls_private_key_file=True)
            raise InputError(joined("Audit events are taken only over TLS.", *add))
        if not (self.client_ca_file or self.token_file):
            add = suggest("Add {}.", client_ca_file=True), suggest("Or add {}.", token_file=True)
            raise InputError(joined("Anyone could send made-up events, since no sender has to prove itself.", *add))
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._token = b""
        self.reload()
        if self.client_ca_file:
            try:
                self.tls.load_verify_locations(cadata=_pem_only(read_text(self.client_ca_file)))
            except (ssl.SSLError, ValueError):
                raise InputError(f"{display_name(self.client_ca_file)} holds no certificate in PEM form.") from None
            # Probes and Prometheus show no certificate. One that is shown must be valid.
            self.tls.verify_mode = ssl.CERT_OPTIONAL

    def reload(self) -> None:
        """Take up a renewed certificate or token."""
        files = [expanded(each or "") for each in (self.tls_cert_file, self.tls_private_key_file)]
        try:
            # A pair that is half renewed must not replace the one that works.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.tls):
                context.load_cert_chain(files[0], files[1], password="")
        except OSError as error:
            why = "they are no matching pair in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"Cannot use {' and '.join(map(display_name, files))} for TLS: {why}.") from None
        if self.token_file:
            token = read_text(self.token_file).strip()
            if len(token) < _SHORTEST_TOKEN or len(token.split()) > 1:
                name = display_name(self.token_file)
                raise InputError(
                    f"{name} must hold one token of {_SHORTEST_TOKEN} characters or more, and no other text."
                )
            self._token = token.encode()

    def accepts(self, certificate: object, authorization: str) -> bool:
        """`certificate` is the sender's, if TLS has verified one."""
        scheme, _, offered = authorization.partition(" ")
        by_token = scheme.lower() == "bearer" and hmac.compare_digest(offered.encode(errors="replace"), self._token)
        return bool(certificate or (self._token and by_token))


def _pem_only(text: str) -> str:
    """Bundles often have comments with names that are not ASCII."""
    return text.encode("ascii", errors="ignore").decode()
