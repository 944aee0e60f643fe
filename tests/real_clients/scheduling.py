"""kube-scheduler and its work."""

from real_clients import manifests
from real_clients.client import Leader
from real_clients.stand_ins import NODES

FITS_NO_NODE = "a pod that fits no node"


class Scheduler(Leader):
    name = "scheduler"

    def command(self):
        return [self.cluster.bin / "kube-scheduler", *self.flags()]

    def work(self, word):
        place = self.new_namespace(word)
        for path in [self._pod(place, f"{word}-{number}") for number in range(3)]:
            self._wait_until_placed(path)

    def rare_events(self):
        return {FITS_NO_NODE: self._fits_no_node, "a preemption": self._preemption}

    def _fits_no_node(self):
        path = self._pod(self.new_namespace("huge"), "huge", cpu="64")
        self.wait_for(
            "the pod to be marked as unschedulable",
            path,
            lambda pod: any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ())),
        )
        self.cluster.api.delete(path)

    def _preemption(self):
        place = self.new_namespace("crowded")
        self.put(manifests.item("scheduling.k8s.io/v1", "PriorityClass", "", "urgent", value=1000))
        victim = self._pod(place, "idle", cpu="3", nodeName=NODES[0])
        self.wait_for_status("the first pod to run", victim, phase="Running")
        there = {"kubernetes.io/hostname": NODES[0]}
        urgent = self._pod(place, "urgent", cpu="3", priorityClassName="urgent", nodeSelector=there)
        self.wait_until_gone("the first pod to be preempted", victim)
        self._wait_until_placed(urgent)

    def _pod(self, place, name, **spec):
        return self.put(manifests.pod(place, name, schedulerName="default-scheduler", **spec))

    def _wait_until_placed(self, path):
        self.wait_for("a pod to get a node", path, lambda pod: "nodeName" in pod["spec"])
