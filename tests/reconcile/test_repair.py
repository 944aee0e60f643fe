"""check and repair against real API servers, safety rule by safety rule."""

import json

import pytest
import yaml

import component_manifests
import component_workloads as workloads
import lab
from rbac_repair import Component, InputError, check, repair
from scenes import (
    CONTROLLER,
    COREDNS,
    NAMESPACES,
    NODE,
    RBAC,
    binding,
    codes,
    command,
    dead_webhook,
    delete,
    edit,
    gets_namespaces,
    group_workaround,
    install_kube_system,
    others_objects,
    our_names,
    reads_secrets,
    role,
    run,
    user,
)

OURS = {
    f"{kind}/rbac-repair:{name}"
    for kind in ("clusterroles", "clusterrolebindings")
    for name in ("system:node", "coredns", "calico-kube-controllers")
}
READ_SECRETS = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}


def deploy(plane, workload):
    del workload["metadata"]["uid"]
    plane.apply(workload)


def test_repair_grants_what_check_finds_missing_and_a_second_run_writes_nothing(any_plane):
    plane = any_plane
    install_kube_system(plane)
    before, mark = others_objects(plane), plane.mark()
    found = run(check, plane)
    assert codes(found) == {"missing-permission"}
    assert {finding.evidence for finding in found.findings if finding.severity == "error"} == {"confirmed"}
    assert plane.writes_since(mark) == []

    assert run(repair, plane).ok
    assert our_names(plane) == OURS
    assert others_objects(plane) == before
    assert plane.allowed(COREDNS, "watch", "endpointslices.discovery.k8s.io")
    assert plane.allowed(CONTROLLER, "list", "namespaces")
    assert gets_namespaces(plane)
    assert gets_namespaces(plane, "system:node:joins-later")
    assert not reads_secrets(plane)
    assert not plane.allowed(NODE, "list", "namespaces", groups=["system:nodes"])

    mark = plane.mark()
    assert run(repair, plane).changes == ()
    assert plane.writes_since(mark, refused=True) == []


def test_roles_staged_under_always_allow_are_all_that_the_switch_needs(new_plane):
    plane = new_plane(mode="AlwaysAllow")
    install_kube_system(plane)
    found = run(check, plane, flags_file=plane.flags_file)
    assert (found.mode.observed, found.mode.source) == ("AlwaysAllow", "flags")
    assert {finding.evidence for finding in found.findings if finding.severity == "error"} == {"predicted"}

    assert run(repair, plane, flags_file=plane.flags_file).ok
    assert others_objects(plane) == {}
    plane.restart("RBAC,Node")
    assert run(repair, plane, flags_file=plane.flags_file).changes == ()
    assert plane.allowed("system:kube-apiserver", "get", "nodes/proxy")
    assert gets_namespaces(plane)
    assert not reads_secrets(plane)


@pytest.mark.matrix
def test_the_probes_tell_each_mode_and_a_server_without_node_still_gets_its_roles(new_plane):
    plane = new_plane(mode="Node,RBAC,AlwaysAllow")
    install_kube_system(plane)
    rehearsal = run(check, plane)
    assert {"RBAC", "AlwaysAllow"} <= set(rehearsal.mode.observed.split(","))
    assert {finding.evidence for finding in rehearsal.findings if finding.code == "missing-permission"} == {"predicted"}

    stale_flags = plane.folder / "stale-flags"
    stale_flags.write_text("--authorization-mode=RBAC,Node")
    assert run(check, plane, flags_file=stale_flags).mode.observed == "unknown"

    plane.restart("RBAC")
    group_workaround(plane)
    report = run(repair, plane)
    assert report.mode.observed == "RBAC"
    assert "no-node-authorizer" in codes(report, "warning")
    assert our_names(plane) == OURS


def test_a_binding_for_all_nodes_does_not_hide_the_node_authorizer_nor_count_as_a_grant(plane):
    install_kube_system(plane)
    group_workaround(plane)
    report = run(repair, plane)
    assert report.mode.observed == "RBAC,Node"
    assert codes(report) == {"unsafe-workaround"}
    assert our_names(plane) == OURS


