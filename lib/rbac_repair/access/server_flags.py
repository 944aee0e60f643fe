"""What the API server's flags file says about the cluster."""

from __future__ import annotations

from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from rbac_repair.files.disk import PathLike, read_bytes, read_text
from rbac_repair.files.machine import drop_ins, local_admin_kubeconfig, own_flags_file, snap_variables
from rbac_repair.files.pure.flags import API_SERVER, authorizers_in, parse_flags
from rbac_repair.model.certificate import certificate_identity
from rbac_repair.model.errors import InputError
from rbac_repair.model.mode import ServerFlags, parse_mode

if TYPE_CHECKING:
    from rbac_repair.access.live import Cluster


def read_flags(flags_file: PathLike | None) -> ServerFlags | None:
    if not flags_file:
        return None
    flags = flag_values(Path(flags_file))
    if not flags:
        raise InputError(f"{flags_file} holds no flags of an API server.")
    user, groups = _identity(flags.get("kubelet-client-certificate", "")) or ("", ())
    audit_log = flags.get("audit-log-path", "")
    return ServerFlags(
        mode=_mode(flags),
        audit_log="" if audit_log == "-" else audit_log,
        audit_policy=flags.get("audit-policy-file", ""),
        kubelet_client_user=user,
        kubelet_client_groups=groups,
    )


def flag_values(flags_file: Path, program: str = API_SERVER) -> dict[str, str]:
    """The flags as the program gets them: with drop-ins applied, and a snap's variables filled in."""
    flags: dict[str, str] = {}
    for path in (flags_file, *drop_ins(flags_file)):
        flags |= parse_flags(read_text(path), str(path), program)
    variables = snap_variables(flags_file)
    return {name: Template(value).safe_substitute(variables) for name, value in flags.items()} if variables else flags


def local_flags_file(cluster: Cluster) -> Path | None:
    """The flags of the API server on this machine; None if none runs here, or it serves another cluster."""
    from rbac_repair.access.connect import find_endpoint

    path, admin = own_flags_file(), local_admin_kubeconfig()
    read_flags(path)
    if path and admin:
        own, given = find_endpoint(admin).cluster, cluster.transport.endpoint.cluster
        if not any(key in own and own[key] == given.get(key) for key in ("server", "certificate-authority-data")):
            return None
    return path


def _mode(flags: dict[str, str]) -> tuple[str, ...]:
    """Empty where it cannot be made out; the probes then decide."""
    try:
        if path := flags.get("authorization-config"):
            return parse_mode(authorizers_in(read_text(path), path))
        return parse_mode(flags.get("authorization-mode", "AlwaysAllow"))
    except InputError:
        return ()


def _identity(certificate: str) -> tuple[str, tuple[str, ...]] | None:
    try:
        return certificate_identity(read_bytes(certificate)) if certificate not in ("", "-") else None
    except InputError:
        return None
