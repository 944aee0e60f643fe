"""Which requests a person means, and the digest that ties a decision to what they were shown."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

from rbac_repair.changes.requests.pure.queue import Queue
from rbac_repair.changes.requests.pure.record import PermissionRequest, request_ref
from rbac_repair.model.command import Text, joined, run, suggest
from rbac_repair.model.component import DNS_LABEL
from rbac_repair.model.errors import InputError
from rbac_repair.model.redaction import quoted
from rbac_repair.model.subject import Subject
from rbac_repair.model.user_input import parse_list
from rbac_repair.model.words import first_few

_WHOLE = 32
_SHORTEST = 4


@dataclass(frozen=True)
class Selector:
    """Requests by their IDs or the starts of those; or else those of a subject, of a namespace, or all."""

    ids: tuple[str, ...] = ()
    subject: Subject | None = None
    namespace: str = ""

    @classmethod
    def parse(cls, ids: str | Iterable[str], subject: str | None, namespace: str | None) -> Selector:
        """An empty subject or namespace is an error: a script's unset variable must not select everything."""
        starts = tuple(dict.fromkeys(map(_checked, parse_list(ids))))
        if starts and (subject is not None or namespace is not None):
            raise InputError("Select requests either by ID, or by subject and namespace.")
        if namespace is not None and not DNS_LABEL.fullmatch(namespace.strip()):
            raise InputError(f"{quoted(namespace)} is not the name of a namespace.")
        return cls(starts, None if subject is None else Subject.parse(subject), (namespace or "").strip())

    @property
    def is_whole(self) -> bool:
        """Whether it is whole IDs. Each is a digest of its request, so nothing else can come to match it."""
        return bool(self.ids) and all(len(each) == _WHOLE for each in self.ids)

    def choose(self, queue: Queue, settled: Container[str], *, denied: bool = False) -> list[str]:
        """The IDs. One that is named counts whatever its state."""
        if self.ids:
            return list(dict.fromkeys(_completed(start, queue) for start in self.ids))
        chosen = (
            request
            for identifier, request in queue.requests.items()
            if identifier not in settled and (denied or request.state == "pending") and self._includes(request)
        )
        return [request.id for request in sorted(chosen, key=lambda each: (each.subject, each.permissions))]

    def suggest(self, template: str, name: str, **options: str | bool) -> Text:
        """A sentence with the command `name` for the same requests."""
        subject = str(self.subject) if self.subject else ""
        return suggest(template, name, ",".join(self.ids), subject=subject, namespace=self.namespace, **options)

    def _includes(self, request: PermissionRequest) -> bool:
        within = {each.namespace for each in request.permissions} == {self.namespace}
        in_namespace = not self.namespace or within or request.subject.namespace == self.namespace
        return in_namespace and self.subject in (None, request.subject)


def digest_of(queue: Queue, identifiers: Iterable[str]) -> str:
    """It changes when a request is added, removed or denied. The letter keeps Juju from reading it as a number."""
    content = sorted((identifier, identifier in queue.pending) for identifier in identifiers)
    return f"d{hashlib.sha256(repr(content).encode()).hexdigest()[:_WHOLE]}"


def checked_digest(text: str) -> str:
    digest = text.strip().lower()
    if not re.fullmatch(rf"d[0-9a-f]{{{_WHOLE}}}", digest):
        raise InputError(joined(f"{quoted(text)} is not the digest of a listing.", run("requests")))
    return digest


def unknown_id(start: str) -> InputError:
    message = f"No request has the ID {start}; it may already have been approved or removed."
    return InputError(joined(message, run("requests")))


def _checked(text: str) -> str:
    start = text.lower().removeprefix(request_ref("").name)
    if not re.fullmatch(rf"[0-9a-f]{{{_SHORTEST},{_WHOLE}}}", start):
        message = f"{quoted(text)} is not the whole ID of a request, nor {_SHORTEST} or more of its first characters."
        raise InputError(joined(message, run("requests")))
    return start


def _completed(start: str, queue: Queue) -> str:
    matches = sorted(identifier for identifier in queue.stored if identifier.startswith(start))
    if not matches:
        raise unknown_id(start)
    if len(matches) > 1:
        raise InputError(f"More than one request's ID starts with {start}: {first_few(matches)}. Give more of it.")
    return matches[0]
