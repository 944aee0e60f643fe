"""The fields that we read of the API server's audit event. Bodies are not among them, so they are never kept."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

from msgspec import Struct, ValidationError, convert, field

from rbac_repair.model.stored import Moment
from rbac_repair.model.subject import RBAC_GROUP

DECISION = "authorization.k8s.io/decision"
OWN_LEASE = "/namespaces/kube-system/leases/apiserver-"


class _Part(Struct, gc=False, rename="camel", omit_defaults=True):
    pass


class User(_Part):
    username: str = ""
    groups: tuple[str, ...] | None = None


class Impersonated(User):
    uid: str = ""
    extra: dict[str, tuple[str, ...]] | None = None


class Status(_Part):
    code: int = 0
    message: str = ""

    @property
    def refuses_impersonation(self) -> bool:
        return " cannot impersonate" in self.message


class Annotations(_Part):
    decision: str = field(default="", name=DECISION)


class Authentication(_Part):
    impersonation_constraint: str = ""


class Entry(_Part):
    """The URL says what was asked. The server fills gaps in objectRef from the body, after it has authorized."""

    verb: str
    user: User
    uri: str = field(default="", name="requestURI")
    stage: str = ""
    impersonated_user: Impersonated | None = None
    authentication_metadata: Authentication | None = None
    response_status: Status | None = None
    annotations: Annotations | None = None
    created: str = field(default="", name="rbac-repair/created")
    """The name of the role or binding that a create made. `complete_url` takes it from objectRef."""


class Target(_Part):
    resource: str = ""
    api_group: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class FullEntry(Entry):
    """With objectRef, for logs whose URLs a pipeline has dropped or masked. It takes half as long again to read."""

    object_ref: Target | None = None
    stage_timestamp: Any = None

    def take_time(self) -> datetime | None:
        """When it was logged. Without its time, the entry equals others like it."""
        text, self.stage_timestamp = self.stage_timestamp, None
        try:
            return convert(text, Moment).astimezone(timezone.utc) if text else None
        except (ValidationError, OverflowError):
            return None

    def own_lease(self) -> str:
        """The name of the Lease, if this is an API server renewing its own."""
        renews = self.verb == "update" and self.user.username == "system:apiserver" and OWN_LEASE in self.uri
        return self.uri.partition("?")[0].rpartition("/")[2] if renews else ""

    def complete_url(self) -> bool:
        """Make the URL from objectRef if it lacks what that holds. Returns whether it did."""
        target, self.object_ref = self.object_ref, None
        if not target or not target.resource:
            return False
        if self.verb == "create" and target.api_group == RBAC_GROUP:
            self.created = target.name
        name = "" if self.verb in ("create", "deletecollection") and not target.subresource else target.name
        namespace = "" if self.verb in ("create", "update", "patch") else target.namespace
        uri = self.uri
        has_target = target.api_group in uri and f"/{target.resource}" in uri and target.subresource in uri
        if uri.startswith("/api") and ((has_target and namespace in uri and name in uri) or "%" in uri):
            return False
        root = f"/apis/{target.api_group}/v1" if target.api_group else "/api/v1"
        scope = f"/namespaces/{target.namespace}" if target.namespace else ""
        self.uri = quote(f"{root}{scope}/{target.resource}/{name}/{target.subresource}", errors="replace")
        return True
