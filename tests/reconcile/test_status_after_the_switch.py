"""What `Ready` says beside itself, and advice that a reset will follow, on a server that enforces RBAC."""

import rbac_repair
from rbac_repair import format_metrics, status_line
from scenes import DAMAGE, binding, edit, run

ACCOUNT = {"kind": "ServiceAccount", "name": "agent", "namespace": "kube-system"}


def deployment(image):
    pod = {"serviceAccountName": "agent", "containers": [{"name": "agent", "image": image}]}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": pod}}
    metadata = {"name": "agent", "namespace": "kube-system"}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def test_ready_names_a_silent_unit_and_counts_workloads_without_roles(plane):
    plane.apply(deployment("quay.io/cephcsi/cephcsi:v3.12.2"))
    report = run(rbac_repair.check, plane, watchers={"cp/1": ""})
    assert str(status_line(report)) == "Ready. 1 unknown workload has no role: kube-system/agent. No report from cp/1"


def test_a_component_that_lives_on_open_access_is_not_being_refused(plane):
    everyone, accepted = {"kind": "Group", "name": "system:serviceaccounts"}, {"rbac-repair/accept-open-access": "lab"}
    plane.apply(deployment("coredns/coredns:1.8.4"), binding("open", "cluster-admin", everyone, annotations=accepted))
    run(rbac_repair.repair, plane, flags_file=plane.flags_file, exclude="coredns")
    assert "refused_identities" not in format_metrics(run(rbac_repair.check, plane))
    report = run(rbac_repair.check, plane, flags_file=plane.flags_file)
    assert any(each.code == "missing-permission" for each in report.findings)
    assert str(status_line(report)) == "Ready"
    assert "\nrbac_repair_refused_identities 0\n" in format_metrics(report)


def test_check_names_what_would_make_a_reset_keep_a_default(plane):
    DAMAGE["extended"](plane)
    plane.apply(deployment("example/agent:1"), binding("agent", "system:node", ACCOUNT))
    [fix] = [each.fix for each in run(rbac_repair.check, plane).findings if each.code == "damaged-default"]
    assert fix.startswith("If a workload runs as system:serviceaccount:kube-system:agent, first give it a role")


def test_no_reset_is_advised_for_a_default_role_that_opts_out_of_it(plane):
    def opt_out(obj):
        obj["metadata"]["annotations"] = {"rbac.authorization.kubernetes.io/autoupdate": "false"}
        obj["rules"] = []

    edit(plane, "clusterroles/system:kubelet-api-admin", opt_out)
    run(rbac_repair.repair, plane, kubelet_client_user="api")
    report = run(rbac_repair.check, plane, kubelet_client_user="api")
    [fix] = {each.fix for each in report.findings if each.severity == "error"}
    assert fix.endswith("Add the missing rules to it.")
