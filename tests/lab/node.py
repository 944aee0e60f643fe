"""A control plane with one real node, sealed off from the machine."""

import functools
import json
import os
import shutil
import tempfile
import uuid
from pathlib import Path

from lab import commands, debian, images, node_config, programs
from lab.control_plane import ControlPlane
from lab.processes import SYSTEM_PATH, Daemon
from lab.sandbox import Relay, Sandbox
from lab.waiting import eventually

_HERE = Path(__file__).parent
KUBE_SYSTEM = _HERE / "kube-system.yaml"


@functools.cache
def why_no_node():
    """The reason that no node can run on this machine, or None if one can."""
    if os.geteuid():
        return "a node needs root"
    for program in ("apt-get", "dpkg", "nsenter", "mount"):
        if not shutil.which(program, path=SYSTEM_PATH):
            return f"a node needs {program}"
    try:
        Sandbox(tempfile.mkdtemp(prefix="rbac-lab-")).close()
    except RuntimeError as error:
        return f"a node needs its own namespaces and cgroups: {str(error).splitlines()[-1]}"
    return None


class NodeLab(ControlPlane):
    """Also runs containerd, a kubelet, kube-proxy, CoreDNS and stand-ins for Calico.

    Under AlwaysAllow, entering waits until kube-system is Ready. Under RBAC it waits only for the node,
    since no role lets CoreDNS start yet.
    """

    node_name = node_config.NAME

    def __init__(self, mode="AlwaysAllow", node_user=f"system:node:{node_config.NAME}", flags=None):
        reachable_by_pods = {
            "bind-address": "0.0.0.0",
            "advertise-address": node_config.ADDRESS,
            "endpoint-reconciler-type": "lease",
        }
        super().__init__(mode=mode, controllers=True, flags=reachable_by_pods | (flags or {}))
        self.node_user = self._first_node_user = node_user

    def pods(self, namespace="kube-system"):
        """The pods that are not being deleted."""
        pods = self.api.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def system_is_ready(self):
        """Whether each Deployment in kube-system has its pods, and every pod there is Ready."""
        deployments = self.api.get("/apis/apps/v1/namespaces/kube-system/deployments")["items"]
        pods = self.pods()
        return len(pods) >= sum(each["spec"]["replicas"] for each in deployments) and all(map(is_ready, pods))

    def recreate_pods(self, namespace="kube-system"):
        """Delete the pods, as a reboot or an upgrade would, and wait until their replacements exist."""
        count = len(self.pods(namespace))
        self.api.delete(f"/api/v1/namespaces/{namespace}/pods?gracePeriodSeconds=0")
        eventually(lambda: len(self.pods(namespace)) >= count, 90, what="the pods to be replaced")

    def failed_sandboxes(self, namespace="kube-system"):
        """The messages of the kubelet's FailedCreatePodSandBox events."""
        path = f"/api/v1/namespaces/{namespace}/events?fieldSelector=reason=FailedCreatePodSandBox"
        return [event["message"] for event in self.api.get(path)["items"]]

    def load_image(self, archive):
        """The archive must lie in the lab's folder or in the cache, which are all that the node sees of /tmp."""
        self.sandbox.run(self._tools / "ctr", "-n", "k8s.io", "images", "import", "--no-unpack", archive)

    def start_pod(self, script=None, *, name=None, namespace="default", **spec):
        """Create a busybox pod that runs a shell script, or else sleeps; returns its API path at once."""
        container = {"name": "main", "image": images.BUSYBOX, "imagePullPolicy": "Never"}
        if script:
            container["command"] = ["sh", "-c", script]
        account = f"/api/v1/namespaces/{namespace}/serviceaccounts/default"
        eventually(lambda: self.api.request("GET", account)[0] == 200, what=account)
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name or f"busybox-{uuid.uuid4().hex[:6]}", "namespace": namespace},
            "spec": {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 1} | spec,
        }
        self.apply(pod)
        return self.api.path_of(pod)

    def run_pod(self, script, timeout=60, **options):
        """Run a shell script in a new pod and return its output, which needs no access to the kubelet."""
        path = self.start_pod(f"({script}) >/dev/termination-log 2>&1", **options)

        def ended():
            statuses = self.api.get(path)["status"].get("containerStatuses")
            return statuses and statuses[0]["state"].get("terminated")

        try:
            return eventually(ended, timeout, what=f"{path} to run").get("message", "")
        finally:
            self.api.delete(path)

    def resolve(self, name="kubernetes.default.svc.cluster.local", tries=15):
        """The address that a new pod gets for a name from the cluster's DNS, or None."""
        lookup = f"timeout 2 nslookup -type=a {name} 2>&1 | sed -n '/^Name:/,$s/^Address: *//p' | grep ."
        script = f"for try in $(seq {tries}); do {lookup} && break; sleep 1; done 2>/dev/null"
        return self.run_pod(script, timeout=60 + 3 * tries).strip() or None

    def lease_renewed_at(self):
        path = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{self.node_name}"
        status, lease = self.api.request("GET", path)
        return lease["spec"].get("renewTime") if status == 200 else None

    def set_node_user(self, user, groups=("system:nodes",)):
        """Restart the kubelet under another identity, which the CNI plugin then shares. Pods keep running."""
        self.node_user = user
        kubeconfig = self.kubeconfig_for(user, groups)
        shutil.copy(kubeconfig, self.folder / "cni/kubeconfig")
        flags = {
            "config": self.folder / "kubelet.json",
            "kubeconfig": kubeconfig,
            "hostname-override": self.node_name,
            "node-ip": node_config.ADDRESS,
        }
        self._run("kubelet", [self.bin / "kubelet", *commands.options(flags)])

    def restart_with(self, flags):
        """Restart the API server with more flags, which stay."""
        self._flags = self._flags | flags
        self.restart()

    def reset(self):
        """Start afresh, with new addresses and credentials: a node has state that etcd does not hold."""
        self.__exit__()
        self.mode, self.node_user = self._first_mode, self._first_node_user
        self.__enter__()

    def _prepare(self):
        if reason := why_no_node():
            raise RuntimeError(f"No node can run here: {reason}.")
        super()._prepare()
        self._tools = debian.node_programs()
        self._archives = images.archives()
        self._write_node_files()
        self.sandbox = Sandbox(self.folder, programs.CACHE)
        self._cleanup.callback(self.sandbox.close)
        self._cleanup.callback(Relay(self.sandbox, (self.port, self.etcd_port)).close)
        self._cleanup.callback(self._stop_all)
        self._set_up_network()

    def _write_node_files(self):
        cni = self.folder / "cni"
        cni.mkdir()
        plugins = programs.prefix("cni-plugins==1.3.0") / "lib/cni"
        for program in (*(plugins / name for name in ("bridge", "host-local", "loopback")), self.bin / "kubectl"):
            (cni / program.name).symlink_to(program)
        shutil.copy(_HERE / "calico-stand-in.sh", cni / "calico")
        (cni / "calico").chmod(0o755)
        (cni / "lab.conflist").write_text(json.dumps(node_config.CNI))
        (self.folder / "containerd.toml").write_text(node_config.containerd(cni))
        (self.folder / "kubelet.json").write_text(json.dumps(node_config.kubelet(self.authority)))

    def _set_up_network(self):
        # kube-proxy wants a default route. This one leads to a bridge that has no ports.
        for step in (
            "link set lo up",
            "link add nowhere type bridge",
            f"address add {node_config.ADDRESS}/24 dev nowhere",
            "link set nowhere up",
            "route add default dev nowhere",
        ):
            self.sandbox.run(self._tools / "busybox", "ip", *step.split())
        trial = ("-t", "nat", "-A", "OUTPUT", "-m", "comment", "--comment", "trial")
        has_nft = self.sandbox.run(self._tools / "nft/iptables", *trial, check=False).returncode == 0
        self._path = f"{self._tools}:{self._tools / ('nft' if has_nft else 'legacy')}:{SYSTEM_PATH}"

    def _launch(self, command, log):
        return Daemon(self.sandbox.inside(command), log, self._path)

    def _start(self):
        self._run("containerd", ["containerd", "--config", self.folder / "containerd.toml"])
        self._start_servers()
        self._start_controllers()
        for archive in self._archives:
            self.load_image(archive)
        self.set_node_user(self.node_user)
        flags = node_config.KUBE_PROXY_FLAGS | {"kubeconfig": self.kubeconfig_for("system:kube-proxy")}
        self._run("kube-proxy", [self.bin / "kube-proxy", *commands.options(flags)])
        self.apply(KUBE_SYSTEM.read_text())
        if "AlwaysAllow" in self.mode:
            self._wait_for(self.system_is_ready, "kube-system to be Ready")
        elif self.node_user == f"system:node:{self.node_name}" and "Node" in self.mode:
            self._wait_for(lambda: any(map(is_ready, self.api.get("/api/v1/nodes")["items"])), "the node")


def is_ready(item):
    """Whether a pod or a node is Ready."""
    conditions = item["status"].get("conditions", ())
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
