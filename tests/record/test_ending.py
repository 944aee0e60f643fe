"""The end of a recording takes no workload down, and what would stand in its way is said beforehand."""

import contextlib
import json
import shlex
import threading

import pytest

import lab
import rbac_repair
from rbac_repair.changes.recordings import leftovers
from rbac_repair.features.record.record_pods import record_pods
from recording_scenes import (
    MAIN,
    WEB,
    bearer,
    client_of,
    ended,
    environment,
    errors_in,
    left,
    prepared,
    recording,
    start,
)
from scenes import codes, command, run

READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
TEMPLATE = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [MAIN], "serviceAccountName": "app"}}
ONCE = {"spec": {**TEMPLATE["spec"], "restartPolicy": "Never"}}
BUDGETS = "/apis/policy/v1/namespaces/web/poddisruptionbudgets"


@pytest.fixture
def web(full_plane):
    return prepared(full_plane)


def pods(plane, selector="a=b"):
    return plane.api.get(f"{WEB}/pods?labelSelector={selector}")["items"]


def make_ready(plane):
    for pod in pods(plane):
        if not lab.is_ready(pod):
            plane.api.request("PATCH", f"{WEB}/pods/{pod['metadata']['name']}/status", READY)


def three_ready(plane, kind="deployments"):
    spec = {"replicas": 3, "selector": {"matchLabels": {"a": "b"}}, "template": TEMPLATE}
    plane.api.post(f"/apis/apps/v1/namespaces/web/{kind}", {"metadata": {"name": "app"}, "spec": spec})
    lab.eventually(lambda: make_ready(plane) or sum(map(lab.is_ready, pods(plane))) == 3)


def budget(plane, least, name="app"):
    spec = {"minAvailable": least, "selector": {"matchLabels": {"a": "b"}}}
    plane.api.post(BUDGETS, {"metadata": {"name": name}, "spec": spec})
    lab.eventually(lambda: plane.api.get(f"{BUDGETS}/{name}")["status"]["currentHealthy"] == 3)


def call(plane):
    return client_of(plane, pods(plane)[0]).request("GET", f"{WEB}/configmaps", headers=bearer(plane))[0]


def relayed(plane):
    return [pod for pod in pods(plane) if environment(pod)]


@contextlib.contextmanager
def kubelet(plane):
    """Makes new pods Ready after a moment. Yields each count of Ready pods that it saw."""
    counts, over = [], threading.Event()

    def work():
        while not over.wait(0.3):
            counts.append(sum(map(lab.is_ready, pods(plane))))
            make_ready(plane)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield counts
    finally:
        over.set()
        thread.join()


def attempt(plane, *options):
    words = ["record", "-n", "web", "--for", "1", "--listen", "127.0.0.1", "-y", "-o", "json", *options]
    done = command(*words, kubeconfig=plane.kubeconfig)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.matrix_except(kind=["deployments"])
@pytest.mark.parametrize("kind", ["deployments", "statefulsets"])
def test_a_clean_recording_needs_no_flag_and_evicts_one_pod_at_a_time(web, kind):
    with recording(web) as process:
        three_ready(web, kind)
        budget(web, 2)
        assert call(web) == 200
        mark = web.mark()
        with kubelet(web) as counts:
            code, report = ended(process)
    assert [each[1] for each in web.writes_since(mark) if each[1] in ("pods", "pods/eviction")] == ["pods/eviction"] * 3
    assert (code, errors_in(report), min(counts)) == (0, {}, 2)
    assert (left(web), relayed(web)) == ([], [])


