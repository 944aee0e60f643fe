"""Authorization modes: the one that is wanted, and the one that a server runs."""

from __future__ import annotations

from dataclasses import dataclass

from rbac_repair.model.errors import InputError
from rbac_repair.model.redaction import HIDDEN, may_be_content
from rbac_repair.model.user_input import parse_list
from rbac_repair.model.words import closest, did_you_mean

DEFAULT_MODE = "RBAC,Node"
AUTO = "auto"
AUTHORIZERS = ("AlwaysAllow", "AlwaysDeny", "ABAC", "Webhook", "RBAC", "Node")
_SPELLINGS = {name.lower(): name for name in AUTHORIZERS}


def parse_mode(text: str) -> tuple[str, ...]:
    """The authorizers in `text`, in their order and proper spelling."""
    names = []
    for word in parse_list(text):
        if word.lower() not in _SPELLINGS:
            hint = did_you_mean(closest(word, AUTHORIZERS)) or f"Use {', '.join(AUTHORIZERS)}."
            raise InputError(f"Unknown authorization mode {HIDDEN if may_be_content(text) else repr(word)}. {hint}")
        names.append(_SPELLINGS[word.lower()])
    return tuple(dict.fromkeys(names))


def wanted_mode(text: str) -> tuple[str, ...]:
    """A mode to prepare roles for."""
    names = parse_mode(text)
    if "RBAC" in names and "Node" not in names:
        raise InputError("RBAC without Node would lock out the kubelets. Use RBAC,Node.")
    return names


def validate_mode(text: str) -> None:
    """Raise for a mode that no job accepts, before any cluster is asked."""
    if text.strip().lower() != AUTO:
        wanted_mode(text)


@dataclass(frozen=True, kw_only=True)
class ObservedMode:
    """What the API server does now."""

    name: str
    source: str
    rbac_loaded: bool
    """The server creates the default roles, and consults RBAC."""
    refuses: bool
    """The server says no to a stranger, so its yes means something."""
    node: bool | None
    """Whether the Node authorizer runs; None where nothing shows it."""
    uncertainty: str = ""
    """Why the mode is unknown. Nothing may be removed meanwhile."""

    @property
    def answers_count(self) -> bool:
        """Whether a yes from the server proves anything. In the middle of a switch it may be AlwaysAllow's."""
        return self.enforces_rbac or (self.refuses and not self.rbac_loaded)

    @property
    def switched(self) -> bool:
        """Whether at least one API server refuses by RBAC."""
        return self.rbac_loaded and self.refuses

    @property
    def enforces_rbac(self) -> bool:
        return self.rbac_loaded and self.refuses and not self.uncertainty


@dataclass(frozen=True, kw_only=True)
class ServerFlags:
    """What the API server's flags file says."""

    mode: tuple[str, ...] = ()
    audit_log: str = ""
    audit_policy: str = ""
    kubelet_client_user: str = ""
    kubelet_client_groups: tuple[str, ...] = ()
