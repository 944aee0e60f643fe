"""A request for permissions, as it is kept in a ConfigMap."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec

from rbac_repair.changes.grants.pure.requester import Requester
from rbac_repair.model.component import DNS_LABEL
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import HOME, Obj, Ref, dig, our_labels
from rbac_repair.model.permission import Need, Permission
from rbac_repair.model.stored import Moment, read_record, record_text
from rbac_repair.model.subject import Subject

VERSION = 1
KEY = "request.json"
_NAME = "rbac-repair-request-"
_LONGEST_TEXT = 512


class Ask(NamedTuple):
    """A need that was refused, with the groups that its subject had then and how often it happened."""

    need: Need
    groups: tuple[str, ...] = ()
    times: int = 1
    beside: Permission | None = None
    """What was refused, if this only belongs to the same job."""


class Denial(msgspec.Struct, frozen=True):
    by: str
    at: Moment
    reason: str = ""


class PermissionRequest(msgspec.Struct, frozen=True, kw_only=True):
    """The ID covers the subject, the permissions and the requester. The rest is the word of whoever wrote it."""

    version: int = VERSION
    subject: Subject
    permissions: tuple[Permission, ...]
    state: Literal["pending", "denied"] = "pending"
    risk: tuple[str, ...] = ()
    """For whoever reads the ConfigMap. It is never read back."""
    groups: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    count: int = 1
    first_seen: Moment
    last_seen: Moment
    denial: Denial | None = None
    requester: Requester | None = None
    companions: tuple[Permission, ...] = ()
    """Those of the permissions that were not refused themselves."""

    @property
    def refused(self) -> set[Permission]:
        """Once these are allowed, nobody is waiting for the request."""
        return set(self.permissions).difference(self.companions) or set(self.permissions)

    @property
    def id(self) -> str:
        return request_id(self.subject, self.permissions, self.requester)

    def config_map(self, present: Obj | None = None) -> Obj:
        metadata = {"name": request_ref(self.id).name, "namespace": HOME, "labels": our_labels("request")}
        fresh = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        return {**(present or fresh), "data": {KEY: record_text(self)}}


def request_id(subject: Subject, permissions: Iterable[Permission], requester: Requester | None = None) -> str:
    """128 bits, because whoever files a request chooses its content and could search for two with one ID."""
    asker = msgspec.structs.astuple(requester) if requester else ()
    content = json.dumps([subject, sorted(set(permissions)), *asker], separators=(",", ":"))
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def request_ref(identifier: str) -> Ref:
    return Ref("ConfigMap", HOME, f"{_NAME}{identifier}")


def id_in_name(config_map: Obj) -> str:
    return Ref.of(config_map).name.removeprefix(_NAME)


def read_request(config_map: Obj) -> PermissionRequest:
    """Raises unless the ConfigMap holds exactly what its name is the digest of."""
    holder = f"The request {id_in_name(config_map)}"
    request = read_record(dig(config_map, "data", KEY), PermissionRequest, VERSION, holder)
    if request_ref(request.id) != Ref.of(config_map):
        raise InputError(f"{holder} has been edited: its subject and permissions no longer match its ID.")
    if not request.permissions or not all(is_grantable(request.subject, each) for each in request.permissions):
        raise InputError(f"{holder} asks for something that no RBAC rule can express.")
    return request


def is_grantable(subject: Subject, permission: Permission) -> bool:
    """Whether a role and a binding can say exactly this, and it reads on a screen as what it is."""
    if not all(len(text) <= _LONGEST_TEXT and text.isprintable() for text in (*subject, *permission)):
        return False
    if subject not in (Subject("Group", subject.name), Subject.of_user(subject.user)) or not subject.name:
        return False
    if subject.kind == "User" and subject.name.startswith("group:"):
        return False
    if permission.path:
        return bool(permission.verb) and permission == Permission(permission.verb, path=permission.path)
    namespace = permission.namespace
    return bool(permission.verb and permission.resource and (not namespace or DNS_LABEL.fullmatch(namespace)))
