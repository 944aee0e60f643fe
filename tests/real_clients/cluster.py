"""A control plane that leaves scheduling and workloads to the clients under trial."""

import subprocess

import lab
from lab import audit, commands
from lab.processes import SYSTEM_PATH
from real_clients import manifests
from real_clients.refusals import Refusals
from real_clients.stand_ins import stand_ins

_REMAINING = (
    "clusterrole-aggregation-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "serviceaccount-token-controller",
)


class Cluster(lab.ControlPlane):
    def __init__(self, mode="RBAC,Node"):
        super().__init__(mode=mode, controllers=True)

    def find(self, path):
        """The object, or None. The trial's polling stays out of the audit log."""
        status, body = self._housekeeper.request("GET", path)
        return body if status == 200 else None

    def add_namespace(self, name):
        self.api.create_or_replace(manifests.namespace(name))
        account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
        lab.eventually(lambda: self.find(account), 60, what=f"the default account of {name}")

    def save_log(self, path):
        """Copy the audit log as far as its last whole line, and return the events."""
        end = self.mark()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.audit_log.read_bytes()[:end])
        return audit.events_since(path, 0)

    def run(self, *words, home=None, input=""):
        """Run a command that inherits no proxy or kubeconfig setting."""
        environment = {"HOME": str(home or self.folder), "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
        command = list(map(str, words))
        return subprocess.run(command, input=input, capture_output=True, text=True, env=environment, timeout=180)

    def switch_to(self, mode):
        self.restart(mode)
        # The old process would first sit out the back-off that the restart caused.
        self._start_controllers()
        roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
        self._wait_for(
            lambda: all(
                any("pods" in rule["resources"] for rule in self.find(f"{roles}/{name}").get("rules") or ())
                for name in ("view", "edit", "admin")
            ),
            "the built-in roles to be aggregated",
        )
        self.settle()

    def _start(self):
        super()._start()
        self.refusals = Refusals(self.audit_log)
        self._cleanup.enter_context(stand_ins(self))

    def _start_controllers(self):
        self._run(
            "kube-controller-manager", [*commands.controller_manager(self), f"--controllers={','.join(_REMAINING)}"]
        )