@pytest.mark.matrix
@pytest.mark.parametrize(("least", "ready", "why"), [(3, 3, "app allows no disruption"), (0, 2, "only 2 of its 3")])
def test_the_relay_stays_for_pods_that_cannot_go_until_a_second_signal(web, least, ready, why):
    with recording(web) as process:
        three_ready(web)
        if least:
            budget(web, least)
        process.terminate()
        said = next((line for line in process.stderr if "still has pods" in line), "")
        assert sum(map(lab.is_ready, pods(web))) == len(relayed(web)) == ready
        assert why in said
        assert f"kubectl --kubeconfig={web.kubeconfig} delete pod -n web app-" in said
        relay = client_of(web, relayed(web)[0])
        assert relay.request("GET", f"{WEB}/configmaps", headers=bearer(web))[0] == 200
        code, report = ended(process)
    assert (code, list(errors_in(report)), len(relayed(web))) == (1, ["recording-left"], ready)
    assert report["objects"]
    assert "recording-left" in codes(run(rbac_repair.check, web))

    web.api.delete(BUDGETS)
    line = errors_in(report)["recording-left"]["fix"].rpartition("rbac-repair ")[2]
    with kubelet(web) as counts:
        assert command(*shlex.split(line), "-y", kubeconfig=web.kubeconfig).returncode == 0
    assert (min(counts), left(web), relayed(web)) == (2, [], [])


@pytest.mark.matrix
def test_the_relay_ends_by_itself_once_the_budget_is_loosened(web):
    with recording(web) as process:
        three_ready(web)
        budget(web, 3)
        assert call(web) == 200
        process.terminate()
        assert any("The relay stays" in line for line in process.stderr)
        with kubelet(web):
            web.api.patch(f"{BUDGETS}/app", {"spec": {"minAvailable": 2}})
            assert process.wait(60) == 0
    assert (left(web), relayed(web)) == ([], [])


@pytest.mark.matrix
@pytest.mark.parametrize("least", [3, 0])
@pytest.mark.parametrize("job", [rbac_repair.uninstall, lambda cluster: record_pods(cluster, "web", 0)])
def test_clearing_a_killed_recording_takes_no_workload_down_however_often_it_runs(web, monkeypatch, job, least):
    monkeypatch.setattr(leftovers, "READY_SECONDS", 1, raising=False)
    monkeypatch.setattr(leftovers, "_BUDGET_SECONDS", 1, raising=False)
    with recording(web):
        three_ready(web)
    if least:
        budget(web, least)
    for _ in range(2):
        report = run(job, web)
        assert sum(map(lab.is_ready, pods(web))) == (least or 2)
        assert codes(report) == {"recording-left"}


@pytest.mark.matrix
def test_pods_that_nothing_would_replace_are_left_alone_and_their_accounts_role_is_incomplete(web):
    nightly = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": {"template": ONCE}}}
    web.api.post("/apis/batch/v1/namespaces/web/cronjobs", {"metadata": {"name": "nightly"}, "spec": nightly})
    start(web, "earlier")
    with recording(web) as process:
        web.api.post("/apis/batch/v1/namespaces/web/jobs", {"metadata": {"name": "once"}, "spec": {"template": ONCE}})
        [of_job] = lab.eventually(lambda: pods(web, "job-name=once"))
        assert (environment(of_job), environment(start(web, "bare"))) == ({}, {})
        three_ready(web)
        assert call(web) == 200
        with kubelet(web):
            code, report = ended(process)
    assert [pod["metadata"]["uid"] for pod in pods(web, "job-name=once")] == [of_job["metadata"]["uid"]]
    assert (code, list(errors_in(report)), left(web)) == (1, ["skipped"], [])
    names = "CronJob web/nightly, Job web/once, Pod web/bare, Pod web/earlier."
    assert errors_in(report)["skipped"]["message"].endswith(names)


@pytest.mark.matrix
def test_a_jobs_pod_that_an_earlier_release_changed_is_not_evicted_and_stays_reported(web):
    with recording(web):
        three_ready(web)
    spec = {**pods(web)[0]["spec"], "restartPolicy": "Never"}
    job = {"metadata": {"name": "once"}, "spec": {"template": {"spec": spec}}}
    web.api.post("/apis/batch/v1/namespaces/web/jobs", job)
    [before] = lab.eventually(lambda: pods(web, "job-name=once"))
    with kubelet(web):
        report = run(lambda cluster: record_pods(cluster, "web", 0), web)
    assert [pod["metadata"]["uid"] for pod in pods(web, "job-name=once")] == [before["metadata"]["uid"]]
    assert (codes(report), relayed(web)) == ({"not-replaced"}, [])
    assert "recording-left" in codes(run(rbac_repair.check, web))
    assert run(lambda cluster: record_pods(cluster, "web", 0, despite="not-replaced"), web).ok
    assert left(web) == []


