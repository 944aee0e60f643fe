"""What helps to tell a broken role or binding from a sound one. None of it is worth failing for."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from rbac_repair.access.recorded_tables import recorded_kinds
from rbac_repair.access.source import Source
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.kinds import Kinds
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.lint.vocabulary import Vocabulary

T = TypeVar("T")
_SECONDS = 10.0
_SHARE = 0.2


class OptionalReads:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.unread: dict[str, ClusterError] = {}

    @cached_property
    def accounts(self) -> frozenset[Subject] | None:
        found = self.objects("ServiceAccount")
        refs = map(Ref.of, found or ())
        return None if found is None else frozenset(Subject("ServiceAccount", ref.name, ref.namespace) for ref in refs)

    @cached_property
    def kinds(self) -> Kinds:
        """What the cluster serves, or else today's built-in resources."""
        return self.read("API resources", self._source.read_kinds) or recorded_kinds(removed=False)

    @cached_property
    def words(self) -> Vocabulary:
        return Vocabulary(self.kinds, recorded_kinds())

    def objects(self, kind: str, namespace: str = "") -> list[Obj] | None:
        return self.read(f"{kind}s", lambda: self._source.read_objects(kind, namespace))

    def read(self, what: str, read: Callable[[], T]) -> T | None:
        """Tenants decide how many such objects there are, so each read gets only a little time, and one failure."""
        if what in self.unread:
            return None
        try:
            with self._source.within(min(_SECONDS, self._source.seconds_left * _SHARE)):
                return read()
        except ClusterError as error:
            self.unread[what] = error
            return None
