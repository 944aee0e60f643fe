"""`narrow` on a real API server."""

import signal
import threading

import pytest
import yaml

import lab
from audit_samples import allowed, event
from lab import faults
from narrow_scenes import WIDE, account, day_log, kept, wide_binding
from rbac_repair import InputError, check, format_report, narrow, reset_roles, undo, uninstall
from scenes import (
    COREDNS,
    NODE,
    RBAC,
    backup_names,
    binding,
    codes,
    command,
    install_kube_system,
    others_objects,
    our_names,
    role,
    run,
    user,
)

APP, CI = account("app"), account("ci")
PODS = "/api/v1/namespaces/default/pods"
LISTS_PODS = allowed(APP, "list", PODS)
PATH = f"{RBAC}/clusterrolebindings/{WIDE}"


def is_there(plane):
    return plane.api.request("GET", PATH)[0] == 200


def narrowed(plane, log, name=WIDE, **options):
    return run(narrow, plane, binding=name, audit_log=log, **options)


def pod(name, runs_as, **spec):
    spec = {"serviceAccountName": runs_as, "containers": [{"name": "main", "image": "x"}], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def test_each_keeps_what_it_used_through_prune_and_uninstall_and_undo_takes_it_back(plane, tmp_path):
    install_kube_system(plane)
    plane.apply(
        wide_binding({"kind": "Group", "name": "system:serviceaccounts"}, {"kind": "Group", "name": "system:nodes"}),
        role("watcher", {"apiGroups": [""], "resources": ["services"], "verbs": ["watch"]}),
        binding("watcher", "watcher", user(CI)),
        pod("quiet", "nightly"),
        pod("tokenless", "web", automountServiceAccountToken=False),
    )
    before = others_objects(plane)
    log = day_log(
        tmp_path,
        allowed(APP, "get", "/api/v1/namespaces/default/configmaps/settings"),
        allowed(APP, "get", "/api/v1/namespaces/not-yet", code=404),
        allowed(APP, "get", "/api/v1/namespaces/gone/configmaps/settings"),
        event(APP, "delete", f"{PODS}/x"),
        allowed(CI, "watch", "/api/v1/services"),
        allowed(NODE, "get", "/api/v1/namespaces/default"),
        allowed(NODE, "get", "/api/v1/nodes/n1"),
    )
    mark = plane.mark()
    assert codes(narrowed(plane, log)) == {"silent"}
    plan = narrowed(plane, log, dry_run=True, despite="silent")
    assert plan.ok, format_report(plan)
    assert not narrowed(plane, log, despite="silent", confirm=lambda _: False).ok
    assert plane.writes_since(mark) == []

    report = narrowed(plane, log, despite="silent")
    assert report.ok
    assert report.changes == plan.changes
    assert kept(report) == {
        APP: ['get configmaps "settings" in default', 'get namespaces "not-yet"'],
        CI: ["list services"],
    }
    assert [each.details["workload"] for each in report.findings if each.code == "silent"] == ["Pod default/quiet"]
    assert "missing-namespace" in codes(report, "warning")
    assert not is_there(plane)
    assert not plane.allowed(APP, "delete", "pods", namespace="default", name="x")
    assert plane.allowed(COREDNS, "watch", "services")
    assert plane.allowed(NODE, "get", "namespaces", name="default")
    assert "removed already" in narrowed(plane, log).summary

    ours = our_names(plane)
    assert "stale" not in {each.code for each in run(check, plane).findings}
    assert not [each for each in run(reset_roles, plane, prune=True, dry_run=True).changes if each.action == "delete"]
    assert not [each for each in run(uninstall, plane, dry_run=True).changes if ":narrow:" in each.name]

    assert "risky" in codes(run(undo, plane))
    assert run(undo, plane, allow_risky=True).ok
    assert others_objects(plane) == before
    assert our_names(plane) == {name for name in ours if ":narrow:" not in name and ":probation-" not in name} != ours


def test_what_stops_it_writes_nothing(plane, tmp_path):
    helm = {"app.kubernetes.io/managed-by": "Helm"}
    rbac_writer = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "update", "delete"]}
    plane.apply(
        wide_binding(),
        binding("charted", "cluster-admin", user("jo"), labels=helm),
        binding("mine", "cluster-admin", user("me")),
        role("writer", rbac_writer),
        binding("writer", "writer", user("sam")),
        role("pods", {"apiGroups": [""], "resources": ["pods"], "verbs": ["watch"]}),
        binding("sams-pods", "pods", user("sam")),
    )
    log = day_log(tmp_path, LISTS_PODS, allowed("jo", "list", PODS))
    apart = [day_log(tmp_path, LISTS_PODS, hours=(ago + 0.5, ago), name=f"{ago}.log") for ago in (96, 0)]
    mark = plane.mark()

    assert codes(narrowed(plane, apart)) == {"short-log"}
    assert narrowed(plane, apart, min_span="10m", dry_run=True).ok
    assert codes(narrowed(plane, log, "cluster-admin")) == {"managed"}
    for caller, name in (("me", "mine"), ("sam", "sams-pods")):
        assert codes(narrowed(plane, log, name, kubeconfig=plane.kubeconfig_for(caller))) == {"removal-refused"}
    with pytest.raises(InputError, match=f"Did you mean {WIDE}"):
        narrowed(plane, log, "permisive")

    done = command("narrow", "charted", "--audit-log", log, "--yes", kubeconfig=plane.kubeconfig)
    text, _, objects = done.stdout.partition("\napiVersion:")
    assert done.returncode == 1
    assert "managed by Helm" in text
    assert [each["kind"] for each in yaml.safe_load_all(f"apiVersion:{objects}")] == [
        "ClusterRole",
        "Role",
        "ClusterRoleBinding",
        "RoleBinding",
    ]
    assert [write for who in ("admin", "me", "sam") for write in plane.writes_since(mark, who)] == []


