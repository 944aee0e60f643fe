"""The change that points a pod's in-cluster clients at the relay."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rbac_repair.changes.recordings.pure.workloads import is_of_a_job, is_replaceable
from rbac_repair.model.objects import Obj, annotations_of, dig, labels_of

OPT_OUT = "rbac-repair/record"
ROOT_CA = "kube-root-ca.crt"
NOT_REPLACEABLE = "no Deployment, ReplicaSet, StatefulSet or DaemonSet would replace them at the end"
_TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
_HOST, _PORT = "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"


class Injection(NamedTuple):
    patch: list[Obj]
    """A JSON patch. Empty also for a pod that has it all, as when the webhook is called again."""
    why_not: str = ""
    """Why the pod is left alone."""


def injection(pod: Obj, config_map: str, address: str, port: int, *, may_strand: bool = False) -> Injection:
    """Our ConfigMap takes the place of the cluster's in the token's volume.

    A mount over ca.crt alone would be lost when the kubelet renews the token, which replaces that folder's content.
    With `may_strand`, pods that nothing will replace are changed too, but never those of a Job.
    """
    if "false" in (str(each.get(OPT_OUT)).lower() for each in (labels_of(pod), annotations_of(pod))):
        return Injection([], f"they opt out with {OPT_OUT}=false")
    clients = [(path, each, volume) for path, each in _containers(pod) if (volume := _token_volume(each))]
    if not clients:
        return Injection([], "they mount no service account token")
    if is_of_a_job(pod):
        return Injection([], "a Job would count their eviction as a failure")
    wanted, patch = {_HOST: address, _PORT: str(port)}, []
    sources = {volume: path for volume, path, name in _config_maps(pod) if name in (ROOT_CA, config_map)}
    for path, container, volume in clients:
        present = {each.get("name"): each.get("value") for each in container.get("env") or ()}
        if any(present.get(name, value) != value for name, value in wanted.items()):
            return Injection([], f"they set {_HOST} or its port themselves")
        if _is_proxied(present, address):
            return Injection([], "their HTTPS_PROXY would get the calls that are meant for the relay")
        mounts = (_mount_path(mount) for mount in container["volumeMounts"])
        if volume not in sources or f"{_TOKEN_FOLDER}/ca.crt" in mounts:
            return Injection([], "they mount a token or a ca.crt of their own")
        # At the start, so that other variables can refer to them.
        added = [{"name": name, "value": value} for name, value in wanted.items() if name not in present]
        if added:
            patch.append({"op": "add", "path": f"{path}/env", "value": [*added, *(container.get("env") or ())]})
    if not may_strand and not is_replaceable(pod):
        return Injection([], NOT_REPLACEABLE)
    used = {volume for _, _, volume in clients}
    for volume, path, name in _config_maps(pod):
        if volume in used and name == ROOT_CA:
            patch.append({"op": "replace", "path": path, "value": config_map})
    return Injection(patch)


def is_injected(pod: Obj, config_map: str) -> bool:
    return any(name == config_map for _, _, name in _config_maps(pod))


def mounts_a_token(pod: Obj) -> bool:
    return any(_token_volume(each) for _, each in _containers(pod))


def _is_proxied(variables: dict[str, str | None], address: str) -> bool:
    """A value of None comes from a ConfigMap or a Secret, and may be anything."""
    if all(variables.get(name, "") == "" for name in ("HTTPS_PROXY", "https_proxy")):
        return False
    for entry in (variables.get("NO_PROXY") or variables.get("no_proxy") or "").split(","):
        with suppress(ValueError):
            if entry.strip() == "*" or ipaddress.ip_address(address) in ipaddress.ip_network(entry.strip(), False):
                return False
    return True


def _containers(pod: Obj) -> Iterator[tuple[str, Obj]]:
    for key in ("initContainers", "containers"):
        for number, container in enumerate(dig(pod, "spec", key) or ()):
            yield f"/spec/{key}/{number}", container


def _token_volume(container: Obj) -> str:
    return next(
        (each["name"] for each in container.get("volumeMounts") or () if _mount_path(each) == _TOKEN_FOLDER), ""
    )


def _mount_path(mount: Obj) -> str:
    return str(mount.get("mountPath")).rstrip("/")


def _config_maps(pod: Obj) -> Iterator[tuple[str, str, str]]:
    """Of each ConfigMap in a projected volume: the volume's name, the JSON pointer to its own name, and that name."""
    for number, volume in enumerate(dig(pod, "spec", "volumes") or ()):
        for place, source in enumerate(dig(volume, "projected", "sources") or ()):
            if name := dig(source, "configMap", "name"):
                yield volume["name"], f"/spec/volumes/{number}/projected/sources/{place}/configMap/name", name
