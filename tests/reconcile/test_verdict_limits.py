"""A go that the evidence does not carry, and a no whose advice cannot be followed, on a real API server."""

import json
from datetime import datetime, timedelta, timezone

import pytest

import rbac_repair
from access_scenes import namespace
from audit_samples import lines, ticks
from rbac_repair import status_line
from rbac_repair.usage.pure import uses
from scenes import ALL_NODES, NODE, binding, codes, delete, role, run, user
from watching import record_once

PODS = "/api/v1/namespaces/default/pods"
RBAC = "rbac.authorization.k8s.io"


def event(who, uri, verb="list", days_ago=0):
    at = f"{datetime.now(timezone.utc) - timedelta(days=days_ago):%Y-%m-%dT%H:%M:%S.%fZ}"
    groups = {"user": {"username": who, "groups": ["system:masters"]}} if who == "admin" else {}
    times = {"requestReceivedTimestamp": at, "stageTimestamp": at}
    return json.dumps({"verb": verb, "user": {"username": who}, "requestURI": uri, **times, **groups}) + "\n"


def workload(kind, image="example/agent:1", place="kube-system"):
    pod = {"serviceAccountName": "agent", "containers": [{"name": "agent", "image": image}]}
    job = {"spec": {"template": {"spec": {**pod, "restartPolicy": "Never"}}}}
    labels = {"app": "agent"}
    api, spec = {
        "Pod": ("v1", pod),
        "CronJob": ("batch/v1", {"schedule": "0 3 * * 0", "jobTemplate": job}),
        "DaemonSet": (
            "apps/v1",
            {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        ),
    }[kind]
    return {"apiVersion": api, "kind": kind, "metadata": {"name": "agent", "namespace": place}, "spec": spec}


def account(place="kube-system"):
    return {"kind": "ServiceAccount", "name": "agent", "namespace": place}


def rule(verb, resource, group=""):
    return {"apiGroups": [group], "resources": [resource], "verbs": [verb]}


def step(report):
    return next(each.fix for each in report.findings if each.code == "not-enforced")


@pytest.fixture
def plane(permissive_plane):
    return permissive_plane


@pytest.fixture
def log(tmp_path):
    (tmp_path / "flags").write_text(f"--audit-log-path={tmp_path / 'audit.log'}")
    return tmp_path / "audit.log"


@pytest.fixture
def check(plane, log):
    """With a log of these events and one of the admin's. With `recorded`, by way of the record of use."""

    def checked(*events, recorded=False, **options):
        if log.exists():
            log.rename(log.with_name("audit.log.1"))
        log.write_text("".join([event("admin", PODS), *events, lines(ticks())]))
        if recorded:
            record_once(plane, audit_log=log)
        return run(rbac_repair.check, plane, audit_log=None if recorded else log, **options)

    return checked


@pytest.mark.parametrize(
    "unknown",
    [workload("CronJob"), workload("Pod"), workload("DaemonSet", "calico/node:latest")],
    ids=["between runs", "without a controller", "a component whose needs are not known"],
)
def test_whatever_runs_in_kube_system_without_a_role_is_named(plane, check, unknown):
    plane.apply(unknown)
    report = check()
    named = [each.details["workload"] for each in report.findings if each.code == "unknown-workload"]
    assert (report.coverage.switch, named) == ("unknown", [f"{unknown['kind']} kube-system/agent"])
    assert report.coverage.components == ()
    plane.apply(binding("agent", "view", account()))
    assert check().coverage.switch == "go"


def test_a_network_plugin_without_a_role_in_its_own_namespace_is_no_go(plane, check):
    plane.apply(namespace("kube-flannel"), workload("DaemonSet", "flannel/flannel:v0.25.1", "kube-flannel"))
    report = check()
    assert (report.coverage.switch, step(report).split()[-1]) == ("unknown", "namespaces=kube-system,kube-flannel")
    plane.apply(binding("agent", "view", account("kube-flannel")))
    assert check().coverage.switch == "go"


def test_nodes_bound_to_system_node_wait_for_the_switch_since_a_reset_does(plane, check):
    plane.apply(binding("nodes", "system:node", ALL_NODES))
    assert "workaround-kept" in codes(run(rbac_repair.reset_roles, plane, dry_run=True))
    run(rbac_repair.repair, plane)
    report = check()
    assert (report.coverage.switch, codes(report)) == ("go", {"unsafe-workaround"})
    assert str(status_line(report, switch="switch")) == "Security fault: nodes can read every Secret. Run: switch"
    assert status_line(check(event("jo", PODS)), switch="switch").step == "To have them approved, add --file-requests."


def test_filing_is_advised_only_where_it_files_something(plane, check):
    assert step(check(event("jo", "/apis/*/v1/pods"))).startswith("No role can allow")

    run(rbac_repair.file_requests, plane, report=check(event("jo", PODS)))
    assert step(check(event("jo", PODS))) == "Run: rbac-repair requests"
    plane.apply(binding("jo", "view", user("jo")))
    assert "--file-requests" in step(check(event("jo", PODS), event("jo", "/api/v1/nodes")))


def test_a_cni_plugin_that_only_the_log_shows_is_led_to_the_node_role(plane, check):
    asked = event(NODE, "/api/v1/namespaces/default", "get")
    assert step(check(asked)).endswith("rbac-repair repair --cni=calico")
    run(rbac_repair.repair, plane, cni="calico")
    assert check(asked, cni="calico").coverage.switch == "go"


@pytest.mark.parametrize(
    ("who", "uri", "verb", "later"),
    [
        (NODE, "/api/v1/secrets", "list", "go"),
        ("kubelet", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n1", "update", "go"),
        (NODE, "/api/v1/namespaces/default", "get", "no"),
        ("weekly-job", PODS, "list", "no"),
    ],
)
def test_only_a_request_that_nobody_can_decide_stops_counting_after_a_day(check, who, uri, verb, later):
    coverage = check(event(who, uri, verb, days_ago=2), recorded=True).coverage
    assert (coverage.switch, any(who in each for each in coverage.not_covered)) == (later, later == "go")
    assert check(event(who, uri, verb), recorded=True).coverage.switch == "no"


def test_a_log_that_stopped_long_ago_is_no_evidence(plane, log):
    log.write_text(event("admin", PODS, days_ago=30))
    for source in ({"flags_file": log.with_name("flags")}, {"audit_log": log}):
        report = run(rbac_repair.check, plane, min_span=0, **source)
        assert (report.coverage.switch, codes(report)) == ("unknown", {"old-log"})


def test_the_record_outlasts_the_log_and_is_judged_by_todays_bindings(plane, log, check):
    plane.apply(binding("al", "view", user("al")))
    report = check(event("al", PODS), event("weekly-job", PODS), recorded=True)
    assert [row["user"] for row in report.rows] == ["weekly-job"]
    delete(plane, "clusterrolebindings/al")
    log.unlink()
    assert [row["user"] for row in run(rbac_repair.check, plane).rows] == ["al", "weekly-job"]


def test_a_client_with_more_requests_than_are_kept_can_be_denied(plane, check, monkeypatch):
    monkeypatch.setattr(uses, "MOST_ROWS_EACH", 10)
    events = [event("scanner", f"/apis/example.com/v1/things{number}") for number in range(15)]
    run(rbac_repair.file_requests, plane, report=check(*events, recorded=True))
    run(rbac_repair.deny, plane, subject="scanner", confirm=bool)
    report = run(rbac_repair.check, plane)
    assert report.summary.startswith("Go: nothing that was seen would be refused, except what has been denied.")
    assert "the record of use has no room for all the different requests of scanner" in report.coverage.not_covered


def test_a_client_that_makes_a_namespace_for_each_job_is_not_excused_by_its_deletion(plane, check):
    asked = event("runner", "/api/v1/namespaces/job-17/pods")
    assert "deleted namespaces (job-17)" in check(asked).coverage.not_covered
    plane.apply(role("maker", rule("create", "namespaces")), binding("maker", "maker", user("runner")))
    assert check(asked).coverage.switch == "unknown"
    plane.apply(binding("runner", "view", user("runner")))
    assert check(asked).coverage.switch == "go"


def test_a_namespaces_admin_who_binds_only_what_it_holds_holds_nothing_up(plane, check):
    def bind(name, role_name, who):
        plane.apply({**binding(name, role_name, user(who), namespace="default"), "kind": "RoleBinding"})

    bindings = f"/apis/{RBAC}/v1/namespaces/default/rolebindings"
    created, patched = event("al", bindings, "create"), event("al", f"{bindings}/jo", "patch")
    bind("al", "admin", "al")
    bind("jo", "view", "jo")
    assert check(created, patched).coverage.switch == "go"
    bind("root", "cluster-admin", "root")
    assert (check(created).coverage.switch, check(patched).coverage.switch) == ("unknown", "go")


def test_a_rotated_copy_is_not_the_log_of_a_second_api_server(plane, log):
    labels = {"apiserver.kubernetes.io/identity": "kube-apiserver"}
    metadata = {"name": "other-server", "namespace": "kube-system", "labels": labels}
    spec = {"renewTime": f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S.%fZ}"}
    plane.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
    for name, expected in (("audit.log.1", "unknown"), ("cp-2.log", "go")):
        for each in (log, log.with_name(name)):
            each.write_text(event("admin", PODS))
        assert (
            run(rbac_repair.check, plane, audit_log=[log, log.with_name(name)], min_span=0).coverage.switch == expected
        )
