"""Swapping bindings for their replacements on a live cluster: add, verify, remove, and verify again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

from rbac_repair.changes.backups.pure.replacements import alone, replacements_in, witness
from rbac_repair.changes.backups.store import BackupStore
from rbac_repair.changes.writer import (
    RollBack,
    Writer,
    admission_finding,
    await_other_servers,
    await_unbindings,
    await_verdicts,
)
from rbac_repair.features.narrow.probation import Probation
from rbac_repair.features.narrow.pure.outcome import Candidate, additions, removals
from rbac_repair.kube.background import side_by_side
from rbac_repair.kube.reading import read_policy
from rbac_repair.kube.reviews import review_each
from rbac_repair.kube.writes import server_dry_run
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.errors import ApiError, ClusterError
from rbac_repair.model.objects import Ref, portable
from rbac_repair.model.permission import Permission
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.words import first_few, plural
from rbac_repair.rbac.evaluation.policy import Grant, Policy

_AGAIN = "Find out what else changes roles or refuses these requests, then run this again."
_STAYS = "stays, because its replacements do not let"
_PUT_BACK = "was put back, because without it the server does not let"


class Swap:
    """Wherever it stops, each binding or its confirmed replacements are in place. One that fails holds up no other."""

    def __init__(self, writer: Writer, store: BackupStore, ready: Sequence[Candidate], probation: Probation) -> None:
        self._writer, self._cluster, self._store = writer, writer.cluster, store
        self._ready, self._probation = ready, probation
        self._failures: dict[Ref, Finding] = {}

    def run(self) -> dict[Ref, Finding]:
        """Returns why those that are still there have not gone."""
        side_by_side(self._try_its_return, (each for each in self._ready if not each.removed))
        # The replacements are found by their names, so the backup grows only with the number of bindings.
        self._store.record(removals(self._going))
        self._add()
        self._confirm([each for each in self._going if not each.removed])
        at_stake = [each for each in self._ready if each.removed or each.ref not in self._failures]
        self._store.record_taken_back(self._failures.keys() - {each.ref for each in at_stake})
        if not at_stake:
            return self._failures
        with self._writer.guard(self._putting_back(at_stake)):
            self._probation.begin([each.binding for each in self._going], self._store.ref.name)
            for ref, error in self._writer.apply_together(removals(self._going)).items():
                self._failures[ref] = admission_finding(error)
            result = self._verify()
            if failed := [each for each in at_stake if each.ref in self._failures]:
                self._writer.roll_back(self._putting_back(failed))
        if self._going:
            self._store.finish(result)
        return self._failures

    @property
    def _going(self) -> list[Candidate]:
        return [each for each in self._ready if each.ref not in self._failures]

    def _try_its_return(self, candidate: Candidate) -> None:
        """An admission policy may let the binding go, and forbid its return."""
        try:
            server_dry_run(self._cluster, candidate.binding)
        except ApiError as error:
            message = f"{candidate.ref} stays, because it could not be put back. {error}"
            fix = "Have admission allow this binding until it has been narrowed."
            self._failures[candidate.ref] = Finding(Codes.REMOVAL_REFUSED, "error", message, fix, "confirmed")

    def _add(self) -> None:
        refused = self._writer.apply_together(additions(self._going))
        for each in self._going:
            if error := next((refused[write.ref] for write in each.plan.writes if write.ref in refused), None):
                self._failures[each.ref] = admission_finding(error)

    def _confirm(self, present: Sequence[Candidate]) -> None:
        if not present:
            return
        self._writer.progress("Having the server confirm the replacements")
        rest = read_policy(self._cluster).without(each.ref for each in self._ready)
        self._fail(_STAYS, _not_allowed(rest, present))
        grants: dict[Ref, list[Grant]] = defaultdict(list)
        for grant in rest.grants():
            grants[grant.binding].append(grant)
            grants[grant.role].append(grant)
        asked = {each.ref: list(_proofs(rest, grants, each)) for each in present if each.ref not in self._failures}
        self._fail(_STAYS, _among(asked, await_verdicts(self._cluster, _all_of(asked))))
        await_other_servers()

    def _verify(self) -> Policy:
        result = read_policy(self._cluster)
        for ref in (each.ref for each in self._going if each.ref in result.objects):
            fix = "Stop whatever creates it, then run this again."
            self._failures[ref] = Finding(Codes.CONFLICT, "error", f"{ref} is there again.", fix, "confirmed")
        gone, rest = self._going, result.without(each.ref for each in self._ready)
        witnesses = filter(None, (witness(result, each.binding) for each in gone))
        if in_use := await_unbindings(self._cluster, witnesses, {each.ref for each in gone}):
            raise ClusterError(f"The API server still uses {first_few(sorted(in_use))}, so no removal is verified.")
        self._fail(_PUT_BACK, _not_allowed(rest, gone))
        asked = {each.ref: [*_one_for_each_rule(rest, each.plan.required), *each.plan.by_node] for each in self._going}
        questions = _all_of(asked)
        self._writer.progress(f"Asking the server again about {plural(len(questions), 'request')}")
        refused = [each for each, verdict in review_each(self._cluster, questions).items() if not verdict.allowed]
        # An attempt that finishes another has only just written its replacements.
        is_resumed = any(each.removed for each in gone)
        self._fail(_PUT_BACK, _among(asked, await_verdicts(self._cluster, refused) if is_resumed else refused))
        return result

    def _putting_back(self, candidates: Sequence[Candidate]) -> RollBack:
        otherwise = suggest(
            f"{first_few(each.ref for each in candidates)} may be gone, and that is not verified."
            " Run this again, or: {}",
            "undo",
            backup=self._store.ref.name,
            despite=Codes.RISKY,
        )
        return RollBack(partial(self._put_back, candidates), otherwise)

    def _put_back(self, candidates: Sequence[Candidate], writer: Writer) -> None:
        refs = [each.ref for each in candidates]
        found = zip(candidates, side_by_side(self._cluster.get, refs), strict=True)
        writer.apply_all(Write(None, portable(each.binding)) for each, present in found if present is None)
        self._probation.end(refs)
        self._store.record_taken_back(set(refs))

    def _fail(self, clause: str, refused: Mapping[Ref, Sequence[Request]]) -> None:
        for ref, requests in refused.items():
            if listed := [f"{each.user or 'group:' + each.groups[0]} {Permission.of(each)}" for each in requests]:
                message, details = f"{ref} {clause} {first_few(listed)}.", {"refused": listed}
                self._failures[ref] = Finding(
                    Codes.UNVERIFIED, "error", message, _AGAIN, "confirmed", request=requests[0], details=details
                )


def _not_allowed(policy: Policy, candidates: Iterable[Candidate]) -> dict[Ref, list[Request]]:
    return {each.ref: [one for one in each.plan.required if not policy.allows(one)] for each in candidates}


def _all_of(asked: Mapping[Ref, Sequence[Request]]) -> list[Request]:
    return list(dict.fromkeys(request for requests in asked.values() for request in requests))


def _among(asked: Mapping[Ref, Sequence[Request]], refused: Collection[Request]) -> dict[Ref, list[Request]]:
    refused = set(refused)
    return {ref: [each for each in requests if each in refused] for ref, requests in asked.items()}


def _proofs(policy: Policy, grants: Mapping[Ref, Sequence[Grant]], candidate: Candidate) -> Iterator[Request]:
    """The authorizer has a new role whole or not at all. Of a changed one it may still have the earlier rules."""
    writes = candidate.plan.writes
    changed = {write.ref for write in writes if write.before}
    refs = [*(write.ref for write in writes), *map(Ref.of, replacements_in(policy, candidate.binding))]
    for grant in dict.fromkeys(grant for ref in refs for grant in grants.get(ref, ())):
        given = sorted(policy.granted(grant))
        yield from (alone(grant.subject, each) for each in (given if grant.role in changed else given[:1]))


def _one_for_each_rule(policy: Policy, requests: Iterable[Request]) -> list[Request]:
    """The evaluator has matched each request to a rule. The server shows that it applies that rule to that caller."""
    found: dict[tuple[object, ...], Request] = {}
    for request in requests:
        grant, rule = next(policy.reasons(request))
        found.setdefault((request.user, request.groups, grant, id(rule)), request)
    return list(found.values())
