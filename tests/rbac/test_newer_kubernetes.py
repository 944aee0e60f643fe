"""Versions after the newest that the lab runs. A 1.34 server's snapshot with another version is their stand-in."""

from dataclasses import replace

import pytest

import lab
import rbac_repair
from audit_samples import APP, allowed, event, write_log
from narrow_scenes import day_log
from rbac_repair.model.objects import Ref
from rbac_repair.model.permission import Permission, expand
from scenes import binding, codes, role, run, user

EXEC = "/api/v1/namespaces/web/pods/db/exec?command=sh"
PODS = "/api/v1/namespaces/web/pods"
SCHEDULER = "system:kube-scheduler"


def as_version(plane, version):
    return replace(run(rbac_repair.snapshot, plane), version=version)


def proposed(report):
    return {str(each) for obj in report.objects for each in expand(obj.get("rules"), Ref.of(obj).namespace)}


def asked(report, code):
    return {(each.request.user, str(Permission.of(each.request))) for each in report.findings if each.code == code}


def test_a_newer_server_has_at_least_the_newest_recorded_defaults(permissive_plane, tmp_path):
    scheduler = permissive_plane.api_for(SCHEDULER)
    for resource in ("deviceclasses", "resourceclaims", "resourceslices"):
        scheduler.get(f"/apis/resource.k8s.io/v1/{resource}")
    lab.eventually(lambda: len(permissive_plane.events_since(0, SCHEDULER)) == 3)
    log = day_log(tmp_path, *permissive_plane.events_since(0, SCHEDULER))
    report = rbac_repair.check(as_version(permissive_plane, "1.35"), audit_log=log)
    assert report.ok
    assert not asked(report, "undecided")


def test_what_a_built_in_identity_newly_asks_is_undecided_and_gets_no_role(permissive_plane, tmp_path):
    new = "/apis/scheduling.k8s.io/v1alpha1/workloads"
    open_questions = [
        allowed(SCHEDULER, "list", new),
        allowed("system:serviceaccount:kube-system:new-controller", "list", new),
        allowed("system:node:n1", "list", "/apis/certificates.k8s.io/v1/podcertificaterequests"),
    ]
    refusals = [
        allowed(APP, "list", new),
        allowed(SCHEDULER, "list", "/apis/example.com/v1/widgets"),
        allowed("system:node:n1", "get", "/api/v1/namespaces/web"),
        allowed("system:node:n1", "list", "/api/v1/secrets"),
    ]
    newer = as_version(permissive_plane, "1.37")
    log = day_log(tmp_path, *open_questions)
    report = rbac_repair.check(newer, audit_log=log)
    assert (codes(report), len(asked(report, "undecided")), report.objects) == ({"undecided"}, 3, ())
    assert asked(rbac_repair.check(replace(newer, version="1.34"), audit_log=log), "undecided") == set()
    report = rbac_repair.check(newer, audit_log=write_log(tmp_path, refusals))
    assert sum(finding.severity == "error" for finding in report.findings) == len(refusals)


@pytest.mark.parametrize(("version", "verbs"), [("1.34", ["get"]), ("1.35", ["get", "create"])])
def test_exec_over_websocket_needs_create_too_from_1_35(plane, tmp_path, version, verbs):
    source, log = as_version(plane, version), write_log(tmp_path, [event(APP, "get", EXEC)])
    wanted = {f'{verb} pods/exec "db" in web' for verb in verbs}
    assert proposed(rbac_repair.audit(log, source, allow_risky=True)) == wanted
    assert proposed(rbac_repair.check(source, audit_log=log, allow_risky=True)) == wanted


def test_the_second_refusal_of_an_exec_is_a_denial_and_admissions_is_not(tmp_path):
    for reason, wanted in (("", {'create pods/exec "db" in web'}), ("not on Fridays", set())):
        refusal = event(APP, "get", EXEC, decision="allow", message=f'pods "db" is forbidden: {reason}')
        assert proposed(rbac_repair.audit(write_log(tmp_path, [refusal]), allow_risky=True)) == wanted


def constrained(other, mode, groups=()):
    fields = {
        "impersonatedUser": {"username": other, "groups": [*groups, "system:authenticated"]},
        "authenticationMetadata": {"impersonationConstraint": f"impersonate:{mode}"},
    }
    return allowed("proxy", "list", PODS, **fields)


@pytest.mark.parametrize(
    ("other", "mode", "groups", "identity"),
    [
        ("jo", "user-info", [], 'users.authentication.k8s.io "jo"'),
        (
            APP,
            "serviceaccount",
            ["system:serviceaccounts", "system:serviceaccounts:web"],
            'serviceaccounts.authentication.k8s.io "app" in web',
        ),
        ("system:node:n1", "arbitrary-node", ["system:nodes"], 'nodes.authentication.k8s.io "n1"'),
        ("system:node:n1", "associated-node", ["system:nodes"], "nodes.authentication.k8s.io"),
    ],
)
def test_a_constrained_impersonation_gets_the_constrained_verbs(tmp_path, other, mode, groups, identity):
    log = write_log(tmp_path, [constrained(other, mode, groups)])
    report = rbac_repair.audit(log, users="proxy", all_requests=True, allow_risky=True)
    assert proposed(report) == {f"impersonate:{mode} {identity}", f"impersonate-on:{mode}:list pods in web"}


def test_the_forecast_proposes_the_constrained_verbs_and_accepts_the_plain_one(plane, tmp_path):
    log = write_log(tmp_path, [constrained("jo", "user-info")])
    plane.apply(binding("jo", "cluster-admin", user("jo")))
    assert proposed(rbac_repair.check(as_version(plane, "1.36"), audit_log=log, allow_risky=True)) == {
        'impersonate:user-info users.authentication.k8s.io "jo"',
        "impersonate-on:user-info:list pods in web",
    }
    plane.apply(role("sudo", {"apiGroups": [""], "resources": ["users"], "verbs": ["impersonate"]}))
    plane.apply(binding("sudo", "sudo", user("proxy")))
    assert rbac_repair.check(as_version(plane, "1.36"), audit_log=log).ok


def test_a_refused_constrained_impersonation_does_not_give_the_caller_the_action_itself(tmp_path):
    message = (
        'pods is forbidden: User "proxy" cannot impersonate-on:user-info:list resource "pods" in API group "" '
        'in the namespace "web"'
    )
    log = write_log(tmp_path, [event("proxy", "list", PODS, decision="", message=message)])
    assert proposed(rbac_repair.audit(log, allow_risky=True)) == {"impersonate-on:user-info:list pods in web"}
