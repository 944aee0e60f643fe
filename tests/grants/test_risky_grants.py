"""Permissions that amount to more than they look are granted only with allow_risky."""

import pytest

import rbac_repair
from access_scenes import APP, ask, file, grant_objects, namespace, pending
from scenes import binding, codes, role, run
from timer_scenes import run_timer

RISKY = """
    create certificatesigningrequests.certificates.k8s.io/nodeclient
    patch namespaces/status
    update namespaces/finalize
    delete roles.rbac.authorization.k8s.io
    delete clusterrolebindings.rbac.authorization.k8s.io
    patch configmaps
    patch nodes
    patch nodes/status
    patch pods/status
    patch customresourcedefinitions.apiextensions.k8s.io
    delete apiservices.apiregistration.k8s.io
    create services
    patch services/status
    update endpoints
    create endpointslices.discovery.k8s.io
    delete validatingadmissionpolicies.admissionregistration.k8s.io
    delete validatingadmissionpolicybindings.admissionregistration.k8s.io
    create pods/portforward
    get pods/portforward
    get pods/proxy
    get services/proxy
"""


@pytest.fixture(autouse=True)
def timer(plane):
    run_timer(plane)


def offer(plane, permission, **terms):
    verb, target = permission.split()
    name, slash, subresource = target.partition("/")
    resource, _, group = name.partition(".")
    plane.apply(role("offered", {"apiGroups": [group], "resources": [resource + slash + subresource], "verbs": [verb]}))
    return run(rbac_repair.grant, plane, subject="jo", clusterrole="offered", ttl="1h", **terms)


def test_each_is_refused_and_nothing_is_written(plane):
    assert [each for each in RISKY.strip().splitlines() if "risky" not in codes(offer(plane, each))] == []
    assert grant_objects(plane) == {}
    assert offer(plane, "patch namespaces/status", allow_risky=True).ok
    assert plane.allowed("jo", "patch", "namespaces/status", name="default")


@pytest.mark.parametrize("permission", ["list services", "get nodes", "list configmaps", "create events"])
def test_a_plain_one_needs_no_flag(plane, permission):
    assert offer(plane, permission).ok


def test_writing_configmaps_is_risky_by_namespace(plane):
    plane.apply(namespace("web"), namespace("ops"))
    plane.apply(binding("deployer", "cluster-admin", {"kind": "ServiceAccount", "name": "cd", "namespace": "ops"}))
    assert "risky" in codes(offer(plane, "patch configmaps", namespace="kube-system"))
    [beside] = offer(plane, "patch configmaps", namespace="ops").findings
    assert (beside.code, beside.severity) == ("risky", "error")
    assert "system:serviceaccount:ops:cd" in beside.message
    assert offer(plane, "patch configmaps", namespace="web").ok


def test_edit_is_judged_by_what_it_will_hold_and_by_the_accounts_beside_it(plane):
    """No controller manager runs here, as in an outage, so the stored role is still empty."""
    plane.apply(namespace("ops"))
    plane.apply(binding("deployer", "cluster-admin", {"kind": "ServiceAccount", "name": "cd", "namespace": "ops"}))
    report = run(rbac_repair.grant, plane, subject="jo", clusterrole="edit", namespace="ops", ttl="1h")
    assert "risky" in codes(report)
    assert any("system:serviceaccount:ops:cd" in finding.message for finding in report.findings)
    assert grant_objects(plane) == {}


def test_a_request_for_one_is_not_approved_without_the_flag(plane):
    file(plane, ask(verb="update", namespace="kube-system", name="aws-auth"))
    [row] = pending(plane)
    assert codes(run(rbac_repair.approve, plane, request_id=row["id"])) == {"risky"}
    assert not plane.allowed(APP, "update", "configmaps", namespace="kube-system", name="aws-auth")
