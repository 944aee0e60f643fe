"""Rendered roles against those that each release's own manifest grants."""

import pytest

from component_manifests import CHARM_RELEASES, TRUSTED, manifest, names_in, retagged, workloads_in
from component_workloads import NODES, access, account
from rbac_repair.components.pure.gaps import component_needs, gaps_in
from rbac_repair.components.survey import survey
from rbac_repair.features.install.render import render
from rbac_repair.files.recorded import recorded_table
from rbac_repair.model.permission import Permission, minimal, uncovered
from rbac_repair.model.settings import Settings
from rbac_repair.proposals.component_roles import plan_repair
from rbac_repair.rbac.evaluation.default_roles import defaults_for

CONTROLLER = account("calico-kube-controllers")
GET_NAMESPACES = {Permission("get", "", "namespaces")}

# Every manifest that is not compared as it stands, and why.
NO_WORKLOADS = "-v3.3.7"  # Compared on 3.6's workloads with 3.3's tags.
BINDS_AN_IDLE_ACCOUNT = "canal-etcd-"  # Its pods run as canal-node, which needs the rules of `canal` too.
RUNS_AN_OLDER_IMAGE = {"flannel-v0.21.0": "flannel=0.21.0"}  # Its rules are for a later image than it names.


def rendered(objects, **options):
    report = render(objects, namespaces=TRUSTED, **options)
    assert [finding.code for finding in report.findings if finding.code != "version-mismatch"] == []
    return access(report.objects)


@pytest.mark.parametrize(
    ("family", "count"),
    [
        ("calico-etcd", 38),
        ("calico-kdd", 38),
        ("calico-typha", 38),
        ("canal-etcd", 38),
        ("canal-kdd", 38),
        ("flannel", 7),
    ],
)
def test_each_subject_gets_exactly_what_the_manifest_gives_it(reference_data, family, count):
    names = [name for name in names_in(reference_data, f"{family}-v*") if not name.endswith(NO_WORKLOADS)]
    assert len(names) >= count
    for name in names:
        objects = manifest(reference_data, name)
        expected = access(objects)
        if name.startswith(BINDS_AN_IDLE_ACCOUNT):
            expected[account("canal-node")] = minimal(expected[account("canal-node")] | expected.pop(account("canal")))
        assert rendered(workloads_in(objects), component_versions=RUNS_AN_OLDER_IMAGE.get(name)) == expected, name


@pytest.mark.parametrize("family", ["calico-etcd", "calico-kdd", "canal-etcd", "canal-kdd"])
def test_the_roles_of_3_3_match_on_borrowed_workloads(reference_data, family):
    got = rendered(retagged(workloads_in(manifest(reference_data, f"{family}-v3.6.5")), "3.3.7"))
    if family == "canal-etcd":
        # That release's file has a role for the controller alone.
        del got[account("canal-node")]
    assert got == access(manifest(reference_data, family + NO_WORKLOADS))


def test_metrics_server_matches_once_its_tag_is_filled_in(reference_data):
    names = names_in(reference_data, "metrics-server-v*")
    assert len(names) >= 4
    for name in names:
        objects = manifest(reference_data, name)
        expected = access(objects)[account("metrics-server")]
        assert rendered(workloads_in(objects)) == {account("metrics-server"): expected}, name


@pytest.mark.parametrize(
    ("name", "unused"),
    [("coredns-v1.5.0", {"list pods", "watch pods", "get nodes"}), ("coredns-v1.9.4", {"list pods", "watch pods"})],
)
def test_coredns_gets_its_manifests_rules_less_those_that_its_corefile_does_not_use(reference_data, name, unused):
    objects = manifest(reference_data, name)
    expected = {each for each in access(objects)[account("coredns")] if str(each) not in unused}
    assert rendered(workloads_in(objects)) == {account("coredns"): expected}


