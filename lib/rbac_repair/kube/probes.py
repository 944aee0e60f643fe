"""Finding out a server's version and authorization mode by asking it."""

from __future__ import annotations

import re
import uuid
from dataclasses import replace
from typing import NamedTuple

from rbac_repair.kube.gateway import Gateway
from rbac_repair.kube.replies import failure
from rbac_repair.kube.reviews import review
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.mode import ObservedMode, ServerFlags
from rbac_repair.model.request import Request
from rbac_repair.model.subject import NODE_PREFIX, NODES

_BOOTSTRAP = re.compile(rb"\[([+-])\]poststarthook/rbac/bootstrap-roles")


class _Sample(NamedTuple):
    refuses: bool
    rbac_loaded: bool
    starting: bool
    node: bool | None


def server_version(cluster: Gateway) -> str:
    """Such as `1.34`; empty if the server's answer has no number in it."""
    info = cluster.read("/version")
    emulated = f"{info.get('emulationMajor')}.{info.get('emulationMinor')}"
    match = re.match(r"v?(\d+\.\d+)", emulated) or re.match(r"v?(\d+\.\d+)", str(info.get("gitVersion")))
    return match[1] if match else ""


def observe_mode(cluster: Gateway, flags: ServerFlags | None = None, *, rounds: int = 2) -> ObservedMode:
    """The mode, probed over several connections because a load balancer may hide servers that differ."""
    samples = []
    for round_number in range(rounds):
        if round_number:
            cluster.transport.reconnect()
        samples.append(_sample(cluster))
    refuses, loaded = any(s.refuses for s in samples), any(s.rbac_loaded for s in samples)
    node = samples[0].node
    if node is None and loaded and not (flags and flags.mode):
        node = _node_in_metrics(cluster)
    names = {"RBAC": loaded, "Node": node, "AlwaysAllow": not refuses}
    name = ",".join(name for name, present in names.items() if present)
    mode = ObservedMode(name=name, source="probes", rbac_loaded=loaded, refuses=refuses, node=node)

    if len(set(samples)) > 1:
        return _unknown(mode, "the API servers answer differently, as in the middle of a switch")
    if samples[0].starting:
        return _unknown(mode, "the API server is still creating its default roles")
    if flags and flags.mode:
        return _with_flags(mode, flags.mode)
    if refuses and not loaded:
        return _unknown(mode, "the API server refuses requests but has not loaded RBAC")
    return mode


def _with_flags(probed: ObservedMode, names: tuple[str, ...]) -> ObservedMode:
    stated = ",".join(names)
    agree = probed.rbac_loaded == ("RBAC" in names) and probed.node in (None, "Node" in names)
    if not agree or probed.refuses == ("AlwaysAllow" in names):
        return _unknown(probed, f"the flags file says {stated}, but the API server acts as {probed.name}")
    return replace(probed, name=stated, source="flags", node="Node" in names)


def _unknown(mode: ObservedMode, uncertainty: str) -> ObservedMode:
    return replace(mode, name="unknown", uncertainty=uncertainty)


def _sample(cluster: Gateway) -> _Sample:
    stranger = f"rbac-repair-probe-{uuid.uuid4().hex}"
    refuses = not review(cluster, Request(user=stranger, verb="delete", resource="nodes")).allowed
    # A server that is not ready answers 500 with the same list of checks.
    reply = cluster.transport.send("GET", "/readyz", query={"verbose": "1"}, final=b"]ping ")
    if b"]ping " not in reply.body:
        raise failure(reply, "read /readyz")
    hook = _BOOTSTRAP.search(reply.body)
    node = _node_authorizer(cluster, stranger) if refuses else None
    return _Sample(refuses, hook is not None, hook is not None and hook[1] == b"-", node)


def _node_authorizer(cluster: Gateway, name: str) -> bool | None:
    """Whether it runs. A binding for all nodes can answer before it does, which hides it from the first question."""
    node = Request(user=f"{NODE_PREFIX}{name}", groups=(NODES,), verb="get", resource="nodes", name=name)
    own = review(cluster, node)
    if not own.allowed or "RBAC" not in own.reason:
        return own.allowed
    odd = review(cluster, replace(node, verb="rbac-repair-probe", resource="secrets", namespace="default"))
    return None if odd.allowed else "can only" in odd.reason


def _node_in_metrics(cluster: Gateway) -> bool | None:
    """From 1.30 the metrics name each authorizer that has decided something, so only a yes is proof."""
    try:
        body = cluster.transport.send("GET", "/metrics", retry=False).body
    except ClusterError:
        return None
    return True if re.search(rb'apiserver_authorization_decisions_total\{[^}]*type="Node"', body) else None


ROUNDS_BEFORE_REMOVAL = 8
