"""The releases that the templates cover, and which one's rules a running program gets."""

from __future__ import annotations

from collections.abc import Mapping

from rbac_repair.components.pure.recognised import Recognised
from rbac_repair.model.codes import Codes
from rbac_repair.model.report import Finding
from rbac_repair.model.version import Version

_TITLES = {
    "calico": "Calico",
    "canal": "Canal",
    "cilium": "Cilium",
    "coredns": "CoreDNS",
    "kube-ovn": "Kube-OVN",
    "multus": "Multus",
    "flannel": "Flannel",
    "kubelet-client": "the API server's kubelet client",
    "tigera-secure-ee": "Tigera Secure EE",
}
# The oldest and the newest series.
_KNOWN = {
    "calico": (Version(3, 3), Version(3, 32)),
    "canal": (Version(3, 3), Version(3, 32)),
    "cilium": (Version(1, 12), Version(1, 16)),
    "kube-ovn": (Version(1, 14), Version(1, 14)),
    "multus": (Version(3, 9), Version(4, 0)),
    "coredns": (Version(1, 0), Version(1, 14)),
    "flannel": (Version(0, 9), Version(0, 28)),
    "metrics-server": (Version(0, 3), Version(0, 9)),
    "tigera-secure-ee": (Version(2, 3), Version(2, 3)),
}


def title_of(component: str) -> str:
    return _TITLES.get(component, component)


def releases_needed(recognised: Recognised, stated: Mapping[str, Version]) -> list[Version | None]:
    """The release that the settings state, and the one that runs: a setting never takes that one's rules away."""
    if not recognised.workload:
        return [None]
    name = _setting_for(recognised, stated)
    if not name:
        return [recognised.version]
    return list(dict.fromkeys([stated[name], *([recognised.version] if _tag_is_a_release(recognised) else [])]))


def mismatch(recognised: Recognised, stated: Mapping[str, Version]) -> list[Finding]:
    name = _setting_for(recognised, stated)
    if not name or recognised.obstacle or not recognised.version or recognised.version.series == stated[name].series:
        return []
    rules = "both" if _tag_is_a_release(recognised) else f"{stated[name]}, since no such release is known"
    message = (
        f"{recognised.workload} runs {title_of(recognised.component)} {recognised.version} by its image, and "
        f"component-versions says {stated[name]}. It gets the rules of {rules}."
    )
    fix = f"Unless an upgrade is coming or the image tag is wrong, take {name} out of component-versions."
    return [Finding(Codes.VERSION_MISMATCH, "warning", message, fix)]


def _setting_for(recognised: Recognised, stated: Mapping[str, Version]) -> str:
    return next((name for name in recognised.names if name in stated), "")


def _tag_is_a_release(recognised: Recognised) -> bool:
    """A vendor's tag may be a date, or the version of its own product."""
    if (tag := recognised.version) is None:
        return False
    oldest, newest = _KNOWN.get(recognised.component, (tag, tag))
    return oldest.series <= tag.series and tag.major <= newest.major


def release_of(recognised: Recognised, version: Version | None) -> tuple[Version | None, list[Finding]]:
    """The release whose rules apply, with any warnings about it. None where we have no rules to give."""
    if version is None:
        return None, []
    what = f"{recognised.workload} runs {title_of(recognised.component)}"
    oldest, newest = _KNOWN.get(recognised.component, (version, version))
    if version.series < oldest.series:
        message = f"{what} {version}, and rules are known only from {oldest}. Its roles are not checked."
        return None, [
            Finding(
                Codes.UNSUPPORTED_VERSION,
                "warning",
                message,
                _set_version_hint(recognised, "If the image tag is wrong, set"),
            )
        ]
    if version.series > newest.series:
        message = f"{what} {version}, which is newer than any that we know. It gets the rules of {newest}."
        fix = "Upgrade rbac-repair, or compare its roles with that release's manifest."
        return version, [Finding(Codes.NEWER_VERSION, "warning", message, fix)]
    return version, []


def unreadable(recognised: Recognised) -> Finding:
    title = title_of(recognised.component)
    message = f"{recognised.workload} runs {title}, but its image shows no version. Its roles are not checked."
    return Finding(Codes.UNKNOWN_VERSION, "warning", message, _set_version_hint(recognised, "Set"))


def _set_version_hint(recognised: Recognised, lead: str) -> str:
    return f"{lead} component-versions to {recognised.component}=VERSION."
