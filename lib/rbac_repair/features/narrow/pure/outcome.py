"""What a run has decided about each of its bindings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rbac_repair.features.narrow.pure.plan import Replacement
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.permission import Permission
from rbac_repair.model.plan import Write, in_safe_order
from rbac_repair.model.report import Finding
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.default_roles import restored


@dataclass(frozen=True, kw_only=True)
class Candidate:
    binding: Obj
    removed: bool
    """Whether an interrupted run has removed it already."""
    plan: Replacement
    lost: Mapping[Subject, Sequence[Permission]]
    findings: tuple[Finding, ...]

    @property
    def ref(self) -> Ref:
        return Ref.of(self.binding)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    candidates: Sequence[Candidate] = ()
    stops: Mapping[Ref, Sequence[str]]
    """The codes that hold up each candidate, the run's own among them."""
    skipped: Mapping[Ref, str]
    """Why each of these is left until a person names it."""
    findings: Sequence[Finding] = ()
    """Those about the whole run."""

    @property
    def ready(self) -> list[Candidate]:
        return [each for each in self.candidates if not self.stops[each.ref]]


def additions(candidates: Iterable[Candidate]) -> tuple[Write, ...]:
    """All but the removals. Several bindings may call for one component's role."""
    writes: dict[Ref, Write] = {}
    for write in (write for each in candidates for write in each.plan.writes):
        known = writes.get(write.ref)
        writes[write.ref] = Write(write.before, restored(known.after, write.after)) if known and write.after else write
    return in_safe_order(writes.values())


def removals(candidates: Iterable[Candidate]) -> list[Write]:
    return [Write(each.binding, None) for each in candidates if not each.removed]
