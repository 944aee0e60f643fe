"""`diff` stops a change that leaves a workload with no role, or that it cannot judge."""

import json

import pytest
import yaml

from audit_samples import allowed
from narrow_scenes import day_log
from path_scenes import WORKLOADS, account, bound, core, group, holder, rule, workload
from rbac_repair import diff, load_snapshot, snapshot
from rbac_repair.rbac.snapshots.snapshot import snapshot_of_dump
from scenes import binding, codes, role, run, user

APP = account("web", "app")
READER = role("reader", rule("get list", "pods"), rule("get", "configmaps"))
BOUND, UNBOUND = (bound("app", "reader", *subjects, namespace="web") for subjects in ([APP], []))
RBAC = [READER, BOUND, binding("jo", "view", user("jo"))]
PLACE = [core("Namespace", "web"), core("ServiceAccount", "app", "web"), core("ServiceAccount", "new", "web")]


def deployment(account_name="app", **pod):
    _, body = workload("deployments", "app", account_name)
    body["metadata"]["namespace"] = "web"
    body["spec"]["template"]["spec"] |= pod
    return {"apiVersion": "apps/v1", "kind": "Deployment", **body}


def saved(plane):
    return load_snapshot(text=json.dumps(run(snapshot, plane).to_dict()))


def test_a_deployment_may_lose_rules_or_move_and_may_not_lose_its_only_role(plane):
    plane.apply(PLACE, RBAC, deployment())
    then = saved(plane)
    moved = [deployment("new"), bound("app", "reader", account("web", "new"), namespace="web")]
    changes = {
        "unbound": ([UNBOUND], {"would-break"}),
        "emptied": ([role("reader")], {"would-break"}),
        "binding moved alone": (moved[1:], {"would-break"}),
        "workload moved alone": (moved[:1], {"would-break"}),
        "trimmed": ([role("reader", rule("get", "pods"))], set()),
        "limited to a name": ([role("reader", rule("get", "configmaps", names="app"))], set()),
        "both moved": (moved, set()),
        "no token": ([UNBOUND, deployment(automountServiceAccountToken=False)], set()),
        "account without a token": ([UNBOUND, PLACE[1] | {"automountServiceAccountToken": False}], set()),
    }
    for name, (objects, errors) in changes.items():
        assert (name, codes(run(diff, plane, manifests=objects)), codes(diff(then, objects))) == (name, errors, errors)
    assert diff(then, [UNBOUND], despite="would-break").ok

    plane.apply(UNBOUND)
    assert not plane.allowed("system:serviceaccount:web:app", "get", "pods", namespace="web")
    (finding,) = (each for each in run(diff, plane, since=then).findings if each.stop)
    assert finding.details["workloads"] == ["Deployment web/app"]


@pytest.mark.matrix
def test_every_kind_of_workload_counts_and_an_idle_account_does_not(plane):
    plane.apply(PLACE[0], READER, bound("app", "reader", group("system:serviceaccounts:web"), namespace="web"))
    assert run(diff, plane, manifests=[UNBOUND]).ok
    assert diff(saved(plane), [UNBOUND]).ok
    for resource in reversed(WORKLOADS):
        path, body = workload(resource, f"of-{resource}", "app")
        plane.api.post(path.format("web"), body)
        if resource == "cronjobs":
            assert not diff(saved(plane), [UNBOUND]).ok
    (finding,) = (each for each in run(diff, plane, manifests=[UNBOUND]).findings if each.severity == "error")
    assert len(finding.details["workloads"]) == len(WORKLOADS)
    (finding,) = (each for each in diff(saved(plane), [UNBOUND]).findings if each.code == "would-break")
    assert {"Pod web/of-pods", "StatefulSet web/of-statefulsets"} <= set(finding.details["workloads"])


@pytest.mark.parametrize(
    ("before", "after", "errors"),
    [([deployment()], [deployment()], {"would-break"}), ([deployment()], [], set()), ([], [], {"incomplete"})],
)
def test_between_two_checkouts_the_files_say_which_workloads_there_are(before, after, errors):
    base = load_snapshot(text=yaml.safe_dump_all([*RBAC, *before]))
    changed = load_snapshot(text=yaml.safe_dump_all([READER, RBAC[2], *after]))
    assert codes(diff(changed, since=base)) == errors


def test_a_role_cannot_be_judged_by_files_with_no_bindings():
    assert codes(diff(snapshot_of_dump([READER]), [role("reader", rule("*", "*", "*"))])) == {"incomplete"}


def test_an_empty_log_clears_no_loss(tmp_path):
    less, base = [role("reader", rule("get", "pods"))], snapshot_of_dump(RBAC)
    assert diff(base, less, audit_log=day_log(tmp_path, allowed("jo", "list", "/api/v1/pods"))).ok
    (tmp_path / "empty.log").touch()
    assert codes(diff(base, less, audit_log=tmp_path / "empty.log")) == {"incomplete"}
    assert diff(base, [READER], audit_log=tmp_path / "empty.log").ok


@pytest.mark.matrix
def test_what_could_not_be_read_stops_a_gain_and_a_loss_of_an_only_role(plane):
    kinds = "clusterroles clusterrolebindings roles rolebindings daemonsets deployments statefulsets replicasets pods"
    plane.apply(PLACE, RBAC, holder("ci", rule("list", kinds, "*"), rule("create", "subjectaccessreviews", "*")))
    ci = plane.kubeconfig_for("ci")
    assert codes(run(diff, plane, ci, manifests=[binding("sam", "reader", user("sam"))])) == {"unread"}
    assert codes(run(diff, plane, ci, manifests=[UNBOUND])) == {"incomplete"}
    assert run(diff, plane, ci, manifests=[role("reader", rule("get", "pods"))]).ok
