"""A real Kubernetes cluster on one machine. See CONTRIBUTING.md."""

from lab import programs
from lab.api import Api, ApiError
from lab.control_plane import ADMIN, ControlPlane, SecondServer
from lab.juju import HookError, Unit
from lab.node import NodeLab, is_ready, why_no_node
from lab.programs import VERSIONS
from lab.waiting import eventually

__all__ = [
    "ADMIN",
    "VERSIONS",
    "Api",
    "ApiError",
    "ControlPlane",
    "HookError",
    "NodeLab",
    "SecondServer",
    "Unit",
    "eventually",
    "is_ready",
    "programs",
    "why_no_node",
]