@pytest.mark.matrix_except(least=[3])
@pytest.mark.parametrize(("least", "names", "why"), [(3, ["app"], "allows no"), (1, ["one", "two"], "overlap")])
def test_a_budget_that_would_allow_no_eviction_stops_it_before_any_write(web, least, names, why):
    three_ready(web)
    for name in names:
        budget(web, least, name)
    mark = web.mark()
    code, report = attempt(web)
    assert (code, list(errors_in(report))) == (1, ["would-break"])
    assert all(each in errors_in(report)["would-break"]["message"] for each in ("Deployment web/app", why))
    assert [each for each in web.writes_since(mark) if each[1] != "tokenreviews"] == []


@pytest.mark.matrix
def test_a_relay_that_pods_could_not_reach_is_a_stop(web):
    def limit(name, *egress):
        policy = {"metadata": {"name": name}, "spec": {"podSelector": {}, "policyTypes": ["Egress"], "egress": egress}}
        web.api.post("/apis/networking.k8s.io/v1/namespaces/web/networkpolicies", policy)

    limit("only-https", {"ports": [{"port": 443}]})
    limit("elsewhere", {"to": [{"ipBlock": {"cidr": "127.0.0.0/8", "except": ["127.0.0.0/24"]}}]})
    assert "(elsewhere, only-https)" in errors_in(attempt(web)[1])["network"]["message"]
    limit("relay", {"to": [{"ipBlock": {"cidr": "127.0.0.1/32"}}], "ports": [{"port": 1024, "endPort": 65535}]})
    assert list(errors_in(attempt(web)[1])) == ["nothing-recorded"]
    web.api.post("/api/v1/nodes", {"metadata": {"name": "n1"}})
    assert "this machine's own network" in errors_in(attempt(web)[1])["network"]["message"]
    assert attempt(web, "--despite", "network,nothing-recorded")[0] == 0


@pytest.mark.matrix
def test_a_pod_behind_an_outbound_proxy_is_changed_only_if_that_spares_the_relay(web):
    def behind(exempt):
        variables = {"HTTPS_PROXY": "http://proxy.invalid", "NO_PROXY": exempt}
        container = {**MAIN, "env": [{"name": name, "value": value} for name, value in variables.items()]}
        return environment(start(web, f"p{len(exempt)}", container))

    with recording(web, "--despite", "not-replaced"):
        assert "KUBERNETES_SERVICE_HOST" not in behind(".svc,10.0.0.0/8")
        assert "KUBERNETES_SERVICE_HOST" in behind(".svc, 127.0.0.0/8")


@pytest.mark.matrix
def test_a_recording_that_may_run_elsewhere_is_not_ended_unasked_and_notices_if_it_is(web):
    with recording(web) as process:
        [anchor] = [name for name in left(web) if name.startswith("rbac-repair:")]
        # Terms that cannot be read say as little as those of another machine.
        unreadable = {"metadata": {"annotations": {"rbac-repair/recording": "{}"}}}
        web.api.patch(f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{anchor}", unreadable)
        assert codes(run(lambda cluster: record_pods(cluster, "web", 0), web)) == {"recording"}
        [finding] = [each for each in run(rbac_repair.check, web).findings if each.code == "recording-left"]
        line = shlex.split(finding.fix.partition("rbac-repair ")[2])
        assert command(*line, "-y", kubeconfig=web.kubeconfig).returncode == 0
        assert "someone deleted" in errors_in(ended(process)[1])["incomplete"]["message"]


@pytest.mark.matrix
def test_the_oldest_kubernetes_that_can_be_recorded_evicts_too(new_plane):
    plane = prepared(new_plane("1.21", controllers=True))
    with recording(plane) as process:
        three_ready(plane)
        budget(plane, 2)
        assert call(plane) == 200
        with kubelet(plane) as counts:
            assert ended(process)[0] == 0
    assert (min(counts), relayed(plane)) == (2, [])
