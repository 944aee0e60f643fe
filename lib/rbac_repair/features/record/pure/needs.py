"""From what a program sent to what it needs, including the checks that no URL shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from rbac_repair.features.record.pure.exchange import Exchange
from rbac_repair.model.objects import BINDING_KINDS, RBAC_KINDS, Obj, Ref, dig, role_of
from rbac_repair.model.permission import Permission, expand, minimal
from rbac_repair.model.rbac_shape import shape_fault
from rbac_repair.model.request import Request
from rbac_repair.model.subject import RBAC_GROUP
from rbac_repair.rbac.evaluation.urls import request_of_url
from rbac_repair.rbac.messages.denial import request_of_message

_STREAMS = ("exec", "attach", "portforward")
_WRITES = ("create", "update", "patch")


class Recording:
    """Nothing of a body is kept but the names of generated objects and the rules of roles."""

    def __init__(self) -> None:
        self.calls = 0
        self.escalations: set[Permission] = set()
        """Writes of roles and bindings that were refused for their content."""
        self._used: set[Permission] = set()
        self._refused: set[Permission] = set()
        self._generated: set[tuple[str, str, str]] = set()
        self._written_roles: set[Ref] = set()
        self._bound: set[tuple[Ref, str]] = set()

    def add(self, exchange: Exchange) -> None:
        request = request_of_url(exchange.method, exchange.url)
        if not request.verb:
            return
        self.calls += 1
        needed = set(_permissions(request, exchange))
        self._used |= needed
        if exchange.status == 403:
            message = str(dig(_json(exchange.reply), "message"))
            if "attempting to grant RBAC" in message:
                self.escalations.add(Permission.of(request))
            elif "admission webhook" not in message and request_of_message(message):
                self._refused |= needed
        elif 200 <= exchange.status < 300 and request.resource:
            self._learn(request, exchange.reply)

    @property
    def used(self) -> set[Permission]:
        """All that it takes to do the same again, whether or not it was allowed this time."""
        binds = (
            Permission("bind", RBAC_GROUP, f"{role.kind.lower()}s", role.name, namespace)
            for role, namespace in self._bound
            if role not in self._written_roles
        )
        return self._repeatable([*self._used, *binds])

    @property
    def refused(self) -> set[Permission]:
        return self._repeatable(self._refused)

    def _repeatable(self, permissions: Iterable[Permission]) -> set[Permission]:
        """A name that the server made up will be another next time."""
        return minimal(
            each._replace(name="")
            if (each.group, each.resource.partition("/")[0], each.name) in self._generated
            else each
            for each in permissions
        )

    def _learn(self, request: Request, reply: bytes) -> None:
        if b'"generateName"' in reply:
            for obj in _objects_in(reply):
                if dig(obj, "metadata", "generateName"):
                    self._generated.add((request.group, request.resource, str(dig(obj, "metadata", "name"))))
        if request.group == RBAC_GROUP and request.verb in _WRITES and (written := _rbac_object(reply)):
            ref = Ref.of(written)
            if ref.kind in BINDING_KINDS:
                self._bound.add((role_of(written), ref.namespace))
            elif written.get("aggregationRule"):
                self._used.add(Permission.of(request)._replace(verb="escalate"))
            else:
                # The server lets only those write a role who hold its rules, and those may bind it too.
                self._used |= expand(written.get("rules"), ref.namespace)
                self._written_roles.add(ref)


def _permissions(request: Request, exchange: Exchange) -> Iterator[Permission]:
    permission = Permission.of(request)
    yield permission
    if request.resource == "pods" and request.subresource in _STREAMS:
        # Which of the two is asked for depends on the protocol and on the server's version.
        yield from (permission._replace(verb=verb) for verb in ("get", "create"))
    applies = request.verb == "patch" and exchange.content_type.startswith("application/apply-patch")
    if not request.subresource and (applies or (request.verb == "update" and exchange.status == 201)):
        yield permission._replace(verb="create")


def _objects_in(reply: bytes) -> Iterator[Any]:
    """Of a single object, a list, a table or a watch."""
    whole = _json(reply)
    for value in [whole] if whole else map(_json, reply.splitlines()):
        inner = dig(value, "object") or value
        parts = dig(inner, "items") or dig(inner, "rows")
        for part in parts if isinstance(parts, list) else [inner]:
            yield dig(part, "object") or part


def _rbac_object(reply: bytes) -> Obj | None:
    obj: Obj | None = _json(reply)
    return obj if obj and dig(obj, "kind") in RBAC_KINDS and not shape_fault(obj) else None


def _json(content: bytes) -> Any:
    try:
        return msgspec.json.decode(content)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
