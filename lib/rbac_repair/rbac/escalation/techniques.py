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


class Target(NamedTuple):
    """Where a technique leads. Techniques and identities meet here, so the work grows only with their sum."""

    kind: str
    namespace: str = ""
    name: str = ""


class Gain(NamedTuple):
    """A role that an identity has given itself. Without a role, it is every permission in the namespace."""

    role: Ref | None
    namespace: str


ADMIN = Target("admin")
ANY_KUBELET = Target("any kubelet")
"""Leads to admin where no pod is known to: a node's credentials are more than its pods' tokens."""


class Technique(NamedTuple):
    kind: str
    text: str
    """Words that follow "it can". `{who}`, `{pod}` and `{secret}` are filled in from where it leads."""
    to: Target | Gain
    needs: tuple[Ways, ...]
    through: Ways = ()
    """The binding by which a changed role comes back to it."""
    assumes: str = ""
    changes: tuple[str, str] | None = None
    """The resource and name of an object that must exist for it; an empty name stands for any."""
    about: str = ""
    """The role for `{role}`."""


class Opening(NamedTuple):
    target: Target
    thing: str = ""
    """The pod or Secret behind it."""
    assumes: str = ""


def techniques_in(held: Holdings, namespace: str) -> Iterator[Technique]:
    """Towards the service accounts of the namespace, or of all. A technique is of use only if its needs are met."""
    for name in held.names("impersonate serviceaccounts"):
        ways = held.ways("impersonate serviceaccounts", name)
        yield Technique("impersonate", "impersonate {who}", Target("name", namespace, name), (ways,))
    for technique in _for_accounts(held, namespace):
        yield technique
        if (making := held.creating("serviceaccounts")) and isinstance(technique.to, Target):
            text = f"create the missing service account, and {technique.text}"
            yield technique._replace(
                text=text, to=technique.to._replace(kind="missing"), needs=technique.needs + making
            )
    for name in held.names("read secrets"):
        ways = held.ways("read secrets", name)
        yield Technique("secret", "read the token of {who} in {secret}", Target("secret", namespace, name), (ways,))
    if namespace in ("", HOME) and (making := held.creating("secrets")):
        text = f"create a bootstrap token in {HOME} and join {{who}}"
        assumes = "the API server accepts bootstrap tokens"
        yield Technique("secret", text, Target("bootstrap", namespace), making, assumes=assumes)
    for ability, text in _INTO_PODS.items():
        for name in held.names(ability):
            target = Target("pod", namespace, name)
            yield Technique("exec", f"{text}, which runs as {{who}}", target, (held.ways(ability, name),))


def _for_accounts(held: Holdings, namespace: str) -> Iterator[Technique]:
    """Those that need the account to exist."""
    anyone = Target("account", namespace)
    for name in held.names("create serviceaccounts/token"):
        ways = held.ways("create serviceaccounts/token", name)
        yield Technique("token", "create a token for {who}", anyone._replace(name=name), (ways,))
    for name in held.names("read secrets"):
        if making := held.creating("secrets", name):
            needs = (*making, held.ways("read secrets", name))
            yield Technique("secret", "create a token Secret for {who} and read it", anyone, needs)
    for resource in ("pods", "jobs", *WORKLOADS):
        if making := held.creating(resource):
            yield Technique("workload", f"create {resource} that run as {{who}}", anyone, making)
        for name in held.names(f"edit {resource}") if resource in WORKLOADS else ():
            needs = (held.ways(f"edit {resource}", name),)
            yield Technique("workload", f"change {resource} to run as {{who}}", anyone, needs, changes=(resource, name))


