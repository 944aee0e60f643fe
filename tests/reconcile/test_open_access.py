"""Open access, and workloads that no template covers."""

import json

import rbac_repair
from component_workloads import account, container, workload
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.diagnosis.pure.open_access import open_access_findings
from rbac_repair.files.recorded import recorded_table
from rbac_repair.rbac.risks.open_access import ACCEPTED, open_access
from scenes import ALL_NODES, COREDNS, binding, codes, delete, install_kube_system, run, user

ACCOUNTS = {"kind": "Group", "name": "system:serviceaccounts"}


def severities(*objects):
    defaults = recorded_defaults("1.34")
    found = open_access_findings(defaults.policy.with_objects(objects), defaults, ["kube-system"])
    return [each.severity for each in found]


def test_the_defaults_of_no_recorded_version_are_open():
    versions = json.loads(recorded_table("defaults.jsonl").partition("\n")[0])["servers"]
    assert len(versions) > 1
    assert [each for version in versions for each in open_access(recorded_defaults(version).policy)] == []


def test_only_a_cluster_wide_crowd_is_an_error():
    default = {"kind": "ServiceAccount", "name": "default", "namespace": "shop"}
    assert severities(binding("b", "cluster-admin", user("system:anonymous"))) == ["error"]
    assert severities(binding("b", "cluster-admin", default)) == ["warning"]
    assert severities(binding("b", "cluster-admin", ACCOUNTS, annotations={ACCEPTED: "A lab"})) == ["info"]
    assert severities(binding("b", "cluster-admin", ACCOUNTS, annotations={ACCEPTED: "false"})) == ["error"]
    assert severities(binding("b", "system:discovery", user("system:anonymous"))) == []
    tenants = [binding("b", "cluster-admin", ACCOUNTS, namespace=f"t{n}") | {"kind": "RoleBinding"} for n in range(50)]
    assert severities(*tenants) == ["warning"] * 6


def test_open_access_is_an_error_and_components_survive_its_removal(plane):
    install_kube_system(plane)
    plane.apply(binding("permissive", "cluster-admin", ACCOUNTS, ALL_NODES, user("system:anonymous")))
    report = run(rbac_repair.check, plane)
    assert codes(report) == {"open-access"}
    assert any("ClusterRoleBinding permissive" in each.message for each in report.findings)
    run(rbac_repair.repair, plane)
    delete(plane, "clusterrolebindings/permissive")
    assert plane.allowed(COREDNS, "list", "services")
    assert run(rbac_repair.check, plane).ok


def test_workloads_with_a_token_and_no_role_are_named_also_from_a_snapshot(plane):
    image = container("quay.io/cephcsi/cephcsi:v3.11.0")
    objects = [
        workload("ceph-csi", image, kind="StatefulSet"),
        workload("quiet-pod", image, automountServiceAccountToken=False),
        workload("quiet-account", image),
        workload("elsewhere", image, namespace="default"),
    ]
    for obj in objects:
        del obj["metadata"]["uid"]
    metadata = {"name": "quiet-account", "namespace": "kube-system"}
    quiet = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "automountServiceAccountToken": False}
    plane.apply([quiet, *objects])
    for report in (run(rbac_repair.check, plane), rbac_repair.check(run(rbac_repair.snapshot, plane))):
        named = [each.details["subject"] for each in report.findings if each.code == "unknown-workload"]
        assert named == [account("ceph-csi"), "system:serviceaccount:default:elsewhere"]


def test_network_plugins_without_roles_are_errors_until_they_are_repaired(plane):
    objects = [
        workload("cilium", container("quay.io/cilium/cilium:v1.16.10"), kind="DaemonSet"),
        workload("ovn", container("kubeovn/kube-ovn:v1.14.26", args=["/kube-ovn/start-controller.sh"])),
        workload("multus", container("ghcr.io/k8snetworkplumbingwg/multus-cni:stable"), kind="DaemonSet"),
    ]
    for obj in objects:
        del obj["metadata"]["uid"]
    plane.apply(objects)
    for report in (run(rbac_repair.check, plane), rbac_repair.check(run(rbac_repair.snapshot, plane))):
        broken = {each.details["component"] for each in report.findings if each.severity == "error"}
        assert broken == {"cilium", "kube-ovn", "multus"}
    assert run(rbac_repair.repair, plane).ok
    assert plane.allowed(account("cilium"), "list", "pods")
