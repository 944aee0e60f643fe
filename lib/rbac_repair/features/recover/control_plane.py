"""What this machine's files say about its API server and its controller manager."""

from __future__ import annotations

import base64
import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cryptography import x509

from rbac_repair.access.connect import find_endpoint
from rbac_repair.access.server_flags import flag_values
from rbac_repair.features.recover.pure.certificates import as_pem, certificates_in, names_in, vouched_for
from rbac_repair.features.recover.pure.distributions import DISTRIBUTIONS, UNKNOWN, Distribution
from rbac_repair.files.disk import PathLike, display_name, expanded, read_text
from rbac_repair.files.machine import is_trustworthy, machine_root, own_flags_file
from rbac_repair.files.pure.flags import API_SERVER, host_paths
from rbac_repair.model.endpoint import Endpoint
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import Obj

CONTROLLER_MANAGER = "kube-controller-manager"


@dataclass(frozen=True, repr=False)
class Program:
    file: Path | None = None
    """None if its flags were not found."""
    flags: dict[str, str] = field(default_factory=dict)
    mounts: dict[str, str] = field(default_factory=dict)

    def path(self, flag: str) -> Path | None:
        """The file that a flag names, as this machine sees it."""
        if not (name := self.flags.get(flag, "")):
            return None
        if mount := max((each for each in self.mounts if f"{name}/".startswith(f"{each}/")), key=len, default=""):
            name = self.mounts[mount] + name.removeprefix(mount)
        rooted = machine_root() / name.lstrip("/")
        return rooted if os.path.lexists(rooted) or not name.startswith("/") else Path(name)

    def certificates(self, flag: str) -> list[x509.Certificate]:
        """Empty if they cannot be read."""
        with suppress(InputError):
            return certificates_in(read_text(path)) if (path := self.path(flag)) else []
        return []


@dataclass(frozen=True, repr=False)
class ControlPlane:
    distribution: Distribution
    server: Program
    controller: Program

    @cached_property
    def kubeconfigs(self) -> dict[Path, Endpoint]:
        """The admin's kubeconfigs for this cluster. A kubeconfig can run programs, so only root's own count."""
        names = (name for each in (self.distribution, *reversed(DISTRIBUTIONS)) for name in each.kubeconfigs)
        paths = (machine_root() / name for name in dict.fromkeys(names))
        return {path: found for path in paths if (found := self.endpoint_in(path))}

    def endpoint_in(self, kubeconfig: Path | None) -> Endpoint | None:
        """None for a file that is untrusted, damaged or of another cluster."""
        try:
            endpoint = find_endpoint(kubeconfig) if kubeconfig and is_trustworthy(kubeconfig) else None
        except InputError:
            return None
        trusted = _authorities_of(endpoint)
        if trusted and self._authorities and not any(vouched_for(each, trusted) for each in self._authorities):
            return None
        return endpoint

    def cluster_entry(self, url: str = "") -> Obj:
        """How to reach the API server: by default this machine's own, since a load balancer may be the fault."""
        clients = [*self.kubeconfigs.values(), *filter(None, [self.endpoint_in(self.controller.path("kubeconfig"))])]
        authorities = [*self._authorities, *(each for client in clients for each in _authorities_of(client))]
        entry = {"certificate-authority-data": base64.b64encode(as_pem(dict.fromkeys(authorities))).decode()}
        if url or ("secure-port" not in self.server.flags and clients):
            return {"server": url or clients[0].cluster["server"], **entry}
        host, served = self._own_address(), self.server.certificates("tls-cert-file")
        # kubeadm's serving certificate does not name loopback.
        if served and (names := names_in(served[0])) and host not in names:
            entry["tls-server-name"] = names[0]
        port = self.server.flags.get("secure-port", "6443")
        return {"server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}", **entry}

    @cached_property
    def _authorities(self) -> list[x509.Certificate]:
        """What the flags show to be this cluster's."""
        return [
            *self.controller.certificates("root-ca-file"),
            *self.server.certificates("client-ca-file"),
            *self.server.certificates("tls-cert-file"),
        ]

    def _own_address(self) -> str:
        with suppress(ValueError):
            if not (bound := ipaddress.ip_address(self.server.flags.get("bind-address", ""))).is_unspecified:
                return str(bound)
        return "127.0.0.1"


def find_control_plane(flags_file: PathLike | None, controller_flags_file: PathLike | None) -> ControlPlane:
    root = machine_root()
    server = expanded(flags_file).absolute() if flags_file else own_flags_file()
    distribution = next((each for each in DISTRIBUTIONS if root / each.server_flags == server), UNKNOWN)
    usual = (root / each.controller_flags for each in (DISTRIBUTIONS if distribution is UNKNOWN else [distribution]))
    controller = (
        expanded(controller_flags_file) if controller_flags_file else next(filter(os.path.lexists, usual), None)
    )
    return ControlPlane(distribution, _program(server, API_SERVER), _program(controller, CONTROLLER_MANAGER))


def _program(file: Path | None, name: str) -> Program:
    if file is None:
        return Program()
    text = read_text(file)
    if not is_trustworthy(file):
        raise InputError(
            f"{display_name(file)} is not a file that only root can write, so its flags are not trusted."
            " Look at its content, then correct its owner and mode."
        )
    return Program(file, flag_values(file, name), host_paths(text, str(file), name))


def _authorities_of(endpoint: Endpoint | None) -> list[x509.Certificate]:
    data = endpoint.cluster.get("certificate-authority-data", "") if endpoint else ""
    with suppress(ValueError):
        return certificates_in(base64.b64decode(str(data)).decode(errors="replace"))
    return []
