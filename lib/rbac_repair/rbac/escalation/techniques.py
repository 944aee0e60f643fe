"""What one identity can do to get another's credentials, and what each identity is exposed to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rbac_repair.model.objects import HOME, Ref
from rbac_repair.model.subject import ALL_NODES, MASTERS, Subject
from rbac_repair.rbac.escalation.holdings import EVERYTHING, WORKLOADS, Holdings, Ways
from rbac_repair.rbac.snapshots.inventory import Contents, Inventory

_CSR = "certificatesigningrequests"
_SIGNERS = {"kubernetes.io/kube-apiserver-client": "certificate", "kubernetes.io/kube-apiserver-client-kubelet": "node"}
_INTO_PODS = {
    "open pods/exec": "exec into {pod}",
    "edit pods/ephemeralcontainers": "add an ephemeral container to {pod}",
    "edit pods": "change the image of {pod}",
}


class Door(NamedTuple):
    """Where a move leads. Moves and identities meet here, so that the work grows with their sum, not their product."""

    kind: str
    namespace: str = ""
    name: str = ""


class Gain(NamedTuple):
    """A role that an identity has given itself. Without a role, it is every permission in the namespace."""

    role: Ref | None
    namespace: str


ADMIN = Door("admin")
ANY_KUBELET = Door("any kubelet")
"""Leads to admin where no pod is known to: a node's credentials are more than its pods' tokens."""


class Move(NamedTuple):
    kind: str
    text: str
    """Words that follow "it can". `{who}`, `{pod}` and `{secret}` are filled in from where it leads."""
    to: Door | Gain
    needs: tuple[Ways, ...]
    through: Ways = ()
    """The binding by which a changed role comes back to it."""
    assumes: str = ""
    changes: tuple[str, str] | None = None
    """The resource and name of an object that must exist for it; an empty name stands for any."""
    about: str = ""
    """The role for `{role}`."""


class Opening(NamedTuple):
    door: Door
    thing: str = ""
    """The pod or Secret behind it."""
    assumes: str = ""


def moves_in(held: Holdings, namespace: str) -> Iterator[Move]:
    """Towards the service accounts of the namespace, or of all. A move with a need that is not met is of no use."""
    for name in held.names("impersonate serviceaccounts"):
        ways = held.ways("impersonate serviceaccounts", name)
        yield Move("impersonate", "impersonate {who}", Door("name", namespace, name), (ways,))
    for move in _for_accounts(held, namespace):
        yield move
        if (making := held.creating("serviceaccounts")) and isinstance(move.to, Door):
            text = f"create the missing service account, and {move.text}"
            yield move._replace(text=text, to=move.to._replace(kind="missing"), needs=move.needs + making)
    for name in held.names("read secrets"):
        ways = held.ways("read secrets", name)
        yield Move("secret", "read the token of {who} in {secret}", Door("secret", namespace, name), (ways,))
    if namespace in ("", HOME) and (making := held.creating("secrets")):
        text = f"create a bootstrap token in {HOME} and join {{who}}"
        assumes = "the API server accepts bootstrap tokens"
        yield Move("secret", text, Door("bootstrap", namespace), making, assumes=assumes)
    for power, text in _INTO_PODS.items():
        for name in held.names(power):
            door = Door("pod", namespace, name)
            yield Move("exec", f"{text}, which runs as {{who}}", door, (held.ways(power, name),))


def _for_accounts(held: Holdings, namespace: str) -> Iterator[Move]:
    """Those that need the account to exist."""
    anyone = Door("account", namespace)
    for name in held.names("create serviceaccounts/token"):
        ways = held.ways("create serviceaccounts/token", name)
        yield Move("token", "create a token for {who}", anyone._replace(name=name), (ways,))
    for name in held.names("read secrets"):
        if making := held.creating("secrets", name):
            needs = (*making, held.ways("read secrets", name))
            yield Move("secret", "create a token Secret for {who} and read it", anyone, needs)
    for resource in ("pods", "jobs", *WORKLOADS):
        if making := held.creating(resource):
            yield Move("workload", f"create {resource} that run as {{who}}", anyone, making)
        for name in held.names(f"edit {resource}") if resource in WORKLOADS else ():
            needs = (held.ways(f"edit {resource}", name),)
            yield Move("workload", f"change {resource} to run as {{who}}", anyone, needs, changes=(resource, name))


def cluster_moves(held: Holdings, as_an_account: Ways) -> Iterator[Move]:
    """`as_an_account` lets it impersonate some service account, in whichever namespace."""
    yield Move("direct", "do anything", ADMIN, (held.ways(EVERYTHING),))
    as_someone = as_an_account
    for name in held.names("impersonate users"):
        ways = held.ways("impersonate users", name)
        # The server asks about such a name as a service account.
        if Subject.of_user(name).kind == "User":
            as_someone = ways + as_someone
            yield Move("impersonate", "impersonate {who}", Door("user", "", name), (ways,))
    for name in held.names("impersonate groups"):
        needs = held.ways("impersonate groups", name), as_someone
        yield Move("impersonate", "impersonate a member of {who}", Door("group", "", name), needs)
    yield from _certificates(held)
    for name in held.names("open nodes/proxy"):
        proxying = (held.ways("open nodes/proxy", name),)
        text = "run commands through nodes/proxy in {pod}, which runs as {who}"
        yield Move("node-proxy", text, Door("kubelet", "", name), proxying)
        assumes = "some pod or file on those nodes holds an admin's credentials, as on a control plane node"
        yield Move("node-proxy", "run commands in pods through nodes/proxy", ANY_KUBELET, proxying, assumes=assumes)
    yield from _webhooks(held)


def _certificates(held: Holdings) -> Iterator[Move]:
    asking = held.ways(f"create {_CSR}")
    text = "request a node's client certificate, which is approved automatically, and join {who}"
    yield Move("certificate", text, Door("node"), (asking, held.ways(f"create {_CSR}/nodeclient")))
    for name in held.names(f"edit {_CSR}/approval"):
        for signer, door in _SIGNERS.items():
            signing = held.ways("approve signers", signer) + held.ways("approve signers", "kubernetes.io/*")
            needs = asking, held.ways(f"edit {_CSR}/approval", name), signing
            yield Move("certificate", "request and approve a client certificate for {who}", Door(door), needs)


def _webhooks(held: Holdings) -> Iterator[Move]:
    resource = "mutatingwebhookconfigurations"
    text = "a mutating webhook that rewrites other people's roles and bindings"
    assumes = "an admin or a controller later writes one"
    if making := held.creating(resource):
        yield Move("webhook", f"register {text}", ADMIN, making, assumes=assumes)
    for name in held.names(f"edit {resource}"):
        needs = (held.ways(f"edit {resource}", name),)
        yield Move("webhook", f"take over {text}", ADMIN, needs, assumes=assumes, changes=(resource, name))


NODE_AUTHORIZER = Move("node", "get the token of {who} as the node of {pod}", Door("kubelet"), ())


def openings(subject: Subject, inventory: Inventory) -> Iterator[Opening]:
    """The doors that lead to this identity."""
    # Admission refuses a certificate request for that one group.
    if subject != Subject("Group", MASTERS):
        yield Opening(Door("certificate"))
    if subject == ALL_NODES or subject.is_node:
        yield Opening(Door("node"))
    if subject.kind == "Group" and f"{subject.name}:".startswith("system:bootstrappers:"):
        yield from (Opening(Door("bootstrap", namespace)) for namespace in (HOME, ""))
    if subject.kind != "ServiceAccount":
        yield from (Opening(Door(subject.kind.lower(), "", name)) for name in (subject.name, ""))
        return
    for (kind, _, name), thing, assumes in _account_openings(subject.name, inventory.of(subject.namespace)):
        for namespace in ("",) if kind == "kubelet" else (subject.namespace, ""):
            yield from (Opening(Door(kind, namespace, each), thing, assumes) for each in dict.fromkeys((name, "")))


def _account_openings(account: str, contents: Contents) -> Iterator[Opening]:
    yield Opening(Door("name", "", account))
    if contents.accounts is not None and account not in contents.accounts:
        yield Opening(Door("missing", "", account))
        return
    yield Opening(Door("account", "", account), "", "that account exists" if contents.accounts is None else "")
    if contents.tokens is None:
        yield Opening(Door("secret"), "", "such a Secret exists")
    for secret, owner in (contents.tokens or {}).items():
        if owner == account:
            yield Opening(Door("secret", "", secret), secret)
    if contents.pods is None:
        yield from (Opening(Door(kind), "", "such a pod exists") for kind in ("pod", "kubelet"))
    for pod in contents.pods or ():
        if pod.account == account:
            yield Opening(Door("pod", "", pod.name), pod.name)
            if pod.node:
                yield Opening(Door("kubelet", "", pod.node), pod.name)
