"""Real etcd and kube-apiserver on loopback, and if asked the controller manager and scheduler."""

import contextlib
import http.client
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from lab import audit, commands, programs
from lab.api import objects_in
from lab.identities import Identities, usual_groups
from lab.processes import SYSTEM_PATH, Daemon, reserve_port
from lab.store import Store
from lab.waiting import eventually

ADMIN = "admin"
_MASTERS = ("system:masters",)
_START_TIMEOUT = 180


class ControlPlane:
    """A context manager. `flags` adds to or overrides the API server's, as in {"anonymous-auth": "false"}."""

    def __init__(self, version=programs.LATEST, mode="RBAC,Node", controllers=False, flags=None):
        self.version = version
        self.mode = self._first_mode = mode
        self.controllers = controllers
        self._flags = flags or {}
        self._daemons = {}
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        try:
            self._prepare()
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def kubeconfig_for(self, user, groups=()):
        return self._identities.kubeconfig(user, groups)

    def api_for(self, user, groups=()):
        return self._identities.client(user, groups)

    def apply(self, *sources):
        """Create or replace objects (dicts, lists or YAML text), and return them as stored."""
        stored = [self.api.create_or_replace(item) for item in objects_in(sources)]
        if any(item["apiVersion"].startswith("rbac.") for item in stored):
            self.settle()
        return stored

    def allowed(self, user, verb, resource="", *, groups=(), path="", **attributes):
        """Ask the server. `resource` may be "deployments.apps/scale"; also takes namespace and name."""
        everyone = "system:unauthenticated" if user == "system:anonymous" else "system:authenticated"
        spec = {"user": user, "groups": [*usual_groups(user, groups), everyone]}
        if path:
            spec["nonResourceAttributes"] = {"verb": verb, "path": path}
        else:
            resource, _, subresource = resource.partition("/")
            resource, _, group = resource.partition(".")
            parts = {"verb": verb, "resource": resource, "group": group, "subresource": subresource}
            spec["resourceAttributes"] = parts | attributes
        review = self._housekeeper.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    def settle(self):
        """Wait until the authorizer has seen every RBAC write so far. `apply` and `reset` do so already."""
        if "RBAC" in self.mode.split(",") and "AlwaysAllow" not in self.mode:
            with self._store.passing_grant() as user:
                eventually(
                    lambda: all(self.allowed(user, "get", r, namespace="kube-system") for r in ("pods", "nodes")),
                    what="the authorizer to catch up",
                )

    def kubectl(self, *args, kubeconfig=None, input=None, check=True, env=None):
        """Run this version's kubectl; returns the CompletedProcess, with text output."""
        command = [self.bin / "kubectl", f"--kubeconfig={kubeconfig or self.kubeconfig}", *map(str, args)]
        environment = {"HOME": str(self.folder), "PATH": SYSTEM_PATH, **(env or {})}
        done = subprocess.run(command, input=input or "", capture_output=True, text=True, env=environment, timeout=120)
        if check and done.returncode:
            raise RuntimeError(f"kubectl {' '.join(command[2:])} failed: {done.stderr}")
        return done

    def mark(self):
        """The present end of the audit log."""
        with self.audit_log.open("rb") as file:
            start = file.seek(max(0, self.audit_log.stat().st_size - (2 << 20)))
            return start + file.read().rfind(b"\n") + 1

    def events_since(self, mark, user=ADMIN):
        """Audit events of one user, or with None of everyone."""
        events = audit.events_since(self.audit_log, mark)
        return [event for event in events if user in (None, event["user"].get("username"))]

    def writes_since(self, mark, user=ADMIN, refused=False):
        """(verb, resource, namespace, name) of each accepted write; with `refused`, of each attempt."""
        return audit.writes(self.events_since(mark, user), refused)

    def start_apiserver(self, mode=None):
        self.mode = mode or self.mode
        flags = self._apiserver_flags()
        self.flags_file.write_text(" ".join(f'--{name}="{value}"' for name, value in flags.items()) + "\n")
        self._run("kube-apiserver", [self.bin / "kube-apiserver", *commands.options(flags)])
        for path in (
            "/readyz",
            "/api/v1/namespaces/kube-system",
            "/api/v1/namespaces/default/services/kubernetes",
        ):
            self._wait_for(lambda path=path: _answers(self._housekeeper, path), f"the API server's {path}")

    def stop_apiserver(self):
        self._stop("kube-apiserver")
        self._identities.disconnect()

    def restart(self, mode=None):
        self.stop_apiserver()
        self.start_apiserver(mode)

    def reset(self):
        """Return to the just-started state, with an empty audit log."""
        if self.mode != self._first_mode or "kube-apiserver" not in self._daemons:
            self.stop_apiserver()
            self._store.restore()
            self.start_apiserver(self._first_mode)
        if self._store.restore():
            eventually(self._stays_restored, what="the cluster to stop changing")
            self.settle()
        self._identities.disconnect()
        os.truncate(self.audit_log, 0)
        for rotated in self.folder.glob("audit.log.*"):
            rotated.unlink()

    def _stays_restored(self):
        # Controllers may still be acting on objects that have just gone.
        time.sleep(0.1 if self.controllers else 0.01)
        return not self._store.restore()

    def _prepare(self):
        self.bin = programs.kubernetes(self.version)
        self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rbac-lab-")))
        self.port, self.etcd_port, self._peer_port = (reserve_port(self._cleanup) for _ in range(3))
        self.url = f"https://127.0.0.1:{self.port}"
        self._identities = Identities(self.folder, self.port)
        self.authority = self._identities.authority
        self.kubeconfig = self.kubeconfig_for(ADMIN, _MASTERS)
        self.api = self.api_for(ADMIN, _MASTERS)
        self._housekeeper = self.api_for(audit.HOUSEKEEPER, _MASTERS)
        self._store = Store(self.etcd_port)
        self.flags_file = self.folder / "args"
        self.audit_log = self.folder / "audit.log"
        # The server appends only to a file that exists, and only then can `reset` empty it.
        self.audit_log.touch()
        (self.folder / "audit-policy.json").write_text(json.dumps(audit.POLICY))
        self._cleanup.callback(self._stop_all)

    def _start(self):
        self._start_servers()
        if self.controllers:
            self._start_controllers()
            account = "/api/v1/namespaces/default/serviceaccounts/default"
            self._wait_for(lambda: _answers(self._housekeeper, account), "the controller manager")
        self._wait_for(self._is_quiet, "the cluster's first objects")
        self._store.save()

    def _start_servers(self):
        self._run("etcd", commands.etcd(self.folder, self.etcd_port, self._peer_port))
        self._wait_for(lambda: _answers(self._store.api, "/health"), "etcd")
        self.start_apiserver()

    def _start_controllers(self):
        self._run("kube-controller-manager", commands.controller_manager(self))
        self._run("kube-scheduler", commands.scheduler(self))

    def _is_quiet(self):
        before = self._store.revisions()
        time.sleep(1.5 if self.controllers else 0.2)
        return self._store.revisions() == before

    def _apiserver_flags(self):
        return commands.apiserver_flags(self) | self._flags

    def _run(self, name, command):
        self._stop(name)
        self._daemons[name] = self._launch(command, self.folder / f"{name}.log")

    def _launch(self, command, log):
        return Daemon(command, log)

    def _stop(self, name):
        if daemon := self._daemons.pop(name, None):
            daemon.stop()

    def _stop_all(self):
        self._identities.disconnect()
        self._store.api.close()
        for name in reversed(list(self._daemons)):
            self._stop(name)

    def _wait_for(self, predicate, what):
        def alive_and_true():
            for daemon in self._daemons.values():
                daemon.check()
            return predicate()

        return eventually(alive_and_true, _START_TIMEOUT, what=what)


class SecondServer(ControlPlane):
    """Another API server on a control plane's etcd, with an audit log and a mode of its own.

    A server's Lease is named after its host. A `host` of its own needs root.
    """

    def __init__(self, first, host="", flags=None):
        super().__init__(first.version, first.mode, first.controllers, first._flags | (flags or {}))
        self._first, self._host = first, host

    def _launch(self, command, log):
        renamed = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', self._host]
        return super()._launch([*(renamed if self._host else ()), *command], log)

    def _prepare(self):
        super()._prepare()
        self.etcd_port = self._first.etcd_port
        self._store = Store(self.etcd_port)

    def _apiserver_flags(self):
        keys = {key: value for key, value in self._first._apiserver_flags().items() if key.startswith("service-acc")}
        return super()._apiserver_flags() | keys

    def _start(self):
        self.start_apiserver()


def _answers(api, path):
    try:
        return api.request("GET", path)[0] == 200
    except (OSError, http.client.HTTPException):
        return False
