"""The rows of a report: one for each subject of a single binding, or one for each of several bindings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rbac_repair.changes.backups.pure.binding_name import short_name
from rbac_repair.features.narrow.pure.outcome import Candidate, Outcome
from rbac_repair.model.codes import Codes
from rbac_repair.model.objects import Ref, role_of, subjects_of
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Abridged, Cause, Finding
from rbac_repair.model.words import first_few, plural
from rbac_repair.rbac.evaluation.effects import effects
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.risks.table import risk_of

Row = dict[str, Any]

_MOST_SUBJECTS_IN_FULL = 20
_MOST_FINDINGS_IN_FULL = 2
_TITLES: dict[str, str] = {
    Codes.ADMIN_PATH: "Subjects can still become cluster admin",
    Codes.EXISTING_ROLE: "Existing roles are bound in the place of new ones",
    Codes.MANAGED: "A deployer would bring the binding back",
    Codes.MISSING_NAMESPACE: "Subjects work in namespaces that do not exist now",
    Codes.OMITTED: "Something that may be in use gets no role",
    Codes.RISKY: "Risky permissions are kept",
    Codes.SETTLED: "Subjects have settled",
    Codes.SILENT: "Subjects that are silent in the log lose access",
    Codes.UNSETTLED: "Subjects still ask for new kinds of things",
    Codes.WIDENED: "Roles are widened to the whole job",
    Codes.WITHHELD: "Risky permissions that were not seen are left out",
}


def subject_rows(before: Policy, after: Policy, candidate: Candidate) -> tuple[Row, ...]:
    """A group's members lose what it loses, so that is listed once."""
    changed = {effect.subject: effect for effect in effects(before, after)}
    kept, named, rows = candidate.plan.kept, set(subjects_of(candidate.binding)), []
    for subject in sorted({*changed, *kept}):
        _, gained, lost = changed.get(subject, (subject, (), ()))
        lists: dict[str, Iterable[object]] = {
            "kept": kept.get(subject, ()),
            "gained": gained,
            "lost": lost if subject in named else (),
        }
        if any(lists.values()):
            rows.append((str(subject), {key: [*map(str, each)] for key, each in lists.items()}))
    if len(rows) <= _MOST_SUBJECTS_IN_FULL:
        return tuple({"subject": subject, **lists} for subject, lists in rows)
    return tuple(
        {"subject": subject, "keeps": first_few(lists["kept"], 1), "loses": first_few(lists["lost"], 1)}
        | {key: Abridged(each) for key, each in lists.items()}
        for subject, lists in rows
    )


def binding_rows(outcome: Outcome, gone: Iterable[Ref], failed: Mapping[Ref, Finding] | None) -> tuple[Row, ...]:
    """`failed` is None for a plan."""
    going, staying = list[Row](), list[Row]()
    for each in outcome.candidates:
        stops = [failed[each.ref].code] if failed and each.ref in failed else outcome.stops[each.ref]
        state = "stopped" if stops else "ready" if failed is None else "narrowed"
        row = _row(each.ref, state, ", ".join(stops)) | {"stops": Abridged(stops)} | _access(each)
        (staying if stops else going).append(row)
    skipped = (_row(ref, "skipped", why) for ref, why in outcome.skipped.items())
    return (*going, *staying, *skipped, *(_row(ref, "removed", "an earlier run removed it") for ref in gone))


def by_kind(findings: Iterable[tuple[Ref, Finding]]) -> list[Finding]:
    """With a cause for each code, so that the text has one line for it however many bindings there are."""
    listed = list(findings)
    alike: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for _, finding in listed:
        alike[finding.code, finding.severity, finding.advice].append(finding)

    def grouped(ref: Ref, finding: Finding) -> Finding:
        others = alike[finding.code, finding.severity, finding.advice]
        if len(others) <= _MOST_FINDINGS_IN_FULL:
            return finding
        title = _TITLES.get(finding.code, f"There are {len(others)} findings of this kind")
        example = "" if finding.severity == "info" else f"For example: {others[0].message}"
        return replace(finding, cause=Cause(title, example, short_name(ref)))

    return [grouped(*each) for each in listed]


def _row(ref: Ref, state: str, why: str) -> Row:
    return {"binding": str(ref), "state": state, "keeps": "", "loses": "", "why": why} | {
        key: Abridged() for key in ("stops", "subjects")
    }


def _access(candidate: Candidate) -> Row:
    kept, lost = candidate.plan.kept, candidate.lost
    risky = sum(each.code == Codes.RISKY for each in candidate.findings)
    count = len({each for listed in kept.values() for each in listed})
    return {
        "keeps": plural(count, "permission") + (f", {risky} risky" if risky else ""),
        "loses": _loss([each for listed in lost.values() for each in listed], role_of(candidate.binding)),
        "subjects": Abridged(_subjects(candidate)),  # type: ignore[arg-type]
    }


def _subjects(candidate: Candidate) -> Iterator[Row]:
    kept, lost = candidate.plan.kept, candidate.lost
    for subject in sorted({*kept, *lost}):
        yield {"subject": str(subject), "kept": kept.get(subject, []), "lost": [*map(str, lost.get(subject, ()))]}


def _loss(lost: Sequence[Permission], role: Ref) -> str:
    if any(each[:3] == ("*", "*", "*") for each in lost):
        return f"the rest of {role.name}"
    risky_first = sorted(set(lost), key=lambda each: (not risk_of(each), each))
    return first_few(risky_first, 1) or "nothing"
