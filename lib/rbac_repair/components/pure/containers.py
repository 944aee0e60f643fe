"""The containers that workloads run. Anyone may have written these objects, so no field's type is assumed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rbac_repair.components.pure.images import BUNDLE, CALICO_BUNDLE, Image, read_image
from rbac_repair.components.pure.networks import program_of
from rbac_repair.model.objects import Obj, Ref, dig
from rbac_repair.model.pods import WORKLOAD_KINDS, account_name, pod_spec
from rbac_repair.model.subject import Subject

ConfigMaps = Mapping[Ref, Mapping[str, str]]

_CALICO_PARTS = ("calico-kube-controllers", "calico-typha", "calico-node")


@dataclass(frozen=True)
class Container:
    """One container of a workload, as it is wanted or as an older pod still runs it."""

    workload: Obj
    pod: Obj
    """The pod's spec."""
    spec: Obj
    program: str
    """The built-in program that it runs, or nothing."""
    pod_programs: frozenset[str]

    @property
    def ref(self) -> Ref:
        return ref_of(self.workload)

    @property
    def account(self) -> Subject:
        return Subject("ServiceAccount", account_name(self.pod), self.ref.namespace)

    @property
    def image(self) -> Image:
        return read_image(text(self.spec, "image"))

    @property
    def command(self) -> list[str]:
        return _command(self.spec)

    def environment(self, configmaps: ConfigMaps) -> dict[str, str | None]:
        """Its variables; None for a value that we cannot see, as in a Secret."""
        found: dict[str, str | None] = {}
        for source in entries(self.spec, "envFrom"):
            data = configmaps.get(self._configmap(source, "configMapRef"), {})
            found.update({text(source, "prefix") + key: value for key, value in data.items()})
        for entry in entries(self.spec, "env"):
            origin = entry.get("valueFrom")
            if not origin:
                value: str | None = text(entry, "value")
            elif text(origin, "fieldRef", "fieldPath") == "spec.serviceAccountName":
                value = self.account.name
            else:
                data = configmaps.get(self._configmap(origin, "configMapKeyRef"), {})
                value = data.get(text(origin, "configMapKeyRef", "key"))
            found[text(entry, "name")] = value
        return found

    def environment_sources(self, variables: Iterable[str]) -> set[Ref]:
        """The ConfigMaps that may set these variables."""
        wanted = [entry for entry in entries(self.spec, "env") if text(entry, "name") in variables]
        refs = {self._configmap(entry, "valueFrom", "configMapKeyRef") for entry in wanted}
        refs |= {self._configmap(source, "configMapRef") for source in entries(self.spec, "envFrom")}
        return {ref for ref in refs if ref.name}

    def files(self, configmaps: ConfigMaps) -> list[tuple[str, str]]:
        """The name and content of each file that its pod takes from a ConfigMap."""
        files = []
        for source in self._volumes():
            data = configmaps.get(self._configmap(source), {})
            paths = {text(item, "key"): text(item, "path") for item in entries(source, "items")}
            files += [
                (paths.get(key, key).rpartition("/")[2], content)
                for key, content in data.items()
                if key in paths or not paths
            ]
        return files

    def file_sources(self) -> set[Ref]:
        return {self._configmap(source) for source in self._volumes()}

    def _volumes(self) -> list[Obj]:
        volumes = entries(self.pod, "volumes")
        volumes += [source for volume in volumes for source in entries(volume, "projected", "sources")]
        # The server adds the cluster's CA to every pod.
        unwanted = ("", "kube-root-ca.crt")
        return [each["configMap"] for each in volumes if text(each, "configMap", "name") not in unwanted]

    def _configmap(self, source: Any, *keys: str) -> Ref:
        return Ref("ConfigMap", self.ref.namespace, text(source, *keys, "name"))


def containers_in(objects: Iterable[Obj]) -> list[Container]:
    """The containers of every workload, and of the older pods that they still run."""
    workloads: list[Obj] = []
    owned: dict[Ref, list[Obj]] = defaultdict(list)
    for obj in objects:
        ref = ref_of(obj)
        if ref.kind in WORKLOAD_KINDS:
            workloads.append(obj)
        elif ref.kind in ("ReplicaSet", "Pod") and (owner := _controller(obj)):
            owned[Ref(text(owner, "kind"), ref.namespace, text(owner, "name"))].append(obj)
    containers = []
    for workload in sorted(workloads, key=ref_of):
        for pod in {_relevant_fields(pod): pod for pod in _pod_specs(workload, owned)}.values():
            specs = entries(pod, "containers")
            programs = [_program(spec) for spec in specs]
            together = frozenset(programs)
            containers += [Container(workload, pod, *pair, together) for pair in zip(specs, programs, strict=True)]
    return containers


