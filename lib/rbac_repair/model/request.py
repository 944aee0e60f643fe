"""One question to an authorizer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """Who asks to do what. A request has either a `resource` or a non-resource `path`."""

    user: str = ""
    groups: tuple[str, ...] = ()
    verb: str = ""
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    path: str = ""


def in_order(requests: Iterable[Request]) -> list[Request]:
    """Grouped by who makes them."""
    return sorted(requests, key=lambda each: (each.user, each.namespace, each.path, *_target(each), each.groups))


def _target(request: Request) -> tuple[str, ...]:
    return request.group, request.resource, request.subresource, request.name, request.verb
