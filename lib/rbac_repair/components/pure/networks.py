"""Cilium, Kube-OVN and Multus: which of their programs a container runs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from rbac_repair.components.pure.images import Image

_CILIUM = re.compile(r"(?:^|[/-])cilium[/-](cilium|cilium-envoy|operator|operator-generic)$")
_CILIUM_PARTS = {"cilium": "agent", "cilium-envoy": "envoy", "operator": "operator", "operator-generic": "operator"}
_MULTUS = re.compile(r"(?:^|/)(?:hardened-)?multus(?:-cni)?$")
# One image holds all of Kube-OVN's programs.
_OVN_PARTS = {
    "start-controller.sh": "controller",
    "start-cniserver.sh": "cni",
    "kube-ovn-pinger": "app",
    "start-ovn-monitor.sh": "app",
    "start-db.sh": "ovs",
    "start-ovs.sh": "ovs",
}
TELLING_WORDS = (*_OVN_PARTS, "cilium-agent")
"""The words of a command that recognition looks for."""


def program_of(image: Image, words: Sequence[str]) -> str:
    """As `component/part`, or nothing. `words` are the start of the container's command."""
    path = "/".join(image.path)
    if match := _CILIUM.search(path):
        part = _CILIUM_PARTS[match[1]]
        # The agent's image also runs the pre-flight check and other tools.
        return f"cilium/{part}" if part != "agent" or not words or "cilium-agent" in words else ""
    if image.path[-1] == "kube-ovn":
        return next((f"kube-ovn/{_OVN_PARTS[word]}" for word in words if word in _OVN_PARTS), "")
    return "multus/plugin" if _MULTUS.search(path) else ""
