"""A timed grant is made only where something is known to end it. Real API servers; Juju's hook tools are stand-ins."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import lab
import rbac_repair
from access_scenes import APP, GRANT, LONG_AGO, READER, ask, file, grant_objects, namespace, pending
from lab import faults
from lab.juju import CHECKOUT
from rbac_repair.changes import writer as writing
from rbac_repair.features.grants import issuing
from scenes import binding, codes, command, run, user
from timer_scenes import UPKEEP, run_timer

OVERDUE = json.dumps({"version": 1, "subject": "jo", "expires": LONG_AGO, "granted_at": LONG_AGO, "granted_by": "ann"})
CLUSTER_WIDE = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 1}"


@pytest.fixture
def web(plane):
    plane.apply(namespace("web"), READER)
    return plane


def grant(plane, kubeconfig=None, **terms):
    return run(rbac_repair.grant, plane, kubeconfig, **{"subject": APP, "clusterrole": "reader", "ttl": "1h", **terms})


def stops(report):
    return {finding.code for finding in report.findings if finding.severity == "error" and finding.stop}


def test_a_cluster_wide_timed_grant_that_nothing_would_end_is_a_stop(web):
    file(web, ask("jo", namespace=""), ask("sam", namespace=""))
    first, second = (row["id"] for row in pending(web))
    mark = web.mark()
    assert run(rbac_repair.revoke, web, expired=True).ok, "A run by hand is no schedule."
    for report in (
        grant(web),
        grant(web, dry_run=True),
        grant(web, clusterrole="", manifests=CLUSTER_WIDE, allow_risky=True),
        run(rbac_repair.approve, web, request_id=first, ttl="1h"),
        run(rbac_repair.approve, web, request_id=[first, second], ttl="1h"),
        run(rbac_repair.approve, web, subject="jo", ttl="1h", confirm=lambda _: True),
    ):
        assert codes(report) == stops(report) == {"no-timer"}
    assert web.writes_since(mark) == []

    assert run(rbac_repair.approve, web, request_id=first).ok
    done = command("approve", second, "--ttl", "1h", "--despite", "no-timer", kubeconfig=web.kubeconfig)
    assert (done.returncode, "warning: The access would outlast its ttl." in done.stdout) == (0, True)
    assert web.allowed("sam", "list", "configmaps")


def test_only_a_recent_record_of_ours_in_kube_system_is_evidence(web):
    assert run_timer(web).changes == ()
    assert codes(grant(web, dry_run=True), "info") == {"no-timer"}
    mark = web.mark()
    run_timer(web)
    assert web.writes_since(mark) == []

    stored = web.api.get(UPKEEP)
    record = json.loads(stored["data"]["upkeep.json"])
    assert (record["version"], list(record["last_run"])) == (1, ["timer"])
    web.apply(
        {**stored, "metadata": {key: stored["metadata"][key] for key in ("name", "labels")} | {"namespace": "web"}}
    )
    for spoilt, left_alone in (
        (record | {"last_run": {"timer": LONG_AGO}}, False),
        (record | {"last_run": {"timer": "2999-01-01T00:00:00Z"}}, False),
        ([], False),
        (record | {"version": 2}, True),
    ):
        web.api.patch(UPKEEP, {"data": {"upkeep.json": json.dumps(spoilt)}})
        assert stops(grant(web, dry_run=True)) == {"no-timer"}
        assert bool(run_timer(web).findings) == left_alone != grant(web, dry_run=True).ok
    web.api.patch(UPKEEP, {"data": stored["data"], "metadata": {"labels": None}})
    assert stops(grant(web)) == {"no-timer"}


def test_the_charms_hooks_are_evidence_only_while_a_grant_awaits_them(web):
    def sweep():
        return run(rbac_repair.revoke, web, expired=True, runner="charm")

    mark = web.mark()
    sweep()
    assert web.writes_since(mark) == []
    [row] = grant(web, ended_by="charm").rows
    assert not grant(web, dry_run=True).ok
    sweep()
    assert grant(web, dry_run=True).ok
    run(rbac_repair.revoke, web, ids=row["id"])
    assert not grant(web, dry_run=True).ok


@pytest.mark.matrix
def test_the_charms_action_needs_no_flag_and_its_removal_ends_the_evidence(web):
    unit = lab.Unit(web)
    file(web, ask("jo", namespace=""))
    assert unit.action("approve", id=pending(web)[0]["id"], ttl="1h").failure is None
    unit.hook("update-status")
    assert grant(web).ok
    unit.remove_application()
    assert grant_objects(web) == {}
    assert stops(grant(web)) == {"no-timer"}


def test_a_timer_job_that_no_controller_manager_starts_is_a_stop(web, monkeypatch):
    for name in ("_START_SECONDS", "_OVERRIDDEN_START_SECONDS"):
        monkeypatch.setattr(issuing, name, 0.1, raising=False)
    mark = web.mark()
    report = grant(web, namespace="web")
    assert codes(report) == stops(report) == {"no-timer"}
    assert "has not started" in report.findings[0].message
    assert [write[:2] for write in web.writes_since(mark)] == [("create", "jobs"), ("delete", "jobs")]

    assert codes(grant(web, namespace="web", despite="no-timer"), "warning") == {"no-timer"}
    checked = run(rbac_repair.check, web)
    assert (checked.ok, codes(checked, "warning")) == (True, {"suspended-timer"})


@pytest.mark.matrix
def test_a_server_whose_jobs_are_never_deleted_is_a_stop(new_plane):
    plane = new_plane("1.20")
    plane.apply(namespace("web"), READER)
    report = grant(plane, namespace="web")
    assert (codes(report), grant_objects(plane)) == ({"no-timer"}, {})
    assert "is not deleted when it ends" in report.findings[0].message


def test_a_grant_that_the_server_does_not_honour_is_taken_back(web, monkeypatch):
    monkeypatch.setattr(writing, "_SETTLE_SECONDS", 0.1)
    file(web, ask())

    def refuse(exchange):
        exchange.answer(201, {**exchange.body, "status": {"allowed": False, "denied": True}})

    with faults.FaultyProxy(web, lambda call: refuse if "/subjectaccessreviews" in call.path else None) as proxy:
        terms = {"kubeconfig": proxy.kubeconfig, "request_id": pending(web)[0]["id"]}
        assert codes(run(rbac_repair.approve, web, **terms)) == {"unverified"}
        assert (grant_objects(web), len(pending(web))) == ({}, 1)
        assert run(rbac_repair.approve, web, despite="unverified", **terms).ok
    assert web.allowed(APP, "list", "configmaps", namespace="web")


def test_a_role_that_awaits_aggregation_is_granted_with_a_warning(web):
    report = grant(web, clusterrole="view", ended_by="charm")
    assert (report.ok, codes(report, "warning")) == (True, {"unverified"})


def test_a_denial_that_comes_during_the_approval_holds(web):
    file(web, ask())
    request_id = pending(web)[0]["id"]

    def deny_first(exchange):
        with rbac_repair.connect(web.kubeconfig) as cluster:
            rbac_repair.deny(cluster, request_id)
        faults.pass_on(exchange)

    with faults.FaultyProxy(web, faults.at(1, deny_first, lambda call: call.is_write)) as proxy:
        report = run(rbac_repair.approve, web, proxy.kubeconfig, request_id=request_id)
    assert (codes(report), grant_objects(web)) == ({"request-kept"}, {})


def test_a_cluster_wide_grant_whose_expiry_cannot_be_read_is_an_error(web):
    web.apply(_cluster_wide("junk"))
    assert codes(run(rbac_repair.revoke, web, expired=True)) == {"damaged-grant"}


def _cluster_wide(record):
    labels = {"app.kubernetes.io/managed-by": "rbac-repair", "rbac-repair/purpose": "grant"}
    return binding("rbac-repair:grant:g1", "reader", user("jo"), labels=labels, annotations={GRANT: record})


@pytest.mark.matrix
def test_a_command_that_outlasts_the_ttl_loses_its_cluster_wide_grant(web):
    terms = ["grant", "--subject", APP, "--clusterrole", "reader", "--ttl", "2s", "--kubeconfig", web.kubeconfig]
    words = [sys.executable, "-m", "rbac_repair", *terms, "--", "sh", "-c", "echo started; read x"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        lab.eventually(lambda: not grant_objects(web), 10)
        process.communicate(b"done\n")
    assert process.returncode == 0


def upkeep(settings, **environment):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    environment = os.environ | {"PATH": path, "SETTINGS": settings, **environment}
    return subprocess.run([CHECKOUT / "systemd/rbac-repair-upkeep"], env=environment, capture_output=True, text=True)


@pytest.mark.matrix
def test_the_timer_acts_only_on_the_cluster_that_its_settings_name(web, permissive_plane, tmp_path):
    config = {"current-context": "staging", "clusters": [], "users": [], "contexts": []}
    for name, plane in (("prod", web), ("staging", permissive_plane)):
        plane.apply(READER, _cluster_wide(OVERDUE))
        own = yaml.safe_load(plane.kubeconfig.read_text())
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        for key in ("clusters", "users"):
            config[key].append(own[key][0] | {"name": name})
    (tmp_path / "config").write_text(json.dumps(config))
    mark = permissive_plane.mark()
    done = upkeep("--cni none --context prod", KUBECONFIG=str(tmp_path / "config"))
    assert (grant_objects(web), permissive_plane.writes_since(mark)) == ({}, [])
    assert done.returncode == 0, done.stdout + done.stderr
    assert grant(web).ok
