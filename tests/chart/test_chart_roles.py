"""The chart's roles, against all that the watcher asks on a cluster with many faults. Here it runs outside a pod."""

import pytest
import yaml

import lab
import rbac_repair
from access_scenes import LONG_AGO, grant_objects, namespace, pending, rewrite_records
from charting import ACCOUNT, CHART, Helm, asked, granted, of_kind, refused, restricted_namespace
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.changes.probation.giving_back import may_give_back
from rbac_repair.features.narrow.pure.sweep import foreign_bindings
from rbac_repair.model.objects import RBAC_KINDS
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.evaluation.unlogged_checks import CHECKED_KINDS
from scenes import ALL_NODES, COREDNS, NODE, binding, command, dead_webhook, edit, install_kube_system, run, user

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
REFUSED = [
    ("ann", "GET", "/api/v1/namespaces/web/services"),
    ("ann", "POST", f"{ADMISSION}/validatingadmissionpolicies"),
    ("ann", "POST", f"{ADMISSION}/validatingadmissionpolicybindings"),
    (NODE, "GET", "/api/v1/namespaces/web/secrets/token"),
    (NODE, "GET", "/apis/storage.k8s.io/v1/volumeattachments/disk"),
]
# The lab's API server has these turned off.
NOT_SERVED = {"clustertrustbundles", "mutatingadmissionpolicies", "mutatingadmissionpolicybindings"}


def install_roles(plane, home, **values):
    objects = of_kind(Helm(home).render(**values), *RBAC_KINDS)
    plane.apply(restricted_namespace(), objects)
    return objects


def stage_faults(plane):
    """With no node, the pods' states are written by hand."""
    install_kube_system(plane)
    plane.apply(namespace("web"), {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}})
    running = {"phase": "Running", "containerStatuses": [{"name": "main", "state": {"running": {}}}]}
    for name, status in (("pending", {}), ("unready", running)):
        spec = {"containers": [{"name": "main", "image": "app"}], "nodeName": "n1"}
        [pod] = plane.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "kube-system"}, "spec": spec}
        )
        plane.api.patch(f"{plane.api.path_of(pod)}/status", {"status": status})
    plane.api.patch(
        "/apis/apps/v1/namespaces/kube-system/deployments/coredns/status", {"status": {"observedGeneration": 1}}
    )
    plane.apply(dead_webhook("pods", service="kube-dns"))
    for who, method, path in REFUSED:
        assert plane.api_for(who).request(method, path)[0] == 403
    lab.eventually(lambda: len(plane.events_since(0, NODE)) == 2)


def watch_once(plane, home, *words):
    files = ("--audit-log", plane.audit_log, "--metrics-file", home / "metrics")
    done = command("watch", "--once", "--name=rbac-repair", *files, *words, kubeconfig=plane.kubeconfig_for(ACCOUNT))
    plane.settle()
    return done.stdout + done.stderr


def test_the_default_roles_are_enough_and_each_permission_in_them_is_used(plane, tmp_path):
    objects = install_roles(plane, tmp_path)
    stage_faults(plane)
    watch_once(plane, tmp_path, "--report-only", "--no-file-requests")
    plane.apply(binding("nodes", "cluster-admin", ALL_NODES))
    output = watch_once(plane, tmp_path, "--report-only", "--no-file-requests")

    events = plane.events_since(0, ACCOUNT)
    assert refused(events) == []
    assert granted(objects) - asked(events) == {("list", each) for each in NOT_SERVED}, output
    assert "/metrics" in {each["requestURI"] for each in events}
    assert len(NOT_SERVED) + 2 == len(CHECKED_KINDS)


@pytest.mark.matrix
def test_the_roles_for_changes_are_enough_to_end_grants_to_repair_and_to_file(plane, tmp_path):
    install_roles(plane, tmp_path, allowChanges=True)
    stage_faults(plane)
    for where in (None, "web"):
        run(
            rbac_repair.grant,
            plane,
            subject="jo",
            clusterrole="view",
            namespace=where,
            ttl="1h",
            despite="no-timer",
            allow_risky=True,
        )
    assert len(grant_objects(plane)) == 3
    rewrite_records(plane, expires=LONG_AGO)
    output = watch_once(plane, tmp_path, "--repair")
    assert grant_objects(plane) == {}, output
    assert "ann" in {row["subject"] for row in pending(plane)}

    edit(plane, "clusterroles/rbac-repair:coredns", lambda role: role.update(rules=[]))
    edit(plane, "clusterrolebindings/rbac-repair:coredns", lambda obj: obj.update(subjects=[]))
    plane.apply(binding("ann", "cluster-admin", user("ann")))
    output = watch_once(plane, tmp_path, "--repair")
    assert plane.allowed(COREDNS, "list", "services"), output
    assert "ann" not in {row["subject"] for row in pending(plane)}
    assert refused(plane.events_since(0, ACCOUNT)) == []
    with rbac_repair.connect(plane.kubeconfig_for(ACCOUNT)) as cluster:
        assert may_give_back(cluster)


def test_a_campaign_passes_over_the_roles_whatever_the_release_is_called(tmp_path):
    """No log shows `escalate` or `bind`, so they would look unused."""
    objects = yaml.safe_load_all(Helm(tmp_path).run("template", "audit", CHART, allowChanges=True))
    other = binding("other", "audit-change", user("ann"))
    policy = Policy.from_objects([*of_kind(filter(None, objects), *RBAC_KINDS), other])
    found = foreign_bindings(policy, recorded_defaults(lab.programs.LATEST), "")
    assert [obj["metadata"]["name"] for obj in found] == ["other"]
