"""Users, groups and service accounts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rbac_repair.model.component import DNS_LABEL
from rbac_repair.model.errors import InputError
from rbac_repair.model.redaction import quoted

RBAC_GROUP = "rbac.authorization.k8s.io"
ACCOUNT_PREFIX = "system:serviceaccount:"
NODE_PREFIX = "system:node:"
ANONYMOUS = "system:anonymous"
AUTHENTICATED = "system:authenticated"
UNAUTHENTICATED = "system:unauthenticated"
ACCOUNTS = "system:serviceaccounts"
MASTERS = "system:masters"
NODES = "system:nodes"


class Subject(NamedTuple):
    """What a binding names. `kind` is User, Group or ServiceAccount."""

    kind: str
    name: str
    namespace: str = ""

    @classmethod
    def of_user(cls, user: str) -> Subject:
        """The subject behind a user name as Kubernetes prints it."""
        if user.startswith(ACCOUNT_PREFIX):
            parts = user.removeprefix(ACCOUNT_PREFIX).split(":")
            if len(parts) == 2 and all(parts):
                return cls("ServiceAccount", parts[1], parts[0])
        return cls("User", user)

    @classmethod
    def parse(cls, text: str) -> Subject:
        """Read what a person typed: a user name or `group:NAME`."""
        text = text.strip()
        subject = cls("Group", text.removeprefix("group:")) if text.startswith("group:") else cls.of_user(text)
        if not subject.name or (subject.kind == "User" and text.startswith(ACCOUNT_PREFIX)):
            raise InputError(
                f"{quoted(text)} is not a subject. Give a user name, {ACCOUNT_PREFIX}NAMESPACE:NAME or group:NAME."
            )
        return subject

    @classmethod
    def of_entry(cls, entry: Mapping[str, Any], binding_namespace: str = "") -> Subject:
        """The subject behind one entry of a binding's `subjects`."""
        kind, name = entry.get("kind") or "", entry.get("name") or ""
        if kind == "ServiceAccount":
            return cls(kind, name, entry.get("namespace") or binding_namespace)
        return cls.of_user(name) if kind == "User" else cls(kind, name)

    def entry(self) -> dict[str, str]:
        """This subject as an entry of a binding's `subjects`."""
        if self.kind == "ServiceAccount":
            return {"kind": self.kind, "name": self.name, "namespace": self.namespace}
        return {"apiGroup": RBAC_GROUP, "kind": self.kind, "name": self.name}

    @property
    def user(self) -> str:
        """The name that it authenticates as; a group has none."""
        if self.kind == "ServiceAccount":
            return f"{ACCOUNT_PREFIX}{self.namespace}:{self.name}"
        return self.name if self.kind == "User" else ""

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that its name alone shows it to be in."""
        if self.kind == "ServiceAccount":
            return (ACCOUNTS, f"{ACCOUNTS}:{self.namespace}", AUTHENTICATED)
        if self.is_anonymous:
            return (UNAUTHENTICATED,)
        if self.kind == "Group":
            wider = (ACCOUNTS,) if self.name.startswith(f"{ACCOUNTS}:") else ()
            return tuple(dict.fromkeys((self.name, *wider, AUTHENTICATED)))
        return (NODES, AUTHENTICATED) if self.is_node else (AUTHENTICATED,)

    @property
    def is_anonymous(self) -> bool:
        return (self.kind, self.name) in {("User", ANONYMOUS), ("Group", UNAUTHENTICATED)}

    @property
    def is_everyone(self) -> bool:
        return self.is_anonymous or (self.kind == "Group" and self.name in {AUTHENTICATED, ACCOUNTS})

    @property
    def is_default_account(self) -> bool:
        """Whether it is, or includes, the account of every pod that names none."""
        if self.kind == "Group":
            return self.name.startswith(f"{ACCOUNTS}:")
        return self.kind == "ServiceAccount" and self.name == "default"

    @property
    def accounts_namespace(self) -> str | None:
        """Where the service accounts are that it stands for: empty for everywhere, and None for nowhere."""
        if self.is_everyone:
            return None if self.is_anonymous else ""
        name = self.namespace or (self.name.removeprefix(f"{ACCOUNTS}:") if self.is_default_account else "")
        return name if DNS_LABEL.fullmatch(name) else None

    @property
    def is_node(self) -> bool:
        return self == ALL_NODES or (self.kind == "User" and self.name.startswith(NODE_PREFIX))

    def __str__(self) -> str:
        return f"group:{self.name}" if self.kind == "Group" else self.user


class Identity(NamedTuple):
    """One authenticated caller."""

    user: str
    groups: tuple[str, ...]


ALL_NODES = Subject("Group", NODES)


def parse_subjects(given: str | Iterable[str]) -> tuple[Subject, ...]:
    """A user's name may hold commas and spaces, so one text is one subject."""
    return tuple(map(Subject.parse, [given] if isinstance(given, str) else given))
