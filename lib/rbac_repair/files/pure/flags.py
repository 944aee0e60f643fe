"""The flags of a control plane's programs, as installers write them to a file."""

from __future__ import annotations

import re
import shlex

from rbac_repair.files.pure.documents import parse_documents
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import dig

API_SERVER = "kube-apiserver"
_MANIFEST = re.compile(r'^\s*[{"]*kind"?\s*:\s*"?Pod\b|"kind"\s*:\s*"Pod"', re.MULTILINE)


def parse_flags(text: str, source: str, program: str = API_SERVER) -> dict[str, str]:
    """Flags by name, from a list of arguments or from a static pod's manifest."""
    words = _command_line(_container(text, source, program)[1]) if _MANIFEST.search(text) else _words(text, source)
    flags: dict[str, str] = {}
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = name.replace("_", "-")
            if not equals:
                value = "true" if following.startswith("--") else following
            # The mode is a list, to which each further flag adds.
            flags[name] = f"{flags[name]},{value}" if name == "authorization-mode" and name in flags else value
    return flags


def host_paths(text: str, source: str, program: str) -> dict[str, str]:
    """For a static pod, the machine's path behind each path that its container mounts."""
    if not _MANIFEST.search(text):
        return {}
    pod, container = _container(text, source, program)
    volumes = {str(dig(each, "name")): dig(each, "hostPath", "path") for each in _listed(pod, "spec", "volumes")}
    return {
        str(dig(mount, "mountPath")).rstrip("/"): f"{path}/{dig(mount, 'subPath') or ''}".rstrip("/")
        for mount in _listed(container, "volumeMounts")
        if (path := volumes.get(str(dig(mount, "name"))))
    }


def authorizers_in(text: str, source: str) -> str:
    """The mode that a structured authorization configuration amounts to."""
    entries = [entry for document in parse_documents(text, source) for entry in _listed(document.value, "authorizers")]
    return ",".join(str(dig(entry, "type")) for entry in entries)


def _words(text: str, source: str) -> list[str]:
    lines = (line for line in text.replace("\\\n", " ").splitlines() if not line.lstrip().startswith("#"))
    try:
        return shlex.split("\n".join(lines))
    except ValueError:
        raise InputError(f"{source} has a quote that is never closed.") from None


def _container(text: str, source: str, program: str) -> tuple[object, object]:
    """The pod that runs the program, and its container."""
    for document in parse_documents(text, source):
        for container in _listed(document.value, "spec", "containers"):
            if program in " ".join([str(dig(container, "name")), *_command_line(container)[:1]]):
                return document.value, container
    raise InputError(f"{source} has no {program} container.")


def _command_line(container: object) -> list[str]:
    return [str(word) for key in ("command", "args") for word in _listed(container, key)]


def _listed(value: object, *keys: str) -> list[object]:
    found = dig(value, *keys)
    return found if isinstance(found, list) else []