def cluster_techniques(held: Holdings, as_an_account: Ways) -> Iterator[Technique]:
    """`as_an_account` lets it impersonate some service account, in whichever namespace."""
    yield Technique("direct", "do anything", ADMIN, (held.ways(EVERYTHING),))
    as_someone = as_an_account
    for name in held.names("impersonate users"):
        ways = held.ways("impersonate users", name)
        # The server asks about such a name as a service account.
        if Subject.of_user(name).kind == "User":
            as_someone = ways + as_someone
            yield Technique("impersonate", "impersonate {who}", Target("user", "", name), (ways,))
    for name in held.names("impersonate groups"):
        needs = held.ways("impersonate groups", name), as_someone
        yield Technique("impersonate", "impersonate a member of {who}", Target("group", "", name), needs)
    yield from _certificates(held)
    for name in held.names("open nodes/proxy"):
        proxying = (held.ways("open nodes/proxy", name),)
        text = "run commands through nodes/proxy in {pod}, which runs as {who}"
        yield Technique("node-proxy", text, Target("kubelet", "", name), proxying)
        assumes = "some pod or file on those nodes holds an admin's credentials, as on a control plane node"
        yield Technique(
            "node-proxy", "run commands in pods through nodes/proxy", ANY_KUBELET, proxying, assumes=assumes
        )
    yield from _webhooks(held)


def _certificates(held: Holdings) -> Iterator[Technique]:
    asking = held.ways(f"create {_CSR}")
    text = "request a node's client certificate, which is approved automatically, and join {who}"
    yield Technique("certificate", text, Target("node"), (asking, held.ways(f"create {_CSR}/nodeclient")))
    for name in held.names(f"edit {_CSR}/approval"):
        for signer, target in _SIGNERS.items():
            signing = held.ways("approve signers", signer) + held.ways("approve signers", "kubernetes.io/*")
            needs = asking, held.ways(f"edit {_CSR}/approval", name), signing
            yield Technique("certificate", "request and approve a client certificate for {who}", Target(target), needs)


def _webhooks(held: Holdings) -> Iterator[Technique]:
    resource = "mutatingwebhookconfigurations"
    text = "a mutating webhook that rewrites other people's roles and bindings"
    assumes = "an admin or a controller later writes one"
    if making := held.creating(resource):
        yield Technique("webhook", f"register {text}", ADMIN, making, assumes=assumes)
    for name in held.names(f"edit {resource}"):
        needs = (held.ways(f"edit {resource}", name),)
        yield Technique("webhook", f"take over {text}", ADMIN, needs, assumes=assumes, changes=(resource, name))


NODE_AUTHORIZER = Technique("node", "get the token of {who} as the node of {pod}", Target("kubelet"), ())


def openings(subject: Subject, inventory: Inventory) -> Iterator[Opening]:
    """The targets that lead to this identity."""
    # Admission refuses a certificate request for that one group.
    if subject != Subject("Group", MASTERS):
        yield Opening(Target("certificate"))
    if subject == ALL_NODES or subject.is_node:
        yield Opening(Target("node"))
    if subject.kind == "Group" and f"{subject.name}:".startswith("system:bootstrappers:"):
        yield from (Opening(Target("bootstrap", namespace)) for namespace in (HOME, ""))
    if subject.kind != "ServiceAccount":
        yield from (Opening(Target(subject.kind.lower(), "", name)) for name in (subject.name, ""))
        return
    for (kind, _, name), thing, assumes in _account_openings(subject.name, inventory.of(subject.namespace)):
        for namespace in ("",) if kind == "kubelet" else (subject.namespace, ""):
            yield from (Opening(Target(kind, namespace, each), thing, assumes) for each in dict.fromkeys((name, "")))


def _account_openings(account: str, contents: Contents) -> Iterator[Opening]:
    yield Opening(Target("name", "", account))
    if contents.accounts is not None and account not in contents.accounts:
        yield Opening(Target("missing", "", account))
        return
    yield Opening(Target("account", "", account), "", "that account exists" if contents.accounts is None else "")
    if contents.tokens is None:
        yield Opening(Target("secret"), "", "such a Secret exists")
    for secret, owner in (contents.tokens or {}).items():
        if owner == account:
            yield Opening(Target("secret", "", secret), secret)
    if contents.pods is None:
        yield from (Opening(Target(kind), "", "such a pod exists") for kind in ("pod", "kubelet"))
    for pod in contents.pods or ():
        if pod.account == account:
            yield Opening(Target("pod", "", pod.name), pod.name)
            if pod.node:
                yield Opening(Target("kubelet", "", pod.node), pod.name)
