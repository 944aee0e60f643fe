"""Go, not yet, or cannot tell, and the coverage behind each, on a real API server."""

import json
from datetime import datetime, timedelta, timezone

import pytest

import lab
import rbac_repair
from audit_samples import backfill
from rbac_repair import format_report
from scenes import NODE, binding, codes, install_kube_system, role, run, user

PODS = "/api/v1/namespaces/default/pods"
WATCH_PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["watch"]}


@pytest.fixture
def plane(permissive_plane):
    ask(permissive_plane, lab.ADMIN, PODS, ("system:masters",))
    backfill(permissive_plane)
    return permissive_plane


def ask(plane, who, path, groups=()):
    mark = plane.mark()
    plane.api_for(who, groups).request("GET", path)
    lab.eventually(lambda: plane.events_since(mark, who))


def check(plane, **options):
    return run(rbac_repair.check, plane, **{"audit_log": [plane.audit_log, plane.folder / "audit.log.1"], **options})


def answer(report):
    """The answer, having checked that only a go advises the switch."""
    assert ("Switch the API server" in format_report(report)) == (report.coverage.switch == "go") == report.ok
    return report.coverage.switch


def test_a_healthy_cluster_gets_a_go_with_what_it_rests_on(plane):
    install_kube_system(plane)
    assert answer(check(plane)) == "no"
    assert "Switch the API server" not in format_report(run(rbac_repair.repair, plane))
    for _ in range(2):
        ask(plane, NODE, "/api/v1/namespaces/default/secrets/of-a-pod-that-has-gone")

    report = check(plane)
    assert (answer(report), codes(report, "warning")) == ("go", set())
    assert [each.details["count"] for each in report.findings if each.code == "undecided"] == [2]
    coverage = report.to_dict()["coverage"]
    assert [name.split()[0] for name in sorted(set(coverage["components"]))][-1] == "CoreDNS"
    log, _ = coverage["logs"]
    assert (log["source"], log["first"] <= log["last"]) == (str(plane.audit_log), True)
    assert format_report(report).splitlines()[-1].startswith("Not covered: clients that were idle")


def test_without_evidence_it_cannot_tell_and_says_what_would_settle_it(plane, tmp_path):
    writes = tmp_path / "writes.log"
    writes.write_text(
        json.dumps({"verb": "create", "user": {"username": "a", "groups": ["system:masters"]}, "requestURI": PODS})
    )
    (tmp_path / "empty.log").touch()
    for log, step in ((None, "--audit-log"), (writes, "audit policy"), (tmp_path / "empty.log", "audit policy")):
        report = check(plane, audit_log=log)
        assert answer(report) == "unknown"
        assert step in next(each.fix for each in report.findings if each.code == "not-enforced")
        assert "no network plugin was recognised" in report.coverage.not_covered

    plane.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}})
    assert answer(check(plane)) == "unknown"
    run(rbac_repair.repair, plane, flags_file=plane.flags_file)
    assert answer(check(plane)) == "go"


def test_another_api_server_whose_log_was_not_read_is_a_gap(plane):
    """Its Lease is a stand-in: two servers on one host would share theirs."""
    labels = {"apiserver.kubernetes.io/identity": "kube-apiserver", "kubernetes.io/hostname": "cp-2"}
    metadata = {"name": "apiserver-other", "namespace": "kube-system", "labels": labels}
    for age, expected in ((0, "unknown"), (30, "go")):
        spec = {"renewTime": f"{datetime.now(timezone.utc) - timedelta(minutes=age):%Y-%m-%dT%H:%M:%S.%fZ}"}
        plane.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
        assert answer(check(plane)) == expected


def test_a_logged_watch_needs_its_list_too(plane):
    plane.apply(role("watcher", WATCH_PODS), binding("watcher", "watcher", user("operator")))
    ask(plane, "operator", f"{PODS}?watch=1&timeoutSeconds=1")
    report = check(plane)
    assert [each.request.verb for each in report.findings if each.code == "missing-permission"] == ["list"]
    assert (answer(report), answer(check(plane, exact=True))) == ("no", "go")


def test_a_request_that_a_person_has_denied_holds_nothing_up(plane):
    ask(plane, "scanner", PODS)
    report = check(plane)
    assert (answer(report), report.coverage.reason) == ("no", "RBAC would break 1 identity")
    run(rbac_repair.file_requests, plane, report=report)
    [row] = run(rbac_repair.list_requests, plane).rows
    run(rbac_repair.deny, plane, request_id=row["id"])
    report = check(plane)
    assert (answer(report), report.objects) == ("go", ())
    assert "request-denied" in codes(report, "info")


def test_open_access_and_workloads_without_roles_hold_up_the_switch(plane):
    assert (answer(check(plane)), answer(check(plane, cni="cilium"))) == ("go", "unknown")

    def deployment(name, image, namespace):
        pod = {"serviceAccountName": name, "containers": [{"name": name, "image": image}]}
        spec = {"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": pod}}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": namespace},
            "spec": spec,
        }

    plane.apply(deployment("web", "example/web:1", "default"))
    report = check(plane)
    assert answer(report) == "go"
    assert "Deployment default/web runs as system:serviceaccount:default:web" in format_report(report)

    plane.apply(deployment("ceph-csi", "quay.io/cephcsi/cephcsi:v3.12.2", "kube-system"))
    report = check(plane)
    assert (answer(report), "kube-system/ceph-csi" in format_report(report)) == ("unknown", True)

    plane.apply(deployment("cilium-operator", "quay.io/cilium/operator-generic:v1.17.1", "kube-system"))
    assert check(plane).coverage.reason == "components lack roles"

    run(rbac_repair.repair, plane)
    plane.apply(binding("open", "cluster-admin", {"kind": "Group", "name": "system:serviceaccounts"}))
    report = check(plane)
    assert (answer(report), codes(report)) == ("no", {"open-access"})
