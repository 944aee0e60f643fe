"""What `check` concludes, on snapshots made in memory."""

import pytest
import yaml

import lab
import rbac_repair
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.model.mode import ObservedMode
from rbac_repair.model.objects import Ref
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.snapshots.snapshot import Snapshot
from scenes import ALL_NODES, COREDNS, binding, codes, role

DEFAULTS = recorded_defaults("1.34").policy
KUBE_SYSTEM = list(yaml.safe_load_all(lab.node.KUBE_SYSTEM.read_text()))
ENFORCED = ObservedMode(name="RBAC,Node", source="probes", rbac_loaded=True, refuses=True, node=True)
PERMISSIVE = ObservedMode(name="AlwaysAllow", source="probes", rbac_loaded=False, refuses=False, node=None)


def checked(policy=DEFAULTS, observed=ENFORCED, workloads=KUBE_SYSTEM, **options):
    return rbac_repair.check(Snapshot(policy=policy, mode=observed, version="1.34", workloads=workloads), **options)


def lacking(report):
    return {each.details["component"] for each in report.findings if each.code == "missing-permission"}


def test_the_proposed_objects_close_every_gap():
    report = checked()
    assert lacking(report) == {"calico", "coredns"}
    assert all(each.details["repairable"] for each in report.findings if each.code == "missing-permission")
    mended = checked(DEFAULTS.with_objects(report.objects))
    assert (codes(mended), codes(mended, "warning"), mended.objects) == (set(), set(), ())


@pytest.mark.parametrize(
    ("mode", "severity"), [("RBAC,Node", "error"), ("AlwaysAllow", "warning"), ("auto", "warning")]
)
def test_before_the_switch_a_gap_is_an_error_only_if_rbac_is_wanted(mode, severity):
    assert "missing-permission" in codes(checked(Policy({}), PERMISSIVE, mode=mode), severity)


def test_an_excluded_component_is_reported_and_gets_no_role():
    report = checked(exclude="coredns")
    gaps = [each for each in report.findings if each.request and each.request.user == COREDNS]
    assert {each.details["repairable"] for each in gaps} == {False}
    assert not any("coredns" in obj["metadata"]["name"] for obj in report.objects)


def test_our_name_on_someone_elses_role_is_a_conflict():
    assert "conflict" in codes(checked(DEFAULTS.with_objects([role("rbac-repair:coredns")])))


def test_roles_of_a_component_that_has_gone_are_stale():
    assert codes(checked(DEFAULTS.with_objects(checked().objects), workloads=[]), "warning") == {"stale"}


def test_nodes_in_the_built_in_role_are_a_fault_and_no_grant():
    policy = DEFAULTS.with_objects([binding("system:node", "system:node", ALL_NODES)])
    assert "unsafe-workaround" in codes(checked(policy))


def test_a_missing_default_is_damage_only_where_the_server_makes_them():
    policy = DEFAULTS.without([Ref("ClusterRole", "", "system:node-proxier")])
    assert "damaged-default" in {each.code for each in checked(policy, workloads=[]).findings}
    assert "damaged-default" not in {each.code for each in checked(policy, PERMISSIVE, workloads=[]).findings}
