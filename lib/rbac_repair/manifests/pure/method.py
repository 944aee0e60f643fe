"""Which program installs a manifest, and for which steps of its life."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rbac_repair.model.errors import InputError
from rbac_repair.model.redaction import quoted
from rbac_repair.model.user_input import parse_list

_HELM_VERSIONS = {"client": (), "server": (), "helm": (3, 4), "helm3": (3,), "helm4": (4,)}
STEPS = ("install", "upgrade", "prune", "delete")
_HELM_WORDS = {"rollback": "upgrade", "uninstall": "delete"}
_PRUNE = re.compile(r"prune(?:=(selector|applyset)(?::([a-z0-9][-a-z0-9.]{0,252}))?)?")


@dataclass(frozen=True)
class Method:
    apply: str
    steps: frozenset[str]
    by_selector: bool = False
    """Whether it prunes with `--prune -l`."""
    applysets: tuple[str, ...] = ()
    """The Secrets that `--applyset` names. An empty name stands for any."""

    @classmethod
    def parse(cls, apply: str, lifecycle: str | Sequence[str]) -> Method:
        mode = apply.strip().lower()
        if mode not in _HELM_VERSIONS:
            raise InputError(f"{quoted(apply)} is not an apply mode. Choose from {', '.join(_HELM_VERSIONS)}.")
        words = [word.lower() for word in parse_list(lifecycle)]
        ways = [way for word in words if (way := _PRUNE.fullmatch(word)) and not (way[1] == "selector" and way[2])]
        steps = {_HELM_WORDS.get(word, word) for word in words} - {way[0] for way in ways}
        if not words or not steps.issubset(STEPS):
            typed = lifecycle if isinstance(lifecycle, str) else ",".join(lifecycle)
            raise InputError(
                f"{quoted(typed)} is not a lifecycle. Choose from {', '.join(STEPS)}. "
                "To prune in one way only, write prune=selector or prune=applyset:NAME."
            )
        if ways and _HELM_VERSIONS[mode]:
            raise InputError("Only kubectl prunes. Helm deletes what an upgrade drops, so leave prune out.")
        return cls(
            mode,
            # Pruning is part of an apply to what exists already.
            frozenset(steps | {"prune", "upgrade"} if ways else steps),
            by_selector=any(way[1] != "applyset" for way in ways),
            applysets=tuple(way[2] or "" for way in ways if way[1] != "selector"),
        )

    @property
    def helm(self) -> tuple[int, ...]:
        """The major versions of Helm to provide for; none for kubectl."""
        return _HELM_VERSIONS[self.apply]

    @property
    def server_side(self) -> bool:
        """Whether every write is a server-side apply."""
        return self.apply in ("server", "helm4")

    @property
    def applies(self) -> bool:
        return self.steps != {"delete"}

    @property
    def drops(self) -> bool:
        """Whether an upgrade deletes the objects that the new manifest lacks."""
        return bool(self.helm) or "prune" in self.steps

    @property
    def program(self) -> str:
        return f"Helm {' or '.join(map(str, self.helm))}" if self.helm else "kubectl"

    def __str__(self) -> str:
        *earlier, last = (step for step in STEPS if step in self.steps)
        return f"{', '.join(earlier)} and {last}" if earlier else last