def test_a_controller_role_overwritten_by_its_duplicate_is_found_and_made_good(plane, reference_data):
    objects = component_manifests.manifest(reference_data, "ck-calico-2019-before-fix")
    plane.apply(component_manifests.for_todays_server(component_manifests.retagged(objects, "3.6.1")))
    assert not plane.allowed(CONTROLLER, "list", "namespaces")
    refused = {(f.request.user, f.request.verb, f.request.resource) for f in run(check, plane).findings if f.request}
    assert (CONTROLLER, "list", "namespaces") in refused
    assert run(repair, plane).ok
    assert plane.allowed(CONTROLLER, "list", "namespaces")


def test_other_settings_and_an_absent_component_remove_nothing(plane):
    install_kube_system(plane)
    run(repair, plane, kubelet_client_user="kube-apiserver")
    mark = plane.mark()
    run(repair, plane, cni="none", exclude="coredns")
    run(repair, plane, namespaces="kube-public")
    assert plane.writes_since(mark) == []

    plane.api.delete("/apis/apps/v1/namespaces/kube-system/deployments/calico-kube-controllers")
    mark = plane.mark()
    report = run(repair, plane)
    assert report.ok
    assert "stale" in codes(report, "warning")
    assert plane.writes_since(mark) == []


def test_a_look_alike_in_a_tenants_namespace_gets_nothing(plane):
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "tenant"}})
    deploy(plane, workloads.controller(namespace="tenant"))
    deploy(plane, workloads.calico_node(namespace="tenant"))
    mark = plane.mark()
    report = run(repair, plane)
    assert report.ok
    assert "untrusted-namespace" in codes(report, "warning")
    assert plane.writes_since(mark) == []


def test_naming_the_cni_stages_the_node_role_before_any_workload_exists(plane):
    run(repair, plane, cni="canal")
    assert our_names(plane) == {name for name in OURS if name.endswith("system:node")}


def test_any_safe_grant_meets_a_need_whatever_its_name_and_grouping(plane):
    plane.apply(
        role("namespace-reader", {**NAMESPACES, "verbs": ["list", "get"], "resources": ["limitranges", "namespaces"]}),
        binding("namespace-reader", "namespace-reader", {"kind": "Group", "name": "system:nodes"}),
    )
    assert run(repair, plane, cni="calico").changes == ()


def test_our_name_without_our_label_is_a_conflict_and_nobody_is_bound_to_it(plane):
    install_kube_system(plane)
    [theirs] = plane.apply(role("rbac-repair:coredns", READ_SECRETS))
    assert "conflict" in codes(run(repair, plane))
    assert plane.api.get(f"{RBAC}/clusterroles/rbac-repair:coredns") == theirs
    assert not plane.allowed(COREDNS, "get", "secrets")
    assert gets_namespaces(plane)


def test_a_role_of_ours_that_was_edited_gets_its_rules_back_and_keeps_the_rest(plane):
    install_kube_system(plane)
    run(repair, plane)

    def damage(obj):
        obj["rules"] = [{**NAMESPACES, "resources": ["limitranges"]}]
        obj["metadata"]["labels"]["team"] = "dns"

    edit(plane, "clusterroles/rbac-repair:coredns", damage)
    report = run(repair, plane)
    assert [str(change) for change in report.changes] == ["update ClusterRole rbac-repair:coredns"]
    assert "stale" in codes(report, "warning")
    assert plane.allowed(COREDNS, "list", "services")
    assert plane.allowed(COREDNS, "get", "limitranges")
    assert plane.api.get(f"{RBAC}/clusterroles/rbac-repair:coredns")["metadata"]["labels"]["team"] == "dns"


def test_nodes_are_not_bound_to_a_role_of_ours_that_someone_has_extended(plane):
    run(repair, plane, cni="calico")
    delete(plane, "clusterrolebindings/rbac-repair:system:node")
    edit(plane, "clusterroles/rbac-repair:system:node", lambda obj: obj["rules"].append(READ_SECRETS))
    report = run(repair, plane, cni="calico")
    assert "conflict" in codes(report)
    assert not reads_secrets(plane)


