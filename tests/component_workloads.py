"""Small workloads of our own, and ways to read what was rendered for them."""

from rbac_repair.components.survey import survey
from rbac_repair.model.objects import Ref, make_binding
from rbac_repair.model.permission import Permission, expand, minimal
from rbac_repair.model.settings import Settings
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.policy import Policy

ETCD = {"ETCD_ENDPOINTS": "https://etcd.example:2379"}
KDD = {"DATASTORE_TYPE": "kubernetes"}
NODES = "group:system:nodes"


def container(image, name="main", env=None, **fields):
    variables = [
        {"name": key, "value" if isinstance(value, str) else "valueFrom": value} for key, value in (env or {}).items()
    ]
    return {"name": name, "image": image, "env": variables, **fields}


def workload(name, *containers, kind="Deployment", namespace="kube-system", account=None, **pod):
    labels = {"app": name}
    spec = {"serviceAccountName": name if account is None else account, "containers": list(containers), **pod}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "uid": f"uid-{name}"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }


def controller(version="3.10.1", env=ETCD, **options):
    return workload("calico-kube-controllers", container(f"calico/kube-controllers:v{version}", env=env), **options)


def calico_node(version="3.27.4", env=ETCD, **options):
    return workload("calico-node", container(f"calico/node:v{version}", env=env), kind="DaemonSet", **options)


def canal(version="3.27.4", env=KDD, **options):
    parts = container(f"calico/node:v{version}", env=env), container("flannel/flannel:v0.21.3", "flannel")
    return workload("canal", *parts, kind="DaemonSet", **options)


def coredns(tag="1.11.1", **options):
    volumes = [{"name": "config", "configMap": {"name": "coredns"}}]
    return workload("coredns", container(f"coredns/coredns:{tag}"), **{"volumes": volumes, **options})


def configmap(name, data, namespace="kube-system"):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data}


def child(kind, owner, like, name="old", **spec):
    """A ReplicaSet or Pod of `owner`, with the pod spec of the workload `like`."""
    reference = {"kind": owner["kind"], "controller": True, **{key: owner["metadata"][key] for key in ("name", "uid")}}
    metadata = {**owner["metadata"], "name": name, "uid": f"uid-{name}", "ownerReferences": [reference]}
    body = like["spec"]["template"]["spec"] if kind == "Pod" else like["spec"]
    return {"kind": kind, "metadata": metadata, "spec": {**body, **spec}}


def binding_of(user, role="some-role", namespace=""):
    return make_binding(f"for-{user}", Ref("ClusterRole", "", role), [Subject("User", user)], namespace=namespace)


def account(name, namespace="kube-system"):
    return f"system:serviceaccount:{namespace}:{name}"


def look(*objects, flags=None, **options):
    return survey(objects, Settings.parse(**options), Policy.from_objects(objects), flags)


def repairs(found):
    return [obj for each in found.installations if not each.manual_step for obj in each.objects]


def warnings_of(found):
    return [finding.code for finding in found.findings if finding.severity != "info"]


def access(objects):
    """Each subject's permissions. A role that is not among the objects shows as the verb `holds`."""
    policy, held = Policy.from_objects(objects), {}
    for grant in policy.grants():
        namespace = grant.binding.namespace
        if grant.role in policy.objects:
            permissions = expand(policy.rules(grant.role), namespace)
        else:
            permissions = {Permission("holds", resource=grant.role.name, namespace=namespace)}
        held.setdefault(str(grant.subject), set()).update(permissions)
    return {subject: minimal(permissions) for subject, permissions in held.items()}


def granted(*objects, **options):
    """What would be repaired, as text by subject."""
    return {subject: set(map(str, held)) for subject, held in access(repairs(look(*objects, **options))).items()}
