"""Roles, bindings and snapshots in a line each."""

from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.model.mode import ObservedMode
from rbac_repair.model.objects import Ref, make_binding
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.aggregation import aggregated
from rbac_repair.rbac.snapshots.snapshot import Snapshot, accounts_among

DEFAULTS = aggregated(recorded_defaults("1.34").policy)
ENFORCED = ObservedMode(name="RBAC,Node", source="probes", rbac_loaded=True, refuses=True, node=True)
BOT = Subject("ServiceAccount", "milker", "farm")


def rule(resources="pods", verbs="list", group="", **more):
    def listed(words):
        return words if isinstance(words, list) else [words]

    return {"apiGroups": listed(group), "resources": listed(resources), "verbs": listed(verbs), **more}


def role(*rules, name="milking", namespace="", **metadata):
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role" if namespace else "ClusterRole",
        "metadata": {"name": name, **({"namespace": namespace} if namespace else {}), **metadata},
        "rules": list(rules) or [rule()],
    }


def binding(*subjects, to="milking", kind="ClusterRole", name="dairy", namespace=""):
    return make_binding(name, Ref(kind, "", to), subjects or [BOT], namespace=namespace)


def account(subject=BOT):
    return {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": subject.name, "namespace": subject.namespace},
    }


def deployment(subject=BOT, image="example.test/app:1"):
    pod = {"serviceAccountName": subject.name, "containers": [{"name": "app", "image": image}]}
    metadata = {"name": f"runs-{subject.name}", "namespace": subject.namespace}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": pod}}}


def snapshot(*objects, without=()):
    policy = DEFAULTS.without(without).with_objects(objects)
    return Snapshot(
        policy=aggregated(policy, [each for each in objects if each["kind"] == "ClusterRole"]),
        mode=ENFORCED,
        version="1.34",
        accounts=accounts_among([account(), *objects]),
        workloads=[each for each in objects if each["kind"] in ("Deployment", "DaemonSet")],
    )
