"""Swapping a binding for its replacements on a live cluster: add, verify, remove, and verify again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from rbac_repair.changes.backups.pure.replacements import alone, replacements_in, witness
from rbac_repair.changes.backups.store import BackupStore
from rbac_repair.changes.writer import RollBack, Writer, await_other_servers, await_unbinding, await_verdicts
from rbac_repair.features.narrow.pure.plan import Replacement
from rbac_repair.kube.reading import read_policy
from rbac_repair.kube.reviews import review
from rbac_repair.kube.writes import server_dry_run
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.errors import ApiError, ClusterError, ConflictError
from rbac_repair.model.objects import Obj, Ref, portable
from rbac_repair.model.permission import Permission
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.words import first_few, plural
from rbac_repair.rbac.evaluation.policy import Policy

_AGAIN = "Find out what else changes roles or refuses these requests, then run this again."


class Swap:
    """Wherever it stops, either the binding or its confirmed replacements are in place."""

    def __init__(self, writer: Writer, store: BackupStore, binding: Obj, plan: Replacement, *, removed: bool) -> None:
        self._writer, self._cluster, self._store = writer, writer.cluster, store
        self._binding, self._ref, self._plan, self._removed = binding, Ref.of(binding), plan, removed

    def run(self) -> list[Finding]:
        """Returns why the binding is still there, or nothing if it has gone."""
        removal = [] if self._removed else [Write(self._binding, None)]
        if removal and (objection := self._cannot_return()):
            return [objection]
        self._store.record([*self._plan.writes, *removal])
        self._writer.apply(self._plan.writes)
        if removal and (refused := self._unconfirmed()):
            return [self._failure(f"{self._ref} stays, because its replacements do not let", refused)]
        otherwise = suggest(
            f"{self._ref} may be gone, and its removal is not verified. Run this again, or: {{}}",
            "undo",
            backup=self._store.ref.name,
            despite=Codes.RISKY,
        )
        put_back = RollBack(self._put_back, otherwise)
        with self._writer.guard(put_back):
            self._writer.apply(removal)
            result, refused = self._refused_without_it()
        if refused:
            self._writer.roll_back(put_back)
            return [self._failure(f"{self._ref} was put back, because without it the server does not let", refused)]
        self._store.finish(result)
        return []

    def _cannot_return(self) -> Finding | None:
        """An admission policy may let the binding go, and forbid its return."""
        try:
            server_dry_run(self._cluster, self._binding)
        except ApiError as error:
            message = f"{self._ref} stays, because it could not be put back. {error}"
            fix = "Have admission allow this binding until it has been narrowed."
            return Finding(Codes.REMOVAL_REFUSED, "error", message, fix, "confirmed")
        return None

    def _unconfirmed(self) -> list[Request]:
        self._writer.progress("Having the server confirm the replacements")
        stored = read_policy(self._cluster)
        rest = stored.without([self._ref])
        if missing := [each for each in self._plan.required if not rest.allows(each)]:
            return missing
        written = {write.ref for write in self._plan.writes}
        written.update(map(Ref.of, replacements_in(rest, self._binding)))
        grants = (grant for grant in rest.grants() if written & {grant.binding, grant.role})
        own = (alone(grant.subject, each) for grant in grants for each in sorted(rest.granted(grant)))
        refused = await_verdicts(self._cluster, own)
        await_other_servers()
        return refused

    def _refused_without_it(self) -> tuple[Policy, list[Request]]:
        result = read_policy(self._cluster)
        if self._ref in result.objects:
            raise ConflictError(f"{self._ref} is there again. Stop whatever creates it, then run this again.")
        proof = witness(result, self._binding)
        if proof and not await_unbinding(self._cluster, proof, self._ref):
            raise ClusterError(f"The API server still uses {self._ref}, so its removal cannot be verified.")
        if missing := [each for each in self._plan.required if not result.allows(each)]:
            return result, missing
        questions = [*_distinct(result, self._plan.required), *self._plan.by_node]
        self._writer.progress(f"Asking the server again about {plural(len(questions), 'request')}")
        refused = [each for each in questions if not review(self._cluster, each).allowed]
        # An attempt that finishes another has only just written its replacements.
        return result, await_verdicts(self._cluster, refused) if self._removed else refused

    def _put_back(self, writer: Writer) -> None:
        if self._cluster.get(self._ref) is None:
            writer.apply([Write(None, portable(self._binding))])

    def _failure(self, start: str, refused: Sequence[Request]) -> Finding:
        listed = [f"{each.user or 'group:' + each.groups[0]} {Permission.of(each)}" for each in refused]
        details = {"refused": listed}
        message = f"{start} {first_few(listed)}."
        return Finding(Codes.UNVERIFIED, "error", message, _AGAIN, "confirmed", request=refused[0], details=details)


def _distinct(policy: Policy, requests: Iterable[Request]) -> list[Request]:
    """One request stands for those that differ only in a name on which no rule depends."""
    found: dict[Request, Request] = {}
    for request in requests:
        nameless = replace(request, name="")
        found.setdefault(nameless if policy.allows(nameless) else request, request)
    return list(found.values())
