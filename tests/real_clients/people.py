"""Four people who use kubectl."""

from real_clients import manifests
from real_clients.client import Client, UnfinishedError
from real_clients.stand_ins import NODES

_PLACE = "web"
_THERE = f"--namespace={_PLACE}"


class Person(Client):
    @property
    def user(self):
        return self.name

    def prepare(self):
        if not self.cluster.find(f"/api/v1/namespaces/{_PLACE}"):
            self.cluster.add_namespace(_PLACE)
            self.put(manifests.pod(_PLACE, "front", nodeName=NODES[0]))


class Developer(Person):
    groups = ("devs",)


class Alice(Developer):
    name = "alice"

    def work(self, word):
        name = f"cart-{word}"
        self.apply(manifests.application(_PLACE, name), "created")
        self.kubectl("get", "pods,deployments,services", _THERE)
        self.kubectl("describe", "deployment", name, _THERE)
        self.apply(manifests.application(_PLACE, name, release=2), "configured")
        self.kubectl("delete", "deployment,service,configmap", name, _THERE, "--timeout=20s")

    def rare_events(self):
        return {"a first kubectl logs": self._logs}

    def _logs(self):
        try:
            self.kubectl("logs", "front", _THERE)
        except UnfinishedError as error:
            # The server looks for the pod's kubelet only after it has allowed the request.
            if "no preferred addresses found" not in str(error):
                raise


class Bob(Developer):
    name = "bob"

    def work(self, word):
        name = f"debug-{word}"
        self.apply([manifests.pod(_PLACE, name)], "created")
        self.kubectl("get", "pods,configmaps", _THERE)
        self.kubectl("describe", "pod", name, _THERE)
        self.kubectl("delete", "pod", name, _THERE, "--timeout=20s")


class Carol(Person):
    name = "carol"
    groups = ("ops",)

    def work(self, word):
        self.kubectl("get", "nodes")
        self._service(NODES[0])
        self.kubectl("get", "secrets", "--namespace=kube-system")

    def rare_events(self):
        return {f"cordon {NODES[1]}": lambda: self._service(NODES[1])}

    def _service(self, node):
        self.kubectl("cordon", node)
        # kubectl exits with 0 even when it was refused the change.
        self.wait_for(f"{node} to be cordoned", f"/api/v1/nodes/{node}", lambda it: it["spec"].get("unschedulable"))
        self.kubectl("uncordon", node)


class Dave(Person):
    name = "dave"
    groups = ("support",)

    def work(self, word):
        self.kubectl("get", "pods,deployments,services,events", "--all-namespaces")
        self.kubectl("describe", "pod", "front", _THERE)
