"""What a stream takes beyond the one request for it that a log shows."""

from __future__ import annotations

from dataclasses import replace

from rbac_repair.model.request import Request
from rbac_repair.model.version import Version


def needs_list(verb: str, subresource: str) -> bool:
    """A watch is renewed for weeks after its list has left the log, and its client lists again at its next restart."""
    return verb == "watch" and not subresource


def second_check(request: Request, version: str = "") -> Request | None:
    """From 1.35, exec, attach and port-forward over WebSocket take `create` too. So they do in an unknown version."""
    opens = request.subresource in ("exec", "attach", "portforward") and request.verb == "get"
    if not opens or (request.group, request.resource) != ("", "pods"):
        return None
    known = Version.read(version)
    return None if known and known.series < (1, 35) else replace(request, verb="create")
