"""Stand-ins for kubelets: the admin writes the status of nodes and pods, and no container runs."""

import contextlib
import http.client
import ipaddress
import itertools
import threading

NODES = ("n1", "n2")
# Pods that name this scheduler are placed by the stand-ins, so that a refused scheduler holds up no other client.
SCHEDULER = "stand-in"
# Endpoints cannot hold loopback addresses. This range is reserved for benchmarks, and nothing here dials a pod.
_FIRST_ADDRESS = ipaddress.ip_address("198.18.0.1")
_ROOM = {"cpu": "4", "memory": "16Gi", "pods": "500"}


@contextlib.contextmanager
def stand_ins(cluster):
    for name in NODES:
        _add_node(cluster.api, name)
    done = threading.Event()
    thread = threading.Thread(target=_run_pods, args=(cluster, done))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _add_node(api, name):
    api.post("/api/v1/nodes", {"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}})
    status = {
        "capacity": _ROOM,
        "allocatable": _ROOM,
        "conditions": [{"type": "Ready", "status": "True"}],
        # With no InternalIP, the API server has no kubelet to dial for `kubectl logs`.
        "addresses": [{"type": "Hostname", "address": "localhost"}],
    }
    api.patch(f"/api/v1/nodes/{name}/status", {"status": status})
    api.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": None}})


def _run_pods(cluster, done):
    addresses = (str(_FIRST_ADDRESS + number) for number in itertools.count())
    while not done.wait(0.1):
        # The API server is away for a moment when its mode is switched.
        with contextlib.suppress(OSError, http.client.HTTPException):
            pending = cluster.find("/api/v1/pods?fieldSelector=status.phase%3DPending")
            for pod in pending["items"] if pending else ():
                _advance(cluster.api, pod, addresses)


def _advance(api, pod, addresses):
    """A write that fails is tried again in the next round, if the pod is still there."""
    name, spec = pod["metadata"]["name"], pod["spec"]
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name}"
    if "nodeName" in spec:
        api.request("PATCH", f"{path}/status", {"status": _status(spec, next(addresses))})
    elif spec["schedulerName"] == SCHEDULER:
        api.request("POST", f"{path}/binding", {"metadata": {"name": name}, "target": {"name": _node_for(spec)}})


def _status(spec, address):
    if spec["restartPolicy"] == "Never":
        return {"phase": "Succeeded"}
    ready = [{"type": "Ready", "status": "True"}]
    return {"phase": "Running", "conditions": ready, "podIP": address, "podIPs": [{"ip": address}]}


def _node_for(spec):
    """A DaemonSet names each pod's node in its affinity."""
    if "affinity" not in spec:
        return NODES[0]
    required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
