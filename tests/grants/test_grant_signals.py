"""Signals in the middle of a slow write, against a real API server."""

import json
import signal
import subprocess
import sys
import time

import pytest

import lab
import rbac_repair
from access_scenes import APP, READER, ask, file, grant_objects, namespace, pending
from lab import faults
from scenes import install_kube_system, our_names, run
from timer_scenes import run_timer

GRANT = ("grant", "--subject", APP, "--clusterrole", "reader", "-n", "web", "--ttl", "1h")


@pytest.fixture
def web(plane):
    plane.apply(namespace("web"), READER)
    run_timer(plane)
    return plane


def binds(call):
    return call.method == "POST" and "rolebindings" in call.path


def signalled(plane, words, when, number=1, sign=signal.SIGTERM, afterwards=lambda call: None):
    """The picked write reaches the server only some time after the signal, and each later write brings another."""
    landed = []

    def slowly(exchange):
        process.send_signal(sign)
        time.sleep(0.4)
        reply = exchange.forward()
        landed.append(reply)
        exchange.answer(*reply)

    first = faults.at(number, slowly, when)

    def choose(call):
        if landed and call.is_write:
            process.send_signal(sign)
            return afterwards(call)
        return first(call)

    with faults.FaultyProxy(plane, choose) as proxy:
        line = [sys.executable, "-m", "rbac_repair", *words, "--kubeconfig", proxy.kubeconfig]
        process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        output = process.communicate(timeout=120)[0]
        ended_first = not landed
        lab.eventually(lambda: landed)
    plane.settle()
    return process.returncode, output, ended_first


@pytest.mark.parametrize("sign", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
@pytest.mark.matrix_except(sign=[signal.SIGTERM])
def test_a_signal_during_a_slow_write_leaves_nothing_of_the_grant(web, sign):
    code, output, _ = signalled(web, GRANT, binds, sign=sign)
    assert grant_objects(web) == {}
    assert (code, "nothing was changed" in output) == (130, True), output


@pytest.mark.matrix
def test_a_grant_that_cannot_be_taken_back_is_named(web):
    code, output, _ = signalled(web, GRANT, binds, afterwards=lambda _: faults.status(422, "Invalid"))
    [row] = run(rbac_repair.list_grants, web).rows
    assert (code, f"rbac-repair revoke {row['id']}" in output) == (3, True), output


@pytest.mark.matrix
def test_an_interrupted_approval_takes_back_the_unfinished_grant_and_names_the_finished(web):
    file(web, ask("jo"), ask("sam"))
    code, output, _ = signalled(web, ("approve", *(row["id"] for row in pending(web)), "-o", "json"), binds, 2)
    [row] = run(rbac_repair.list_grants, web).rows
    report = json.loads(output)
    assert (code, report["ok"], f"rbac-repair revoke {row['id']}" in report["summary"]) == (130, False, True)
    assert (len(grant_objects(web)), len(pending(web))) == (2, 1)


@pytest.mark.matrix
def test_an_interrupted_revoke_names_the_grants_that_are_still_in_force(web):
    for _ in range(2):
        run(rbac_repair.grant, web, subject=APP, clusterrole="reader", ttl="1h")
    code, output, _ = signalled(web, ("revoke", "--subject", APP), lambda call: call.method == "DELETE")
    [row] = run(rbac_repair.list_grants, web).rows
    assert (code, f"The grant {row['id']} is still in force." in output) == (130, True), output
    assert len(web.api.get("/api/v1/events?fieldSelector=reason=GrantRevoked")["items"]) == 1


@pytest.mark.matrix
def test_a_job_that_registers_nothing_still_waits_for_its_write(web):
    install_kube_system(web)
    code, _, ended_first = signalled(web, ("repair",), lambda call: call.is_write)
    assert (code, ended_first, len(our_names(web))) == (130, False, 1)


@pytest.mark.matrix
def test_a_write_that_outlasts_the_connections_time_does_not_land_after_the_roll_back(web):
    landed = []

    def slowly(exchange):
        time.sleep(4)
        landed.append(exchange.forward())
        exchange.answer(*landed[0])

    with faults.FaultyProxy(web, faults.at(1, slowly, binds)) as proxy:
        with rbac_repair.connect(proxy.kubeconfig, timeout=3) as cluster, pytest.raises(rbac_repair.ClusterError):
            rbac_repair.grant(cluster, APP, clusterrole="reader", ttl="1h")
        lab.eventually(lambda: landed)
    assert grant_objects(web) == {}
