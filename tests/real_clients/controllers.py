"""Groups of kube-controller-manager's controllers, each under one account as an operator would be, and their work."""

import datetime

from real_clients import manifests
from real_clients.client import Leader
from real_clients.stand_ins import NODES


class Controllers(Leader):
    controllers = ()

    def command(self):
        return [
            self.cluster.bin / "kube-controller-manager",
            *self.flags(),
            f"--controllers={','.join(f'{name}-controller' for name in self.controllers)}",
            f"--flex-volume-plugin-dir={self.folder / 'volume-plugins'}",
        ]

    def wait_until_adopted(self, path):
        self.wait_for("the orphan to be adopted", path, lambda found: found["metadata"].get("ownerReferences"))


class Deployments(Controllers):
    name = "deployments"
    controllers = ("deployment", "replicaset")

    def work(self, word):
        path = self._deploy(self.new_namespace(word), word)
        self.change(path, template=manifests.template(word, release=2))
        self._wait_for_replicas(path, 2)
        self.change(path, replicas=3)
        self._wait_for_replicas(path, 3)

    def rare_events(self):
        return {
            "adopting an orphan": self._adoption,
            "scaling to zero": self._scaling_to_zero,
            "pruning old ReplicaSets": self._pruning,
        }

    def _adoption(self):
        place = self.new_namespace("orphan")
        pod = self.put(manifests.pod(place, "stray", app="orphan"))
        replica_set = self.put(manifests.workload("ReplicaSet", place, "orphan", replicas=1))
        self.wait_until_adopted(pod)
        self.put(manifests.workload("Deployment", place, "orphan", replicas=1))
        self.wait_until_adopted(replica_set)

    def _scaling_to_zero(self):
        path = self._deploy(self.new_namespace("idle"), "idle")
        self.change(path, replicas=0)
        self._wait_for_replicas(path, 0)

    def _pruning(self):
        place = self.new_namespace("pruned")
        path = self._deploy(place, "pruned", revisionHistoryLimit=0)
        self.change(path, template=manifests.template("pruned", release=2))
        self._wait_for_replicas(path, 2)
        sets = f"/apis/apps/v1/namespaces/{place}/replicasets"
        self.wait_for("the old ReplicaSet to go", sets, lambda found: len(found["items"]) == 1)

    def _deploy(self, place, name, **spec):
        path = self.put(manifests.workload("Deployment", place, name, replicas=2, **spec))
        self._wait_for_replicas(path, 2)
        return path

    def _wait_for_replicas(self, path, count):
        self.wait_for_status(f"{count} replicas", path, replicas=count, updatedReplicas=count, readyReplicas=count)


class Jobs(Controllers):
    name = "jobs"
    controllers = ("job", "cronjob")

    def work(self, word):
        place = self.new_namespace(word)
        job = self.put(manifests.item("batch/v1", "Job", place, word, spec=self._job(word) | {"completions": 2}))
        self._run_on_schedule(place, f"{word}-report")
        self.wait_for_status("the Job to complete", job, succeeded=2)

    def rare_events(self):
        return {"suspending a running Job": self._suspension, "pruning finished Jobs": self._pruning}

    def _suspension(self):
        place = self.new_namespace("suspended")
        spec = {"template": manifests.template("long", restartPolicy="OnFailure")}
        path = self.put(manifests.item("batch/v1", "Job", place, "long", spec=spec))
        self.wait_for_status("the Job to start", path, active=1)
        self.change(path, suspend=True)
        self.wait_for("its pod to go", f"/api/v1/namespaces/{place}/pods", lambda found: not found["items"])

    def _pruning(self):
        place = self.new_namespace("pruned")
        self._run_on_schedule(place, "pruned", successfulJobsHistoryLimit=0)
        self.wait_for("the Job to go", f"/apis/batch/v1/namespaces/{place}/jobs", lambda found: not found["items"])

    def _run_on_schedule(self, place, name, **spec):
        spec |= {"schedule": "@yearly", "jobTemplate": {"spec": self._job(name)}}
        path = self.put(manifests.item("batch/v1", "CronJob", place, name, spec=spec))
        # A missed run is made up for at once, which spares the wait for the next full minute.
        long_ago = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days=400)
        self.cluster.api.patch(f"{path}/status", {"status": {"lastScheduleTime": f"{long_ago:%Y-%m-%dT%H:%M:%SZ}"}})
        self.wait_for("the CronJob to run", path, lambda found: "lastSuccessfulTime" in found["status"])

    def _job(self, name):
        return {"template": manifests.template(name, restartPolicy="Never")}


