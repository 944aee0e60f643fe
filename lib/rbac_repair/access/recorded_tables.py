"""The default roles and the built-in resources, as recorded from real API servers."""

from __future__ import annotations

import json
from functools import cache

from rbac_repair.access.source import Source
from rbac_repair.files.recorded import recorded_table
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import kubectl
from rbac_repair.model.kinds import Kinds, Resource
from rbac_repair.model.report import Finding
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.default_roles import Defaults, defaults_for


@cache
def recorded_kinds(*, removed: bool = True) -> Kinds:
    """What any recorded version of Kubernetes serves, today's first; or without what the newest has removed."""
    _, *rows = map(json.loads, recorded_table("kinds.jsonl").splitlines())
    return Kinds(
        Resource(
            group, kind, plural, namespaced, kind.lower(), _words(short), _words(verbs), _words(subresources), versions
        )
        for group, kind, plural, namespaced, short, verbs, subresources, current, gone in rows
        if (versions := _words(current) + (_words(gone) if removed else ()))
    )


def recorded_defaults(version: str) -> Defaults:
    return defaults_for(version, recorded_table("defaults.jsonl"))


def kinds_of(source: Source) -> Kinds:
    """What the cluster serves; for a snapshot that does not say, the built-in resources."""
    return source.read_kinds() or recorded_kinds()


def discovery_warnings(kinds: Kinds) -> list[Finding]:
    if not kinds.unavailable:
        return []
    message = f"The cluster names {first_few(kinds.unavailable)} but cannot say what it serves there."
    return [
        Finding(
            Codes.DISCOVERY_INCOMPLETE,
            "warning",
            message,
            kubectl("See why with: {}", "get", "apiservices"),
            "confirmed",
        )
    ]


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())
