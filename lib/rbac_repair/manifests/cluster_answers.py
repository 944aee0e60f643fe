"""Preflight's questions to a cluster, in a number of calls that does not grow with the manifest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest

from rbac_repair.access.authorizer import Authorizer
from rbac_repair.access.source import Source
from rbac_repair.access.subject_access import REFUSES_PROBES, Access
from rbac_repair.kube.lookup import look_through
from rbac_repair.manifests.pure.demands import Stored, is_read_whole
from rbac_repair.manifests.pure.installer import Shortfall
from rbac_repair.manifests.pure.items import Key
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import RefusedError
from rbac_repair.model.kinds import Kinds, Resource
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Evidence, Finding
from rbac_repair.rbac.evaluation.demand import Holds

MOST_REVIEWS = 150
"""How many questions go to the server one by one, and then how large the sample of the rest is."""
_MOST_READS = 10
"""Up to so many objects of a kind are read one by one, and so many refusals in a row end the reading."""


class _TooManyError(Exception):
    pass


class Answers:
    """The server's own for a small manifest. For a large one the policy's, as long as the server agrees on a sample."""

    def __init__(self, source: Source, access: Access) -> None:
        self._source, self._access = source, access
        self._asked: dict[Permission, bool] = {}
        self._predicted: dict[Permission, bool] = {}

    def settle(self, work: Callable[[Holds], Shortfall]) -> Shortfall:
        if self._access.evidence == "predicted":
            return work(self._access.holds)
        with suppress(_TooManyError):
            return work(self._ask_a_few)
        with suppress(RefusedError):
            mode = self._access.mode or REFUSES_PROBES
            authorizer = Authorizer(self._source, mode=mode, stored=self._source.read_policy())

            def predict(permission: Permission) -> bool:
                if permission not in self._predicted:
                    self._predicted[permission] = authorizer.predicts(self._access.request(permission))
                return self._predicted[permission]

            lack = work(predict)
            if all(self.ask(each) == predict(each) for each in [*self._asked, *self._sample(lack.permissions)]):
                return lack
        # The caller may not read the policy, or another authorizer has a say.
        self._predicted.clear()
        return work(self.ask)

    def ask(self, permission: Permission) -> bool:
        self._asked[permission] = self._access.holds(permission)
        return self._asked[permission]

    def evidence(self, permission: Permission) -> Evidence:
        return "predicted" if self._predicted and permission not in self._asked else self._access.evidence

    @property
    def caveats(self) -> list[Finding]:
        rest = len(self._predicted.keys() - self._asked.keys())
        message = (
            f"The API server confirmed {len(self._predicted) - rest:,} answers, across verbs and kinds. "
            f"The other {rest:,} are predicted from the roles and bindings."
        )
        return [Finding(Codes.SAMPLED, "info", message)] if rest else []

    def _ask_a_few(self, permission: Permission) -> bool:
        if len(self._asked) >= MOST_REVIEWS and permission not in self._asked:
            raise _TooManyError
        return self.ask(permission)

    def _sample(self, missing: Collection[Permission]) -> Iterator[Permission]:
        """In turns from each verb, resource and answer; within those, spread over the namespaces and names."""
        reported = set(missing)
        alike: dict[object, list[Permission]] = defaultdict(list)
        for permission, held in sorted(self._predicted.items()):
            if (held or permission in reported) and permission not in self._asked:
                alike[permission[:3], held].append(permission)
        share = max(1, MOST_REVIEWS // max(1, len(alike)))
        spread = (each[:: max(1, len(each) // share)] for each in alike.values())
        return islice(filter(None, chain.from_iterable(zip_longest(*spread))), MOST_REVIEWS)


def stored_objects(source: Source, keys: Sequence[Key], served: Kinds) -> Stored:
    silent = {api.rpartition("/")[0] for api in served.unavailable}
    by_kind: dict[tuple[str, str], list[Key]] = defaultdict(list)
    for key in keys:
        if key.group not in silent and "/" not in key.name and key.name not in (".", ".."):
            by_kind[key[:2]].append(key)
    stored: dict[Key, Obj | None] = {}
    for kind, wanted in by_kind.items():
        resource = served.of_kind(*kind)
        if resource:
            stored |= _listed(source, resource, wanted)
        stored |= _read(source, resource, [key for key in wanted if key not in stored])
    return stored


def _listed(source: Source, resource: Resource, keys: Sequence[Key]) -> Stored:
    """Those that a listing settles: of all namespaces if they are in many, or else of each that has many."""
    by_namespace: dict[str, list[Key]] = defaultdict(list)
    for key in keys:
        by_namespace[key.namespace].append(key)
    everywhere = [("", keys)] if len(by_namespace) > _MOST_READS else []
    stored: dict[Key, Obj | None] = {}
    refusals = 0
    for namespace, wanted in (*everywhere, *by_namespace.items()):
        if source.live and len(wanted) > _MOST_READS and wanted[0] not in stored and refusals < _MOST_READS:
            refs = {key.ref for key in wanted}
            try:
                objects = look_through(source.live, resource, namespace, whole=is_read_whole(wanted[0]))
                found = {ref: obj for obj in objects if (ref := Ref.of(obj)) in refs}
                stored |= {key: found.get(key.ref) for key in wanted}
            except LookupError:
                refusals += 1
    return stored


def _read(source: Source, resource: Resource | None, keys: Sequence[Key]) -> Stored:
    stored: dict[Key, Obj | None] = {}
    refusals = 0
    for key in keys:
        try:
            stored[key], refusals = source.look_up(resource, key.ref, whole=is_read_whole(key)), 0
        except LookupError:
            refusals += 1
            if source.live and refusals == _MOST_READS:
                break
    return stored