@pytest.mark.parametrize("name", ["ck-calico-ops-v3.27.4", "ck-calico-ck1.27", "ck-apiserver-kubelet-head"])
def test_the_recent_charms_manifests_match_exactly(reference_data, name):
    objects = manifest(reference_data, name)
    assert rendered(objects) == access(objects)


@pytest.mark.parametrize("name", sorted(CHARM_RELEASES.keys() - {"ck-calico-ck1.27", "ck-calico-2019-before-fix"}))
def test_the_older_charms_grant_all_that_is_rendered_and_more(reference_data, name):
    objects = manifest(reference_data, name)
    got, given = rendered(objects), access(objects)
    assert got.keys() == {CONTROLLER, "system:calico-node" if name == "ck-calico-ck1.22" else NODES}
    assert got[CONTROLLER] == access(manifest(reference_data, "calico-etcd-v3.10.1"))[CONTROLLER]
    assert [subject for subject in got if uncovered(got[subject], given[subject])] == []


def test_the_charm_of_2019_lacks_both_grants_of_the_original_fault(reference_data):
    objects = manifest(reference_data, "ck-calico-2019-before-fix")
    got, given = rendered(objects), access(objects)
    assert got[NODES] == GET_NAMESPACES
    assert NODES not in given
    assert Permission("list", "", "namespaces") in uncovered(got[CONTROLLER], given[CONTROLLER])


def test_tigera_gets_its_charms_rules_but_no_grant_to_everyone(reference_data):
    objects = manifest(reference_data, "ck-tigera-secure-ee-head")
    got, given = rendered(objects), access(objects)
    # The group `extensions` never had namespaces.
    given[CONTROLLER].remove(Permission("get", "extensions", "namespaces"))
    assert got == {subject: given[subject] for subject in (CONTROLLER, account("cnx-apiserver"), NODES)}


@pytest.mark.parametrize(("family", "count"), [("cilium", 5), ("kube-ovn", 1), ("multus", 2)])
def test_the_other_network_charms_manifests_match(reference_data, family, count):
    names = names_in(reference_data, f"ck-{family}-v*")
    assert len(names) >= count
    for name in names:
        objects = manifest(reference_data, name)
        expected = access(objects)
        # A job runs as this account, and jobs are not components.
        expected.pop(account("hubble-generate-certs"), None)
        assert rendered(workloads_in(objects)) == expected, name


def test_the_operator_is_only_reported(reference_data):
    report = render(manifest(reference_data, "tigera-operator-v3.32.1"), namespaces="tigera-operator")
    assert (report.objects, [finding.code for finding in report.findings]) == ((), ["operator-managed"])


def test_nothing_of_the_rejected_binding_to_system_node_is_rendered(reference_data):
    assert rendered(manifest(reference_data, "ck-master-pr38-unmerged")) == {}


def planned_writes(objects, defaults):
    policy = defaults.policy.with_objects(objects)
    found = survey(objects, Settings.parse(namespaces=TRUSTED), policy)
    gaps = gaps_in(policy, component_needs(found.installations, defaults))
    return {write.ref.name for write in plan_repair(policy, gaps, defaults).writes}


def test_the_planner_writes_nothing_beside_a_releases_own_roles(reference_data):
    names = [name for name in names_in(reference_data, "*") if not name.endswith(NO_WORKLOADS)]
    assert len(names) > 200
    defaults = defaults_for("1.34", recorded_table("defaults.jsonl"))
    written = {name: planned_writes(manifest(reference_data, name), defaults) for name in names}
    # Canal on etcd and the charm of 2019 are faulty as they were published.
    expected = {
        name: {"rbac-repair:canal:kube-system:canal-node"} for name in names if name.startswith(BINDS_AN_IDLE_ACCOUNT)
    }
    expected["ck-calico-2019-before-fix"] = {"rbac-repair:calico-kube-controllers", "rbac-repair:system:node"}
    assert {name: refs for name, refs in written.items() if refs} == expected
