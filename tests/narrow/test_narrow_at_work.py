"""Real CoreDNS, as a plain process, and five clients keep working while their binding is narrowed."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest

import lab
from lab import faults, programs
from lab.api import Api
from lab.identities import usual_groups
from lab.processes import Daemon, reserve_port
from narrow_scenes import WIDE, account, wide_binding
from rbac_repair import format_report, narrow, undo
from scenes import COREDNS, RBAC, backup_names, codes, others_objects, our_names, run

HERE = "/api/v1/namespaces/default"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
WORK = {
    account("dashboard"): [("GET", "/api/v1/pods", None), ("GET", "/api/v1/nodes", None)],
    account("settings"): [("GET", f"{HERE}/configmaps/settings", None)],
    account("reporter"): [("POST", f"{HERE}/configmaps?dryRun=All", {"metadata": {"name": "report"}})],
    account("elector"): [("PUT", f"{LEASES}/leader", {"metadata": {"name": "leader"}})],
    account("scaler", "kube-public"): [("GET", "/apis/apps/v1/namespaces/default/deployments/web/scale", None)],
}
QUESTION = b"\0\1\1\0\0\1\0\0\0\0\0\0\x0akubernetes\x07default\x03svc\x07cluster\x05local\0\0\1\0\1"


class Workers(contextlib.ExitStack):
    def __init__(self, plane, folder):
        super().__init__()
        self.plane, self.folder, self.dns = plane, folder, None
        self.statuses = {name: [] for name in WORK}

    def start(self):
        self.port, done = reserve_port(self), threading.Event()
        self.restart_dns()
        self.callback(lambda: self.dns.stop())
        for name in WORK:
            api = Api(self.plane.port, faults.tls_of(self.plane, name, usual_groups(name)))
            thread = threading.Thread(target=self._work, args=(api, name, done))
            thread.start()
            self.callback(thread.join)
        self.callback(done.set)
        self.await_a_round()

    def restart_dns(self):
        """A watch is authorized only when it starts."""
        if self.dns:
            self.dns.stop()
        plugin = f"kubernetes cluster.local {{\nkubeconfig {self.plane.kubeconfig_for(COREDNS)} lab\n}}"
        (self.folder / "Corefile").write_text(f".:{self.port} {{\nbind 127.0.0.1\n{plugin}\n}}\n")
        program = programs.prefix("coredns==1.8.4") / "bin/coredns"
        self.dns = Daemon([program, "-conf", self.folder / "Corefile"], self.folder / "coredns.log")
        lab.eventually(self._resolves, 60, what="CoreDNS to answer")

    def await_a_round(self):
        seen = {name: len(each) for name, each in self.statuses.items()}
        lab.eventually(lambda: all(len(each) > seen[name] + 2 for name, each in self.statuses.items()), 60)

    def refused(self):
        """By the server's own account, and by the clients'."""
        self.await_a_round()
        events = self.plane.events_since(0, None)
        logged = [
            (each["user"]["username"], each["requestURI"])
            for each in events
            if each["user"].get("username") in (COREDNS, *WORK) and each["responseStatus"]["code"] == 403
        ]
        return logged + [name for name, statuses in self.statuses.items() if 403 in statuses]

    def _work(self, api, name, done):
        with contextlib.closing(api):
            while not done.wait(0.1):
                self.statuses[name] += [api.request(*request)[0] for request in WORK[name]]

    def _resolves(self):
        self.dns.check()
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp, contextlib.suppress(OSError):
            udp.settimeout(0.2)
            udp.sendto(QUESTION, ("127.0.0.1", self.port))
            return socket.inet_aton("10.152.183.1") in udp.recv(512)
        return False


@pytest.fixture
def workers(plane, tmp_path):
    plane.apply(
        wide_binding(),
        {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": "leader", "namespace": "default"},
        },
    )
    with Workers(plane, tmp_path) as workers:
        workers.start()
        workers.log = tmp_path / "audit.log"
        workers.log.write_bytes(plane.audit_log.read_bytes()[: plane.mark()])
        yield workers


def narrowed(plane, log):
    report = run(narrow, plane, binding=WIDE, audit_log=log, min_span=0)
    assert report.ok, format_report(report)
    assert plane.api.request("GET", f"{RBAC}/clusterrolebindings/{WIDE}")[0] == 404
    return lasting_names(plane)


def lasting_names(plane):
    """A probation has a name of its own each time."""
    return {name for name in our_names(plane) if ":probation-" not in name}


def killed_at(plane, log, number, when=lambda call: call.is_write):
    """Whether the command got as far as that write, and was killed once it had reached the server."""

    def kill(exchange):
        exchange.forward()
        os.kill(process.pid, signal.SIGKILL)

    with faults.FaultyProxy(plane, faults.at(number, kill, when)) as proxy:
        words = ["narrow", WIDE, "--audit-log", log, "--min-span=0", "--yes", "--kubeconfig", proxy.kubeconfig]
        process = subprocess.Popen([sys.executable, "-m", "rbac_repair", *words], stdout=subprocess.DEVNULL)
        code = process.wait(120)
    assert code in (0, -signal.SIGKILL)
    return bool(code)


def test_no_request_is_refused_at_any_moment(plane, workers):
    before = others_objects(plane)
    plane.apply({**wide_binding(name="second"), "subjects": []})
    assert killed_at(plane, workers.log, 1, lambda call: call.method == "DELETE")
    assert "unfinished-reset" in codes(run(narrow, plane, binding="second", audit_log=workers.log, min_span=0))
    plane.api.delete(f"{RBAC}/clusterrolebindings/second")
    narrowed(plane, workers.log)
    workers.restart_dns()
    assert not any(plane.allowed(name, "list", "secrets") for name in (COREDNS, *WORK))
    assert not plane.allowed(account("settings"), "list", "pods")

    assert run(undo, plane, allow_risky=True).ok
    assert (others_objects(plane), our_names(plane)) == (before, set())
    assert workers.refused() == []


@pytest.mark.matrix
def test_killed_at_each_write_it_converges_and_undo_restores(plane, workers, monkeypatch):
    # There is one API server here, and the killed command still waits for others.
    monkeypatch.setattr("rbac_repair.changes.writer._OTHER_SERVERS_SECONDS", 0)
    before, ends = others_objects(plane), []

    def forget_backups():
        for name in backup_names(plane):
            plane.api.delete(f"/api/v1/namespaces/kube-system/secrets/{name}")
            plane.api.delete(f"{RBAC}/clusterroles/{name.replace('repair-', 'repair:')}")

    for number in itertools.count(1):
        if not killed_at(plane, workers.log, number):
            break
        ends.append(narrowed(plane, workers.log))
        assert len(backup_names(plane)) == 1, number
        assert run(undo, plane, allow_risky=True).ok, number
        assert (others_objects(plane), our_names(plane)) == (before, set()), number
        forget_backups()
    assert number > 16
    assert ends == [lasting_names(plane)] * len(ends)

    assert run(undo, plane, allow_risky=True).ok
    for when in (lambda call: call.method == "DELETE", lambda call: call.is_write and "/rolebindings" in call.path):
        assert killed_at(plane, workers.log, 1, when)
        assert run(undo, plane, allow_risky=True).ok
        assert (others_objects(plane), our_names(plane)) == (before, set())
    assert workers.refused() == []