def test_what_no_role_may_be_proposed_for_waits_for_a_decision(plane, tmp_path):
    everyone = [{"kind": "Group", "name": f"system:{each}authenticated"} for each in ("", "un")]
    plane.apply(wide_binding(*everyone))
    log = day_log(
        tmp_path,
        LISTS_PODS,
        allowed(CI, "get", "/api/v1/namespaces/default/secrets/key"),
        allowed(account("default"), "get", f"{PODS}/web"),
        allowed("system:anonymous", "list", PODS, groups=["system:unauthenticated"]),
    )

    def undecided(**options):
        report = narrowed(plane, log, **options)
        return {each.details["subject"] for each in report.findings if each.severity == "error"}

    assert undecided() == {CI, account("default"), "system:anonymous"}
    assert undecided(allow_risky=True) == {"system:anonymous"}
    assert backup_names(plane) == []
    assert set(kept(narrowed(plane, log, drop_omitted=True, dry_run=True))) == {APP}
    assert undecided(allow_risky=True, drop_omitted=True) == set()
    assert plane.allowed(CI, "get", "secrets", namespace="default", name="key")
    assert not plane.allowed("system:anonymous", "list", "pods", namespace="default")


def test_a_writer_of_roles_can_still_write_them_and_a_group_stays_a_group(plane):
    reader = {**role("reader", {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}), "kind": "Role"}
    bound = {**binding("reader", "system:heapster", user("x")), "kind": "RoleBinding"}
    wide = {**wide_binding({"kind": "Group", "name": "devs"}, namespace="default"), "kind": "RoleBinding"}
    plane.apply(wide)
    jo, roles = plane.api_for("jo", ["devs"]), f"{RBAC}/namespaces/default"

    def write():
        return [jo.request("POST", f"{roles}/{each['kind'].lower()}s", each)[0] for each in (reader, bound)]

    def narrow_it():
        lab.eventually(lambda: len(plane.events_since(0, "jo")) >= 2)
        return narrowed(plane, plane.audit_log, namespace="default", min_span=0, allow_risky=True)

    assert write() == [201, 201]
    plane.api.delete(f"{roles}/roles/reader")
    (unknown,) = [each for each in narrow_it().findings if each.severity == "error"]
    assert "Role default/reader" in unknown.message

    jo.post(f"{roles}/roles", reader)
    report = narrow_it()
    assert report.ok
    assert set(kept(report)) == {"group:devs"}
    for each in ("roles", "rolebindings"):
        plane.api.delete(f"{roles}/{each}/reader")
    assert write() == [201, 201]
    assert not plane.allowed("jo", "get", "secrets", namespace="default", groups=["devs"])
    assert not plane.allowed("jo", "get", "pods", namespace="default")


