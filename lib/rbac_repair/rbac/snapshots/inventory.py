"""Which cluster it is, and what exists in it as far as that decides where a permission leads. Names only."""

from __future__ import annotations

import msgspec

from rbac_repair.model.stored import Moment


class Origin(msgspec.Struct, frozen=True):
    """Which cluster was read, and when."""

    time: Moment
    server: str
    uid: str = ""
    """That of the namespace kube-system, which lasts as long as the cluster."""


class Pod(msgspec.Struct, frozen=True):
    """One that has not ended, and has a token of its service account."""

    name: str
    account: str
    node: str = ""


class Contents(msgspec.Struct, frozen=True):
    """Of one namespace. A part that is None was not read, which is not the same as empty."""

    accounts: list[str] | None = None
    tokens: dict[str, str] | None = None
    """The service account of each Secret that holds a token."""
    pods: list[Pod] | None = None
    workloads: dict[str, list[str]] = {}
    """Their names, for each resource that was read, as in `deployments`."""


class Inventory(msgspec.Struct, frozen=True):
    contents: dict[str, Contents] = {}
    levels: dict[str, str] | None = None
    """The Pod Security level that each namespace's label enforces; empty where it has none."""
    webhooks: list[str] | None = None
    """The MutatingWebhookConfigurations."""

    unread: list[str] = []
    """Why parts are missing."""

    def of(self, namespace: str) -> Contents:
        is_absent = self.levels is not None and namespace not in self.levels
        return self.contents.get(namespace, _EMPTY if is_absent else _UNREAD)


_UNREAD = Contents()
_EMPTY = Contents([], {}, [])
NOTHING_READ = Inventory()
