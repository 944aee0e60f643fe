"""The objects that the clients work on."""

from real_clients import stand_ins

RBAC = "rbac.authorization.k8s.io"


def item(version, kind, place, name, **fields):
    metadata = {"name": name, "labels": {"app": name}} | ({"namespace": place} if place else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def namespace(name):
    return item("v1", "Namespace", "", name)


def template(name, release=1, cpu="0", **spec):
    container = {"name": "main", "image": f"app.invalid/main:{release}", "resources": {"requests": {"cpu": cpu}}}
    # With a grace period, a deleted pod would wait for a kubelet.
    usual = {"containers": [container], "terminationGracePeriodSeconds": 0, "schedulerName": stand_ins.SCHEDULER}
    return {"metadata": {"labels": {"app": name}}, "spec": usual | spec}


def pod(place, name, app=None, **spec):
    made = template(app or name, **spec)
    return item("v1", "Pod", place, name) | made | {"metadata": made["metadata"] | {"name": name, "namespace": place}}


def workload(kind, place, name, release=1, **spec):
    usual = {"selector": {"matchLabels": {"app": name}}, "template": template(name, release)}
    return item("apps/v1", kind, place, name, spec=usual | spec)


def service(place, name):
    return item("v1", "Service", place, name, spec={"selector": {"app": name}, "ports": [{"port": 80}]})


def claim_spec(**spec):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec}


def application(place, name, release=1):
    """Each release changes every object."""
    objects = [
        item("v1", "ConfigMap", place, name, data={"release": str(release)}),
        workload("Deployment", place, name, release, replicas=1),
        service(place, name),
    ]
    for each in objects:
        each["metadata"]["labels"]["release"] = str(release)
    return objects


def admin_binding(name, place):
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": f"{name}-admin"},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": place}],
    }
