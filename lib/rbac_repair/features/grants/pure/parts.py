"""The part of a request that a person approves."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from rbac_repair.model.errors import InputError
from rbac_repair.model.permission import Permission, minimal
from rbac_repair.model.redaction import quoted
from rbac_repair.model.words import first_few


@dataclass(frozen=True)
class Part:
    """Each phrase is a resource, a verb and a resource, or a whole permission as a listing shows it."""

    phrases: tuple[str, ...]

    @classmethod
    def parse(cls, given: str | Iterable[str]) -> Part:
        """An empty one is an error: a script's unset variable must not approve everything."""
        texts = re.split("[,;\n]", given if isinstance(given, str) else ",".join(given))
        phrases = tuple(dict.fromkeys(filter(None, map(_plain, texts))))
        if not phrases:
            raise InputError("Say which part to approve, as in: nodes, or: patch nodes")
        return cls(phrases)

    def of(self, permissions: Iterable[Permission]) -> tuple[Permission, ...]:
        return tuple(each for each in permissions if not _phrases_for(each).isdisjoint(self.phrases))

    def require_in(self, permissions: Collection[Permission]) -> None:
        known = {phrase for each in permissions for phrase in _phrases_for(each)}
        for phrase in self.phrases:
            if phrase not in known:
                asked = first_few(sorted(minimal(permissions)), 8)
                raise InputError(f"Nothing was granted, because {quoted(phrase)} is not asked for. These are: {asked}.")

    def __str__(self) -> str:
        return ",".join(self.phrases)


def _phrases_for(permission: Permission) -> set[str]:
    anywhere = permission._replace(name="", namespace="")
    with_verb = {str(anywhere), str(anywhere._replace(group=""))}
    alone = {each.partition(" ")[2] for each in with_verb}
    return set(map(_plain, {str(permission), *with_verb, *alone}))


def _plain(text: str) -> str:
    """A shell takes the quotes off a name."""
    return " ".join(text.replace('"', "").split())
