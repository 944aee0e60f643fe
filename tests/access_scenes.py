"""What the tests of grants, requests and the recorder share."""

import json

import rbac_repair
from rbac_repair.changes.requests.filing import file_asks
from rbac_repair.changes.requests.pure.record import Ask
from rbac_repair.model.permission import Need, Permission
from rbac_repair.model.subject import Subject
from scenes import RBAC, role, run

APP = "system:serviceaccount:web:app"
REQUESTS = "/api/v1/namespaces/kube-system/configmaps"
GRANT = "rbac-repair/grant"
READER = role("reader", {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]})
LONG_AGO = "2020-01-01T00:00:00Z"


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def ask(user=APP, verb="list", resource="configmaps", *, groups=(), times=1, **scope):
    permission = Permission(verb, resource=resource, **{"namespace": "web", **scope})
    return Ask(Need(Subject.of_user(user), permission, "seen in a test"), groups, times)


def file(plane, *asks, **options):
    return run(lambda cluster: file_asks(cluster, asks, **options), plane)


def pending(plane, **options):
    return run(rbac_repair.list_requests, plane, **options).rows


def stored_requests(plane):
    return plane.api.get(f"{REQUESTS}?labelSelector=rbac-repair/purpose=request")["items"]


def grant_objects(plane, *resources):
    """Path and content of the objects of grants: of these resources, or of all."""
    found = {}
    for resource in resources or ("clusterrolebindings", "rolebindings", "clusterroles", "roles", "jobs"):
        root = "/apis/batch/v1" if resource == "jobs" else RBAC
        for item in plane.api.get(f"{root}/{resource}?labelSelector=rbac-repair/purpose=grant")["items"]:
            metadata = item["metadata"]
            scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
            found[f"{root}{scope}/{resource}/{metadata['name']}"] = item
    return found


def rewrite_records(plane, *resources, **fields):
    for path, item in grant_objects(plane, *resources).items():
        record = json.loads(item["metadata"]["annotations"][GRANT]) | fields
        plane.api.patch(path, {"metadata": {"annotations": {GRANT: json.dumps(record)}}})


def denial_line(user=APP, resource="configmaps", name="", number=0):
    """A refused read, as the API server logs it."""
    target = {"resource": resource, "namespace": "web", "name": name, "apiVersion": "v1"}
    event = {
        "kind": "Event",
        "auditID": f"id-{number}",
        "stage": "ResponseComplete",
        "requestURI": f"/api/v1/namespaces/web/{resource}/{name}".rstrip("/"),
        "verb": "get" if name else "list",
        "user": {"username": user, "groups": ["system:authenticated"]},
        "objectRef": target,
        "responseStatus": {"code": 403, "reason": "Forbidden"},
        "annotations": {"authorization.k8s.io/decision": "forbid"},
    }
    return json.dumps(event, separators=(",", ":")) + "\n"
