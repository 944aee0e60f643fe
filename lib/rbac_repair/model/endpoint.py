"""Where a cluster is and how to sign in to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False, kw_only=True)
class Endpoint:
    """One kubeconfig context. It has no repr, because it holds credentials."""

    cluster: Mapping[str, Any]
    user: Mapping[str, Any]
    namespace: str = ""
    context: str = ""
    user_name: str = ""
    user_file: str = ""
    """The kubeconfig that defines the user under `user_name`. Refreshed tokens are saved there."""
