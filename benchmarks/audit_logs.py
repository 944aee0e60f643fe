"""Audit logs with a real cluster's variety."""

import json
import random
import uuid
from datetime import datetime, timedelta, timezone

import lab
from benchmarks import inputs
from scenes import binding, role

NODES, NAMESPACES, USERS = 500, 300, 3000
_SPAN = timedelta(hours=25)
_RESOURCES = ("configmaps", "services", "endpoints", "pods", "events", "persistentvolumeclaims")
_LEASES = "/apis/coordination.k8s.io/v1/namespaces"


def add_tenants(plane):
    inputs.create_all(plane, inputs.tenants(range(NAMESPACES)))
    rule = {"apiGroups": [""], "resources": list(_RESOURCES), "verbs": ["get", "list", "watch", "update"]}
    plane.apply([role("tenants", rule), binding("tenants", "tenants", {"kind": "Group", "name": "tenants"})])


def write_varied_log(path, megabytes, *, healthy=False):
    """500 kubelets whose pods come and go, the control plane, and 3,000 other identities that use many names.

    It covers the last 25 hours, and one request in sixteen names a new pod. Under RBAC and after `add_tenants`, one
    identity in a hundred would be refused, or if `healthy` none.
    """
    chance = random.Random(1)
    pods = [[_pod(chance) for _ in range(20)] for _ in range(NODES)]
    with path.open("w") as file:
        start = datetime.now(timezone.utc) - _SPAN
        while (done := file.tell() / (megabytes * 1_000_000)) < 1:
            lines = []
            for number in range(5000):
                kind = chance.random()
                call = (
                    _kubelet(chance, pods)
                    if kind < 0.55
                    else _controller(chance)
                    if kind < 0.8
                    else _tenant(chance, healthy)
                )
                lines.append(event_line(chance, start + _SPAN * done + timedelta(milliseconds=number), *call))
            file.write("".join(lines))


def write_real_log(path, megabytes):
    """What a real API server logs of its controllers' start and of refused clients, over and over with new IDs."""
    with lab.ControlPlane(controllers=True) as plane:
        plane.apply(lab.node.KUBE_SYSTEM.read_text())
        for number in range(20):
            plane.api_for(f"user-{number}").request("GET", f"/api/v1/namespaces/default/{_RESOURCES[number % 6]}")
        lab.eventually(lambda: plane.events_since(0, "user-19"))
        lines = [line.partition('"auditID":"') for line in plane.audit_log.read_text().splitlines(keepends=True)]
    chance = random.Random(1)
    with path.open("w") as file:
        while file.tell() < megabytes * 1_000_000:
            file.write(
                "".join(f"{start}{key}{_uid(chance)}{rest[36:]}" for start, key, rest in lines if rest[-1:] == "\n")
            )


def _uid(chance):
    return str(uuid.UUID(int=chance.getrandbits(128)))


def _pod(chance):
    app = f"app-{chance.randrange(10)}"
    return f"team-{chance.randrange(NAMESPACES)}", app, f"{app}-7d9c5b6f4-{chance.getrandbits(20):05x}"


def _kubelet(chance, pods):
    number = chance.randrange(NODES)
    node, slot, kind = f"node-{number}", chance.randrange(20), chance.random()
    who = f"system:node:{node}", ["system:nodes"]
    if kind < 0.04:
        pods[number][slot] = _pod(chance)
    namespace, app, pod = pods[number][slot]
    base = f"/api/v1/namespaces/{namespace}"
    if kind < 0.08:
        return *who, "get", f"{base}/pods/{pod}"
    if kind < 0.2:
        return *who, "patch", f"{base}/pods/{pod}/status"
    if kind < 0.25:
        return *who, "create", f"{base}/serviceaccounts/{app}/token"
    if kind < 0.35:
        query = f"fieldSelector=metadata.name%3D{app}&resourceVersion={chance.getrandbits(24)}&watch=true"
        return *who, "watch", f"{base}/{chance.choice(('secrets', 'configmaps'))}?allowWatchBookmarks=true&{query}"
    if kind < 0.5:
        return *who, "get", f"/api/v1/nodes/{node}?resourceVersion=0&timeout=10s"
    return *who, "update", f"{_LEASES}/kube-node-lease/leases/{node}?timeout=10s"


def _controller(chance):
    namespace, app, pod = _pod(chance)
    kind = chance.random()
    if kind < 0.6:
        name = chance.choice(("kube-scheduler", "kube-controller-manager"))
        return f"system:{name}", [], chance.choice(("get", "update")), f"{_LEASES}/kube-system/leases/{name}?timeout=5s"
    if kind < 0.75:
        return "system:kube-scheduler", [], "create", f"/api/v1/namespaces/{namespace}/pods/{pod}/binding"
    path = f"/apis/apps/v1/namespaces/{namespace}/replicasets/{app}-7d9c5b6f4/status"
    return *account("kube-system", "replicaset-controller"), "update", path


def _tenant(chance, healthy):
    number = chance.randrange(USERS)
    namespace = f"team-{number % NAMESPACES}"
    user, groups = account(namespace, f"app-{number // NAMESPACES}") if number % 3 else (f"user-{number}", [])
    verb, resource = (
        chance.choice(("get", "get", "list", "watch", "update")),
        _RESOURCES[(number + chance.randrange(2)) % 6],
    )
    name = f"/object-{chance.randrange(50)}" if verb in ("get", "update") else ""
    return (
        user,
        [*groups, *(["tenants"] if healthy or number % 100 else [])],
        verb,
        f"/api/v1/namespaces/{namespace}/{resource}{name}",
    )


def account(namespace, name):
    return f"system:serviceaccount:{namespace}:{name}", [
        "system:serviceaccounts",
        f"system:serviceaccounts:{namespace}",
    ]


def event_line(chance, moment, user, groups, verb, uri):
    parts = uri.partition("?")[0].split("/")[3 if uri.startswith("/api/") else 4 :]
    target = {"namespace": parts[1]} if parts[0] == "namespaces" else {}
    target |= dict(zip(("resource", "name", "subresource"), parts[2 if target else 0 :], strict=False))
    time = f"{moment:%Y-%m-%dT%H:%M:%S.%f}Z"
    credential = {"authentication.kubernetes.io/credential-id": [f"JTI={_uid(chance)}"]}
    event = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "Metadata",
        "auditID": _uid(chance),
        "stage": "ResponseComplete",
        "requestURI": uri,
        "verb": verb,
        "user": {"username": user, "groups": [*groups, "system:authenticated"], "extra": credential},
        "sourceIPs": ["192.0.2.17"],
        "userAgent": "client/v1.34.3 (linux/amd64) kubernetes/df11db1",
        "objectRef": {**target, "apiVersion": "v1"},
        "responseStatus": {"metadata": {}, "code": 201 if verb == "create" else 200},
        "requestReceivedTimestamp": time,
        "stageTimestamp": time,
        "annotations": {"authorization.k8s.io/decision": "allow", "authorization.k8s.io/reason": ""},
    }
    return json.dumps(event, separators=(",", ":")) + "\n"