def removal(call):
    return call.is_write and call.method == "DELETE" and call.path.endswith(WIDE)


def test_the_binding_goes_back_if_a_request_is_refused_without_it_or_on_a_signal(plane, tmp_path):
    plane.apply(wide_binding(), binding("other", "cluster-admin", user(CI)))
    log = day_log(tmp_path, LISTS_PODS, allowed(CI, "list", PODS))
    original = others_objects(plane)

    def interrupt(exchange):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        faults.pass_on(exchange)

    with faults.FaultyProxy(plane, faults.at(1, interrupt, removal)) as proxy, pytest.raises(KeyboardInterrupt):
        narrowed(plane, log, kubeconfig=proxy.kubeconfig)
    assert any(map(removal, proxy.calls))
    assert others_objects(plane) == original

    def delete_the_other_too(exchange):
        plane.api.delete(f"{RBAC}/clusterrolebindings/other")
        faults.pass_on(exchange)

    with faults.FaultyProxy(plane, faults.at(1, delete_the_other_too, removal)) as proxy:
        report = narrowed(plane, log, kubeconfig=proxy.kubeconfig)
    assert codes(report) == {"unverified"}
    assert "was put back" in report.findings[0].message
    assert plane.allowed(CI, "list", "pods", namespace="default")
    assert narrowed(plane, log).ok
    assert len(backup_names(plane)) == 1


@pytest.mark.parametrize("removed", [False, True])
def test_the_servers_no_outweighs_the_simulation(plane, tmp_path, removed):
    """The proxy stands in for an authorizer that comes before RBAC."""
    plane.apply(wide_binding())

    def refuse_the_app(exchange):
        if exchange.body["spec"].get("user") == APP and any(map(removal, proxy.calls)) == removed:
            return exchange.answer(201, {"status": {"allowed": False}})
        return faults.pass_on(exchange)

    with (
        faults.FaultyProxy(plane, lambda call: refuse_the_app if "/subjectaccess" in call.path else None) as proxy,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("rbac_repair.changes.writer._SETTLE_SECONDS", 0.2)
        report = narrowed(plane, day_log(tmp_path, LISTS_PODS), kubeconfig=proxy.kubeconfig)
    assert codes(report) == {"unverified"}
    assert any(map(removal, proxy.calls)) == removed
    assert is_there(plane)


def test_without_a_record_the_action_uses_its_units_log_and_refuses_while_another_server_runs(plane):
    plane.apply(wide_binding())
    plane.api_for(APP).get(PODS)
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
    (own,) = plane.api.get(f"{leases}?labelSelector=apiserver.kubernetes.io/identity")["items"]
    other = {"metadata": {"name": "apiserver-other", "labels": own["metadata"]["labels"]}, "spec": own["spec"]}
    plane.api.post(leases, other)
    unit = lab.Unit(plane, control_plane=True)

    refused = unit.action("narrow", binding=WIDE, min_span=0)
    assert "keep a record of use for every API server" in refused.results["output"]
    assert is_there(plane)

    plane.api.delete(f"{leases}/apiserver-other")
    done = unit.action("narrow", binding=WIDE, min_span=0)
    assert "juju run rbac-repair/leader undo backup=rbac-repair-backup-1 despite=risky" in done.results["output"]
    assert not is_there(plane)
    assert plane.allowed(APP, "list", "pods", namespace="default")
