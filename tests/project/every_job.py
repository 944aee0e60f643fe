"""One cluster that gives every job something to report. Only public names are used, so any release can run it."""

import json

import rbac_repair as library
from scenes import binding, command, dead_webhook, group_workaround, install_kube_system, role, user

APP = "system:serviceaccount:default:app"
SETTINGS = {
    "cni": "auto",
    "namespaces": "kube-system",
    "exclude": "",
    "component_versions": "",
    "kubelet_client_user": "",
    "templates": None,
    "components": (),
}
MANIFEST = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: shop}\n"
REFUSAL = f'pods is forbidden: User "{APP}" cannot list resource "pods" in API group "" in the namespace "default"'
WAITING = {"name": "main", "image": "x", "imageID": "", "ready": False, "restartCount": 0}


def _denial(resource):
    event = {
        "kind": "Event",
        "auditID": resource,
        "stage": "ResponseComplete",
        "requestURI": f"/api/v1/namespaces/default/{resource}",
        "verb": "list",
        "user": {"username": APP, "groups": ["system:authenticated"]},
        "objectRef": {"resource": resource, "namespace": "default", "apiVersion": "v1"},
        "responseStatus": {"code": 403, "reason": "Forbidden"},
        "annotations": {"authorization.k8s.io/decision": "forbid"},
    }
    return json.dumps(event) + "\n"


def _set_scene(plane):
    install_kube_system(plane)
    plane.apply(
        role("reader", {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}),
        binding("jo", "reader", user("jo")),
        binding("dangling", "absent", user("sam")),
        dead_webhook("widgets"),
    )
    pods = "/api/v1/namespaces/kube-system/pods"
    plane.api.post(pods, {"metadata": {"name": "stuck"}, "spec": {"containers": [{"name": "main", "image": "x"}]}})
    state = {"waiting": {"reason": "ImagePullBackOff"}}
    plane.api.patch(f"{pods}/stuck/status", {"status": {"containerStatuses": [{**WAITING, "state": state}]}})


def reports(plane, folder):
    """Each job's name and report."""
    _set_scene(plane)
    command("revoke", "--expired", "--as-timer", kubeconfig=plane.kubeconfig)
    log = folder / "audit.log"
    log.write_text(_denial("pods") + _denial("secrets") + '{"auditID":"cut\n' + _denial("pods"))
    with library.connect(plane.kubeconfig) as cluster:
        yield "check", library.check(cluster, audit_log=log, **SETTINGS)
        yield "explain", library.explain(REFUSAL, cluster=cluster)
        yield "audit", library.audit(log, cluster)
        yield "can_i", library.can_i(cluster, "list", "configmaps", subject="jo")
        yield "can_i", library.can_i(cluster, "get", "configmaps", subject="jo")
        yield "can_i without a verb", library.can_i(cluster, subject="jo")
        yield "who_can", library.who_can(cluster, "list", "configmaps")
        yield "generate", library.generate(MANIFEST, subject=APP)
        yield "preflight", library.preflight(cluster, MANIFEST, subject=APP)
        yield "grant", library.grant(cluster, APP, clusterrole="reader", ttl="1h")
        yield "list_grants", library.list_grants(cluster)
        command("explain", "--file-requests", kubeconfig=plane.kubeconfig, stdin=None, input=REFUSAL)
        yield "list_requests", (pending := library.list_requests(cluster))
        yield "one request", library.list_requests(cluster, pending.rows[0]["id"])
        yield "approve", library.approve(cluster, pending.rows[0]["id"], ttl="1h")
        yield "repair", library.repair(cluster, **SETTINGS)
        group_workaround(plane)
        yield "check", library.check(cluster)
        yield "reset_roles", library.reset_roles(cluster, restart=False, **SETTINGS)
        yield "undo", library.undo(cluster, allow_risky=True, dry_run=True, **SETTINGS)
        yield "uninstall", library.uninstall(cluster, dry_run=True, **SETTINGS)
