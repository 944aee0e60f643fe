"""Watchers beside real API servers, through a campaign and through outages."""

import contextlib
import json
import random
import threading
import time

import pytest

import lab
import rbac_repair
from real_clients import controllers, days, deployers, manifests, servers
from real_clients.client import HOME, Client
from real_clients.cluster import Cluster
from scenes import command, run
from watching import QUIET, Watching, Webhook, counts, gaps, stored

pytestmark = [pytest.mark.cluster, pytest.mark.matrix]
REAL = servers.CoreDNS, servers.Prometheus, servers.Traefik, controllers.Deployments, deployers.Helm, deployers.Pipeline
RESOURCES = ("pods", "services", "configmaps", "endpoints")


def scripted(number):
    class Script(Client):
        name = f"script-{number}"

        def work(self, word):
            self.kubectl("get", RESOURCES[number % 4], "-n", HOME)
            self.kubectl("create", "configmap", f"{self.name}-{word}", "-n", HOME)

    return Script


def denials(server, mark):
    events = server.events_since(mark, None)
    refused = (each for each in events if each["annotations"].get("authorization.k8s.io/decision") == "forbid")
    return [(each["user"]["username"], each["verb"], each["requestURI"]) for each in refused]


def has_caught_up(first, *servers):
    """A request through each server, made now, is in the record."""
    marker = f"marker-{time.monotonic_ns()}"
    for server in servers:
        server.api_for(marker).request("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", {})
    lab.eventually(lambda: counts(first, marker).total() == len(servers), 90, what="the record to catch up")


@pytest.mark.node
def test_a_campaign_on_two_servers_needs_no_log_and_probation_gives_back(tmp_path):
    with contextlib.ExitStack() as stack:
        first, webhook = stack.enter_context(Cluster()), Webhook(tmp_path, stack)
        stack.enter_context(Watching(first, "--flags-file", first.flags_file, name="file")).ready()
        stack.enter_context(Watching(first, *webhook.arguments, name="webhook")).ready()
        second = stack.enter_context(lab.SecondServer(first, "other", webhook.apiserver_flags))
        clients = stack.enter_context(days.prepared(first, [*REAL, *map(scripted, range(14))]))
        for client in clients[1::2]:
            client.kubeconfig = second.kubeconfig_for(client.user)
        bindings = first.apply([manifests.admin_binding(client.name, HOME) for client in clients])
        wide = {each["metadata"]["name"] for each in bindings}
        second.settle()
        days.first_day(clients)
        lab.eventually(lambda: sum(len(each.renewals) for each in stored(first).timelines) == 2, 90)
        has_caught_up(first, first, second)

        marks = first.mark(), second.mark()
        words = "narrow", "--all", "--min-span", "0", "--allow-risky", "--yes", "-o", "json"
        done = command(*words, kubeconfig=first.kubeconfig)
        report = json.loads(done.stdout)
        assert done.returncode == 0, [each["message"] for each in report["findings"] if each["severity"] == "error"]
        assert {each["name"] for each in report["changes"] if each["action"] == "delete"} == wide
        assert (len(wide), len(first.api.get("/api/v1/namespaces/kube-system/secrets")["items"])) == (20, 1)
        outcomes = days.second_day(clients, marks[0], with_rare_events=())
        assert {each.same_work.unfinished for each in outcomes.values()} == {""}
        assert denials(first, marks[0]) + denials(second, marks[1]) == []

        for server, client in ((first, clients[-2]), (second, clients[-1])):
            api, start = server.api_for(client.user), time.monotonic()

            def status(resource, api=api):
                return api.request("GET", f"/api/v1/namespaces/{HOME}/{resource}")[0]

            assert (status("secrets"), status("limitranges")) == (403, 403)
            lab.eventually(lambda: status("limitranges") == 200, 60)
            print(f"Given back after {time.monotonic() - start:.1f} s")
            lab.eventually(lambda: client.user in str(run(rbac_repair.list_requests, first).rows))  # noqa: B023
            assert status("secrets") == 403
        pending = run(rbac_repair.list_requests, first).rows
        assert len(pending) == 2
        assert all("secrets" in str(row) and "limitranges" not in str(row) for row in pending)


def test_a_followed_log_loses_no_count_through_kills_rotation_and_a_minute_without_the_server(new_plane):
    plane = new_plane(flags={"audit-log-maxsize": 1, "audit-log-compress": "true"})
    chance, stop, made = random.Random(1), threading.Event(), []

    def ask():
        with contextlib.closing(plane.api_for("steady")) as api:
            while not stop.wait(0.004):
                made.append(api.request("GET", f"/api/v1/namespaces/default/{chance.choice(RESOURCES)}?{'x' * 500}")[0])

    client = threading.Thread(target=ask)
    client.start()
    for _ in range(6):
        with Watching(plane, "--audit-log", plane.audit_log, *QUIET):
            time.sleep(chance.uniform(0.5, 4))
    with Watching(plane, "--audit-log", plane.audit_log, *QUIET).ready() as watcher:
        stop.set()
        client.join()
        time.sleep(1)
        plane.stop_apiserver()
        time.sleep(62)
        watcher.says("is not saved")
        plane.start_apiserver()
        has_caught_up(plane, plane)
        assert watcher.end() == 0
    assert len(list(plane.folder.glob("audit-2*"))) > 1
    assert (counts(plane, "steady").total(), gaps(plane)) == (len(made), [])


def test_what_a_killed_server_had_not_sent_is_a_gap(new_plane, tmp_path):
    with contextlib.ExitStack() as stack:
        webhook = Webhook(tmp_path, stack)
        plane = new_plane(flags=webhook.apiserver_flags)
        stack.enter_context(Watching(plane, *webhook.arguments, *QUIET)).ready()
        lab.eventually(lambda: any(each.renewals for each in stored(plane).timelines), 60)
        assert not gaps(plane)
        plane.stop_apiserver()
        time.sleep(25)
        plane.start_apiserver()
        lab.eventually(lambda: gaps(plane) == ["an API server was restarted, or its events did not arrive"], 60)
