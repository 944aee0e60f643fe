"""Running `watch` beside the lab's control plane."""

import contextlib
import http.client
import json
import signal
import ssl
import sys
from collections import Counter

import lab
import rbac_repair
from lab.pki import Authority
from lab.processes import Daemon, reserve_port
from rbac_repair.usage.cluster_record import read_usage
from rbac_repair.usage.pure.tally import Selection

TOKEN = "a-token-that-only-the-shipper-has"
QUIET = ("--report-only", "--no-file-requests")


def record_once(plane, name="lab", **options):
    """Puts the plane's audit log, with its rotated copies, into the cluster's record. It changes nothing else."""
    options = {"audit_log": plane.audit_log, "report_only": True, "file_requests": False, **options}
    return rbac_repair.watch(plane.kubeconfig, name=name, once=True, **options)


def stored(plane):
    with rbac_repair.connect(plane.kubeconfig) as cluster:
        return read_usage(cluster, Selection())


def counts(plane, user):
    """How often the record says that the user asked for each resource."""
    found, record = Counter(), stored(plane)
    for event, count in record.events.items() if record else ():
        if event.request.user == user:
            found[event.request.resource] += count
    return found


def gaps(plane):
    return [hole.cause for timeline in stored(plane).timelines for hole in timeline.holes]


class Webhook:
    """An address and certificates for `watch --listen`, from an authority of their own."""

    def __init__(self, folder, cleanup):
        (folder := folder / "webhook").mkdir()
        self.port, self.authority = reserve_port(cleanup), Authority(folder)
        certificate, key = self.authority.issue("watcher", hosts=["127.0.0.1"])
        self.sender = self.authority.issue("kube-apiserver")
        (folder / "token").write_text(f"{TOKEN}\n")
        self.arguments = [
            *("--listen", f"127.0.0.1:{self.port}", "--tls-cert-file", certificate, "--tls-private-key-file", key),
            *("--client-ca-file", self.authority.certificate, "--token-file", folder / "token"),
        ]
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.authority.certificate)}
        user = {"client-certificate": str(self.sender[0]), "client-key": str(self.sender[1])}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "watch", "cluster": cluster}],
            "users": [{"name": "watch", "user": user}],
            "contexts": [{"name": "watch", "context": {"cluster": "watch", "user": "watch"}}],
            "current-context": "watch",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        self.apiserver_flags = {
            "audit-webhook-config-file": folder / "kubeconfig",
            "audit-webhook-batch-max-wait": "1s",
        }

    def connection(self, certificate=None):
        tls = ssl.create_default_context(cafile=self.authority.certificate)
        if certificate:
            tls.load_cert_chain(*certificate)
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=tls, timeout=30)

    def send(self, body, *, token=TOKEN, certificate=None, headers=None, method="POST", path="/"):
        """A list of events goes as an API server sends it. Returns the status and the text."""
        if isinstance(body, list):
            body = json.dumps({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": body})
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        with contextlib.closing(self.connection(certificate)) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def gauge(self, name):
        lines = self.send(None, token="", method="GET", path="/metrics")[1].splitlines()
        return next((int(line.split()[1]) for line in lines if line.startswith(f"rbac_repair_{name} ")), None)


class Watching(Daemon):
    """The command as a process. It is killed at the end of a `with` block."""

    def __init__(self, plane, *arguments, name="lab"):
        log = plane.folder / f"watch-{name}.log"
        log.unlink(missing_ok=True)
        words = ["watch", "--kubeconfig", plane.kubeconfig, "--name", name, *arguments]
        super().__init__([sys.executable, "-m", "rbac_repair", *words], log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def says(self, text, timeout=60):
        lab.eventually(lambda: text in self.log.read_text() or self.check(), timeout, what=f"the watcher to say {text}")

    def ready(self):
        self.says("is keeping the record")
        return self

    def end(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)