def test_a_binding_of_ours_with_another_role_is_replaced_without_its_strangers(plane):
    run(repair, plane, cni="calico")
    labels = plane.api.get(f"{RBAC}/clusterrolebindings/rbac-repair:system:node")["metadata"]["labels"]
    plane.apply(binding("rbac-repair:system:node", "system:basic-user", user("eve"), labels=labels))
    assert [change.action for change in run(repair, plane, cni="calico").changes] == ["replace"]
    assert gets_namespaces(plane)
    assert not plane.allowed("eve", "get", "namespaces")


def test_a_waiting_binding_for_everyone_does_not_receive_our_role(plane):
    install_kube_system(plane)
    plane.apply(binding("trap", "rbac-repair:coredns", {"kind": "Group", "name": "system:authenticated"}))
    assert "unsafe-grant" in codes(run(repair, plane))
    assert not plane.allowed("eve", "list", "services")


def test_a_default_account_is_never_granted_anything(plane):
    deploy(plane, workloads.coredns(account="default"))
    report = run(repair, plane)
    assert "unsafe-grant" in codes(report)
    assert report.changes == ()


@pytest.mark.parametrize("name", ["system:anonymous", "system:node:n1", "system:serviceaccount:web:default"])
def test_the_kubelet_client_cannot_be_someone_who_must_not_reach_kubelets(plane, name):
    report = run(repair, plane, kubelet_client_user=name)
    assert "unsafe-grant" in codes(report)
    assert report.changes == ()


def test_not_even_a_users_own_template_binds_anyone_to_system_node(plane):
    deploy(plane, workloads.workload("agent", workloads.container("example/agent:1.0.0")))
    account = {"kind": "ServiceAccount", "name": "agent", "namespace": "kube-system"}
    template = yaml.safe_dump(binding("rbac-repair:agent", "system:node", account))
    with pytest.raises(InputError, match="reads every Secret"):
        run(repair, plane, components=[Component(name="agent", images=["example/agent"], template=template)])
    assert our_names(plane) == set()


def test_a_webhook_that_stops_our_write_is_named_and_left_alone(plane):
    plane.apply(dead_webhook("clusterroles"))
    lab.eventually(lambda: plane.api.request("POST", f"{RBAC}/clusterroles?dryRun=All", role("trial"))[0] == 500)
    mark = plane.mark()
    with_webhook = command("repair", "--cni", "calico", "-o", "json", kubeconfig=plane.kubeconfig)
    assert with_webhook.returncode == 1
    [refusal] = [finding for finding in json.loads(with_webhook.stdout)["findings"] if finding["code"] == "admission"]
    assert "ValidatingWebhookConfiguration guard" in refusal["message"]
    assert plane.writes_since(mark) == []


def test_the_command_line_exits_by_the_report_and_its_yaml_can_be_applied(plane):
    install_kube_system(plane)
    broken = command("check", "--verbose", kubeconfig=plane.kubeconfig)
    assert broken.returncode == 1
    assert "calico-kube-controllers cannot list namespaces (Calico 3.10, etcd datastore)." in broken.stdout

    mark = plane.mark()
    plan = command("repair", "--dry-run", "-o", "yaml", kubeconfig=plane.kubeconfig)
    assert plan.returncode == 0
    assert plane.writes_since(mark) == []
    plane.kubectl("apply", "-f", "-", input=plan.stdout)
    plane.settle()
    healthy = command("check", "-o", "json", kubeconfig=plane.kubeconfig)
    assert healthy.returncode == 0
    assert json.loads(healthy.stdout)["mode"] == {"wanted": "RBAC,Node", "observed": "RBAC,Node", "source": "probes"}


def test_waiting_shows_progress_and_ends_with_the_pods_that_are_still_unready(plane):
    spec = {"containers": [{"name": "main", "image": "example/app"}]}
    plane.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "namespace": "kube-system"}, "spec": spec}
    )
    done = command("repair", "--wait", "1s", kubeconfig=plane.kubeconfig)
    assert done.returncode == 1
    assert "Waiting for 1 pod: app (Pending)" in done.stderr
    assert "kube-system/app" in done.stdout