def other_containers_in(objects: Iterable[Obj]) -> list[Container]:
    """Those of CronJobs, and of running pods that no workload accounts for. No component is recognised by them."""
    pods = []
    for obj in objects:
        kind, owner = text(obj, "kind"), text(_controller(obj), "kind")
        if kind == "CronJob" or (kind == "Pod" and owner not in (*WORKLOAD_KINDS, "ReplicaSet") and _runs(obj)):
            pods.append((obj, pod_spec(obj)))
    return [Container(obj, pod, spec, "", frozenset()) for obj, pod in pods for spec in entries(pod, "containers")]


def _relevant_fields(pod: Obj) -> str:
    """What recognition reads of a pod. A DaemonSet's thousands of pods come to one or two of these."""
    fields = ("name", "image", "command", "args", "env", "envFrom")
    containers = [[spec.get(field) for field in fields] for spec in entries(pod, "containers")]
    volumes = [volume.get("configMap") for volume in entries(pod, "volumes") if "configMap" in volume]
    return repr((text(pod, "serviceAccountName"), dig(pod, "automountServiceAccountToken"), containers, volumes))


def _program(spec: Obj) -> str:
    image, name = read_image(text(spec, "image")), text(spec, "name")
    if image.program == BUNDLE:
        first, second, *_ = *_program_names(spec), "", ""
        program = {"proxy": "kube-proxy"}.get(second, second) if first == "hyperkube" else first
        return program if program in ("coredns", "kube-proxy", "metrics-server") else ""
    if image.program == CALICO_BUNDLE:
        names = {name, *_program_names(spec)}
        return next((part for part in _CALICO_PARTS if names & {part, part.removeprefix("calico-")}), "")
    if image.perhaps == name and name in _CALICO_PARTS and image.version and image.version.major == 3:
        return name
    return image.program or program_of(image, _program_names(spec))


def _program_names(spec: Obj) -> list[str]:
    """The words of the command that can name a program or a subcommand."""
    return [word.rpartition("/")[2] for word in _command(spec)[:3] if not word.startswith("-")]


def _command(spec: Obj) -> list[str]:
    return [word for key in ("command", "args") for word in _list(spec, key) if isinstance(word, str)]


def configmaps_in(objects: Iterable[Obj]) -> ConfigMaps:
    return {
        ref_of(obj): {
            key: value for key, value in obj["data"].items() if isinstance(key, str) and isinstance(value, str)
        }
        for obj in objects
        if text(obj, "kind") == "ConfigMap" and isinstance(obj.get("data"), dict)
    }


def _pod_specs(owner: Obj, owned: Mapping[Ref, list[Obj]]) -> Iterator[Obj]:
    ref = ref_of(owner)
    yield pod_spec(owner)
    child_kind = {"Deployment": "ReplicaSet", "Pod": None}.get(ref.kind, "Pod")
    for child in owned.get(ref, ()):
        # A name is not enough: what a deleted workload left behind may name its successor.
        same_owner = text(owner, "metadata", "uid") in ("", text(_controller(child), "uid"))
        if child["kind"] == child_kind and same_owner and _runs(child):
            yield from _pod_specs(child, owned)


def _controller(obj: Obj) -> Obj | None:
    owners = entries(obj, "metadata", "ownerReferences")
    return next((owner for owner in owners if owner.get("controller") is True), None)


def _runs(obj: Obj) -> bool:
    if obj["kind"] == "ReplicaSet":
        return bool(dig(obj, "spec", "replicas") != 0)
    # Any node can create a mirror pod.
    mirror = dig(obj, "metadata", "annotations", "kubernetes.io/config.mirror") is not None
    return not mirror and text(obj, "status", "phase") not in ("Succeeded", "Failed")


def ref_of(obj: Obj) -> Ref:
    return Ref(text(obj, "kind"), text(obj, "metadata", "namespace") or "default", text(obj, "metadata", "name"))


def text(obj: Any, *keys: str) -> str:
    value = dig(obj, *keys)
    return value if isinstance(value, str) else ""


def entries(obj: Any, *keys: str) -> list[Obj]:
    return [entry for entry in _list(obj, *keys) if isinstance(entry, dict)]


def _list(obj: Any, *keys: str) -> list[Any]:
    value = dig(obj, *keys)
    return value if isinstance(value, list) else []
