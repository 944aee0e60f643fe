"""A whole migration of two API servers on one etcd, by doing what each status says. Juju is a stand-in."""

import re

import pytest

import lab
from access_scenes import namespace
from audit_samples import backfill
from scenes import CONTROLLER, COREDNS, NODE, install_kube_system

SHOP, CI = "/api/v1/namespaces/shop", "/apis/apps/v1/namespaces/ci"
WATCH = "?watch=1&timeoutSeconds=1"
OPERATOR = "system:serviceaccount:shop:operator"
# Who calls which of the two servers, and what it asks while it runs.
RUNNING = [
    (0, COREDNS, f"/api/v1/services{WATCH}"),
    (1, CONTROLLER, f"/api/v1/namespaces{WATCH}"),
    (0, NODE, "/api/v1/namespaces/shop"),
    (1, NODE, f"{SHOP}/configmaps/of-a-pod-that-has-gone"),
    (0, "system:serviceaccount:shop:web", f"{SHOP}/configmaps/settings"),
    (0, "jo", f"{SHOP}/pods"),
    (1, OPERATOR, f"{SHOP}/services{WATCH}"),
    (1, "system:serviceaccount:ci:runner", f"{CI}/deployments"),
    (1, "system:serviceaccount:ci:vault", "/api/v1/namespaces/ci/secrets/token"),
]
# The log no longer holds the lists with which the watches began.
RESTARTED = [(server, who, path.removesuffix(WATCH)) for server, who, path in RUNNING if path.endswith(WATCH)]


def refused(servers, calls):
    return [(who, path) for server, who, path in calls if servers[server].api_for(who).request("GET", path)[0] == 403]


def follow(leader, text):
    """Run the action that the text ends with, and then those that each verdict gives."""
    while line := re.search(r"juju run [^\n]*$", text):
        verdict = leader.run(line[0]).results["verdict"]
        text = "" if "revoke" in verdict or line[0] in verdict else verdict
        yield line[0]


@pytest.mark.matrix
def test_no_request_is_refused_after_the_switch(new_plane):
    first = new_plane(mode="AlwaysAllow")
    with lab.SecondServer(first) as second:
        servers = (first, second)
        install_kube_system(first)
        first.apply(namespace("shop"), namespace("ci"))
        assert refused(servers, RUNNING) == []
        for number, server in enumerate(servers):
            callers = {who for called, who, _ in RUNNING if called == number}
            lab.eventually(lambda server=server, callers=callers: all(server.events_since(0, who) for who in callers))
            backfill(server, *callers)
        leader = lab.Unit(first, control_plane=True)
        follower = lab.Unit(second, leader=False, control_plane=True, beside=leader)
        leader.configure()

        done = []
        while not done or "kubernetes-control-plane" not in done[-1]:
            assert len(done) < 12, done
            leader.application.settle()
            cause, _, step = leader.app_status.message.partition(" Run: ")
            assert step, cause
            if step.startswith("juju run"):
                done += follow(leader, step)
                continue
            done.append(step)
            _, _, application, setting = step.split()
            option, _, value = setting.partition("=")
            if application == "rbac-repair":
                leader.configure(**{option: value})
        assert [line.split()[3].partition("=")[0] for line in done[:3]] == ["authorization-mode", "check", "requests"]

        for server in servers:
            server.restart(value)
        assert leader.run("juju run rbac-repair/leader check").failure is None
        leader.application.settle()
        alive = [call for call in RUNNING if "has-gone" not in call[2]]
        swapped = [(1 - server, who, path) for server, who, path in alive + RESTARTED]
        assert refused(servers, alive + RESTARTED + swapped) == []
        for unit in (follower, leader):
            unit.hook("update-status")
        assert leader.status == follower.status == leader.app_status == ("active", "Ready")