class Sets(Controllers):
    name = "sets"
    controllers = ("statefulset", "daemonset")

    def work(self, word):
        place = self.new_namespace(word)
        store, agent = self._store(place, f"{word}-store"), self._agent(place, f"{word}-agent")
        self.change(store, template=manifests.template(f"{word}-store", release=2))
        self.change(agent, template=manifests.template(f"{word}-agent", release=2))
        self.wait_for_status("the StatefulSet's update", store, updatedReplicas=2, readyReplicas=2)
        self._wait_for_agents(agent)

    def rare_events(self):
        return {
            "adopting an orphan": self._adoption,
            "scaling to zero, with the claims": self._scaling_to_zero,
            "pruning old revisions": self._pruning,
        }

    def _adoption(self):
        place = self.new_namespace("orphan")
        pod = self.put(manifests.pod(place, "orphan-0", app="orphan"))
        self.put(manifests.workload("StatefulSet", place, "orphan", replicas=1, updateStrategy={"type": "OnDelete"}))
        self.wait_until_adopted(pod)

    def _scaling_to_zero(self):
        place = self.new_namespace("idle")
        path = self._store(place, "idle", persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
        self.change(path, replicas=0)
        self.wait_for_status("no replicas", path, replicas=0)

    def _pruning(self):
        place = self.new_namespace("pruned")
        path = self._agent(place, "pruned", revisionHistoryLimit=0)
        self.change(path, template=manifests.template("pruned", release=2))
        self._wait_for_agents(path)
        revisions = f"/apis/apps/v1/namespaces/{place}/controllerrevisions"
        self.wait_for("the old revision to go", revisions, lambda found: len(found["items"]) == 1)

    def _store(self, place, name, **spec):
        claims = [{"metadata": {"name": "data"}, "spec": manifests.claim_spec()}]
        path = self.put(manifests.workload("StatefulSet", place, name, replicas=2, volumeClaimTemplates=claims, **spec))
        self.wait_for_status("the StatefulSet's pods", path, readyReplicas=2)
        return path

    def _agent(self, place, name, **spec):
        path = self.put(manifests.workload("DaemonSet", place, name, **spec))
        self._wait_for_agents(path)
        return path

    def _wait_for_agents(self, path):
        self.wait_for_status("a pod on each node", path, updatedNumberScheduled=len(NODES), numberReady=len(NODES))


class Endpoints(Controllers):
    name = "endpoints"
    controllers = ("endpoints", "endpointslice")

    def work(self, word):
        place = self.new_namespace(word)
        self._serve(place, word)
        self.put(manifests.pod(place, f"{word}-second", app=word))
        self._wait_for_addresses(place, word, 2)

    def rare_events(self):
        return {"deleting a Service": self._deletion, "losing the last pod": self._last_pod}

    def _deletion(self):
        place = self.new_namespace("retired")
        self.cluster.api.delete(self._serve(place, "retired"))
        self.wait_until_gone("the Endpoints to go", f"/api/v1/namespaces/{place}/endpoints/retired")

    def _last_pod(self):
        place = self.new_namespace("idle")
        self._serve(place, "idle")
        self.cluster.api.delete(f"/api/v1/namespaces/{place}/pods/idle")
        self._wait_for_addresses(place, "idle", 0)

    def _serve(self, place, name):
        path = self.put(manifests.service(place, name))
        self.put(manifests.pod(place, name))
        self._wait_for_addresses(place, name, 1)
        return path

    def _wait_for_addresses(self, place, name, count):
        self.wait_for(
            f"Endpoints with {count} addresses",
            f"/api/v1/namespaces/{place}/endpoints/{name}",
            lambda found: sum(len(each.get("addresses", ())) for each in found.get("subsets", ())) == count,
        )
        self.wait_for(
            f"EndpointSlices with {count} addresses",
            f"/apis/discovery.k8s.io/v1/namespaces/{place}/endpointslices",
            lambda found: sum(len(each["endpoints"] or ()) for each in found["items"]) == count,
        )


class Volumes(Controllers):
    name = "volumes"
    controllers = ("persistentvolume-binder", "persistentvolume-protection", "persistentvolumeclaim-protection")

    def work(self, word):
        self._release(word)

    def rare_events(self):
        return {"deleting a volume": self._deletion}

    def _deletion(self):
        volume = self._release("retired")
        self.cluster.api.delete(volume)
        self.wait_until_gone("the volume to go", volume)

    def _release(self, word):
        """Bind a claim to a volume, and delete the claim."""
        place = self.new_namespace(word)
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "storageClassName": word,
            "csi": {"driver": "disks.invalid", "volumeHandle": word},
        }
        volume = self.put(manifests.item("v1", "PersistentVolume", "", word, spec=spec))
        self.wait_for_status("the volume to be available", volume, phase="Available")
        wanted = manifests.claim_spec(storageClassName=word)
        claim = self.put(manifests.item("v1", "PersistentVolumeClaim", place, word, spec=wanted))
        self.wait_for_status("the claim to be bound", claim, phase="Bound")
        self.cluster.api.delete(claim)
        self.wait_for_status("the volume to be released", volume, phase="Released")
        return volume
