"""What each service account asked through the relay, and the least roles for it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rbac_repair.changes.requests.pure.record import Ask, is_grantable
from rbac_repair.features.record.pure.exchange import Exchange
from rbac_repair.features.record.pure.losses import Loss, Losses
from rbac_repair.features.record.pure.needs import Recording
from rbac_repair.model.codes import Codes
from rbac_repair.model.permission import Need, Permission
from rbac_repair.model.report import Finding, Report, stop
from rbac_repair.model.request import Request
from rbac_repair.model.subject import AUTHENTICATED, Subject
from rbac_repair.model.words import first_few, plural
from rbac_repair.proposals.learning import Background
from rbac_repair.proposals.proposer import propose_for_requests
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.evaluation.urls import request_of_url
from rbac_repair.usage.pure.entry import Impersonated
from rbac_repair.usage.pure.impersonation import plain_checks

MOST_PERMISSIONS = 20_000
"""Of one account. A tenant decides what its pods ask, and must not fill our memory."""
_EVERYONE = Subject("Group", AUTHENTICATED)


class RelayedRequests:
    def __init__(self) -> None:
        self.calls: Counter[Subject] = Counter()
        self.losses = Losses()
        self._recordings: dict[Subject, Recording] = defaultdict(Recording)
        self._distinct: dict[Subject, set[Permission]] = defaultdict(set)
        self._impersonations: dict[Subject, set[Permission]] = defaultdict(set)

    def add(self, account: Subject, exchange: Exchange, other: Impersonated | None = None) -> None:
        """What an account does as someone else needs only its right to impersonate."""
        if other:
            asked = {Permission.of(each) for each in plain_checks(Request(), other)}
        else:
            asked = {Permission.of(request_of_url(exchange.method, exchange.url))}
        distinct = self._distinct[account]
        if len(distinct) + len(asked - distinct) > MOST_PERMISSIONS:
            self.losses[Loss.TOO_MANY] += 1
            return
        distinct |= asked
        self.calls[account] += 1
        if other:
            self._impersonations[account] |= asked
        else:
            self._recordings[account].add(exchange)

    def add_events(self, account: Subject, exchange: Exchange) -> None:
        """A part of a watch that is still open. The call is counted when it ends."""
        if len(self._distinct[account]) < MOST_PERMISSIONS:
            self._recordings[account].add(exchange)

    def refused(self) -> Iterator[Ask]:
        for account, recording in sorted(self._recordings.items()):
            for permission in sorted(recording.refused):
                yield Ask(Need(account, permission, "refused while its pods were recorded"), account.groups)

    def report(
        self,
        defaults: Policy,
        injected: Iterable[Subject],
        makers: tuple[Subject, ...] = (),
        *,
        allow_risky: bool,
        exact: bool,
    ) -> Report:
        """A tenant decides what its pods ask, so this is a proposal like one from a log."""
        needs = [
            Need(account, each)
            for account in sorted(self.calls)
            for each in sorted(self._recordings[account].used | self._impersonations[account])
            if not defaults.holds(_EVERYONE, each) or each in self._recordings[account].refused
        ]
        fit = [need.permission.request(need.subject) for need in needs if is_grantable(*need[:2])]
        background = Background(whole=True, new_namespaces=makers)
        proposal = propose_for_requests(fit, background, allow_risky=allow_risky, exact=exact)
        findings = [*self._refusals(), *proposal.findings, *self._gaps(injected), *self.losses.findings()]
        if odd := [need.permission for need in needs if not is_grantable(*need[:2])]:
            findings.append(Finding(Codes.OMITTED, "warning", f"No role can hold these: {first_few(odd)}."))
        held = sorted((subject, each) for subject, permissions in proposal.rules.items() for each in permissions)
        calls, accounts = plural(self.calls.total(), "call"), plural(len(self.calls), "service account")
        return Report(
            findings=tuple(findings),
            objects=proposal.objects,
            rows=tuple({"subject": str(subject), "permission": str(each)} for subject, each in held),
            summary=f"{calls} of {accounts} recorded. The roles hold {plural(len(held), 'permission')}.",
        )

    def _refusals(self) -> Iterator[Finding]:
        fix = "What the pod would have done next is not recorded. Grant it and record again."
        for account, recording in sorted(self._recordings.items()):
            refusal = stop(Codes.MISSING_PERMISSION, "", fix, evidence="confirmed", details={"subject": str(account)})
            for each in sorted(recording.refused):
                message = f"{account} was refused: {each}."
                yield replace(refusal, message=message, grant_is_fix=True, request=each.request(account))
            for each in sorted(recording.escalations):
                message = f"{account} was refused, for granting permissions that it does not hold: {each}."
                yield replace(refusal, code=Codes.ESCALATION, message=message, request=each.request(account))

    def _gaps(self, injected: Iterable[Subject]) -> Iterator[Finding]:
        silent = sorted(set(injected) - self.calls.keys())
        for account in silent:
            message = f"No call of {account} came through the relay, which does not prove that it needs no role."
            fix = "Its pods may not reach the relay's address, or may name the API server themselves."
            finding = Finding(Codes.NOTHING_RECORDED, "warning", message, fix, details={"subject": str(account)})
            # Pods that never call the API server run as `default`, and it is given no role.
            yield finding if account.is_default_account and self.calls else finding.as_stop()
        if not silent and not self.calls:
            fix = "Only new pods are recorded. Restart the workload while the recording runs."
            yield stop(Codes.NOTHING_RECORDED, "No pod was pointed at the relay.", fix)
