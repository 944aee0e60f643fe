"""What the API server asks of a caller who acts as someone else. It logs none of these checks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from rbac_repair.model.request import Request
from rbac_repair.model.subject import AUTHENTICATED, NODE_PREFIX, UNAUTHENTICATED, Subject
from rbac_repair.usage.pure.entry import Impersonated

_AUTHENTICATION = "authentication.k8s.io"


def plain_checks(caller: Request, other: Impersonated) -> Iterator[Request]:
    """Those of the verb `impersonate`. `caller` holds only a user and its groups."""
    ask = replace(caller, verb="impersonate")
    subject = Subject.of_user(other.username)
    is_account = subject.kind == "ServiceAccount"
    yield replace(
        ask, resource="serviceaccounts" if is_account else "users", namespace=subject.namespace, name=subject.name
    )
    # The server adds these groups by itself; an account's only when no group is asked for.
    groups = set(other.groups or ()) - {AUTHENTICATED, UNAUTHENTICATED}
    if not (is_account and groups == set(subject.groups) - {AUTHENTICATED}):
        yield from (replace(ask, resource="groups", name=group) for group in sorted(groups))
    if other.uid:
        yield replace(ask, group=_AUTHENTICATION, resource="uids", name=other.uid)
    for key, values in sorted((other.extra or {}).items()):
        for value in values:
            yield replace(ask, group=_AUTHENTICATION, resource="userextras", subresource=key, name=value)


def constrained_checks(caller: Request, other: Impersonated, constraint: str, request: Request) -> Iterator[Request]:
    """From 1.35: one for the action, and those for the identity. `constraint` is like `impersonate:user-info`."""
    mode = constraint.removeprefix("impersonate:")
    yield replace(request, user=caller.user, groups=caller.groups, verb=f"impersonate-on:{mode}:{request.verb}")
    ask = replace(caller, verb=constraint, group=_AUTHENTICATION)
    if mode == "arbitrary-node":
        yield replace(ask, resource="nodes", name=other.username.removeprefix(NODE_PREFIX))
    elif mode == "associated-node":
        yield replace(ask, resource="nodes")
    else:
        yield from (replace(each, verb=constraint, group=_AUTHENTICATION) for each in plain_checks(caller, other))
