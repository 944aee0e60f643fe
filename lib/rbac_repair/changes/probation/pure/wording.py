"""What a person is told about giving back."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from rbac_repair.changes.probation.pure.plan import Gift, Outcome
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.objects import Obj, dig
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Cause, Finding
from rbac_repair.model.request import Request
from rbac_repair.model.stored import clipped
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few, plural

_MOST_FINDINGS = 100
_MOST_LISTED = 20
_LONGEST = 600


def gift_text(gift: Gift, *, dry_run: bool) -> str:
    verb, (binding, subject, _) = "would get" if dry_run else "got", gift.slot
    return f"{subject} {verb} back {first_few(gift.gained, 10)}, because it was refused without {binding}."


def gift_finding(gift: Gift, *, dry_run: bool, unconfirmed: Collection[Request]) -> Finding:
    binding, subject, _ = gift.slot
    details = {"subject": str(subject), "binding": str(binding), "permissions": [*map(str, gift.gained)]}
    message = gift_text(gift, dry_run=dry_run)
    if any(each in unconfirmed for each in gift.proofs):
        fix = "See whether another authorizer denies it."
        return Finding(Codes.UNVERIFIED, "warning", f"{message} The API server still refuses it.", fix, details=details)
    return Finding(Codes.GIVEN_BACK, "info", message, evidence="predicted" if dry_run else "confirmed", details=details)


def event_name(role: Obj, gift: Gift) -> str:
    """Two watchers that give the same leave one Event."""
    digest = hashlib.sha256(repr((dig(role, "metadata", "uid"), gift.gained)).encode()).hexdigest()
    return f"rbac-repair-given-back.{digest[:16]}"


def held_findings(outcome: Outcome) -> Iterator[Finding]:
    """Of bounded number and size, since the events may be made up."""
    alike: dict[tuple[Subject, str, bool], set[Permission]] = defaultdict(set)
    for claim, why, for_a_person in outcome.held:
        alike[claim.subject, why, for_a_person].add(claim.permission)
    for (subject, why, for_a_person), permissions in islice(alike.items(), _MOST_FINDINGS):
        who, listed = clipped(str(subject), _LONGEST), [clipped(str(each), _LONGEST) for each in sorted(permissions)]
        yield Finding(
            Codes.NOT_GIVEN_BACK,
            "warning",
            f"{who} does not get back {first_few(listed)}, because {why}.",
            suggest("That takes a person's approval. To see what is pending, run: {}", "requests")
            if for_a_person
            else "",
            details={"subject": who, "permissions": listed[:_MOST_LISTED], "reason": why},
            cause=Cause(f"Not given back, because {why}", item=f"{listed[0]} for {who}"),
        )
    if rest := {subject for subject, _, _ in islice(alike, _MOST_FINDINGS, None)}:
        yield Finding(
            Codes.TRUNCATED, "warning", f"What {plural(len(rest), 'subject')} did not get back is not listed."
        )
    if outcome.put_off:
        message = f"{plural(outcome.put_off, 'refused request')} did not fit into this run."
        yield Finding(Codes.INCOMPLETE, "warning", message, "Run this again. A watcher acts on their next refusal.")


def summary_of(gifts: Sequence[Gift], *, dry_run: bool) -> str:
    if not gifts:
        return f"Nothing {'would be' if dry_run else 'was'} given back."
    permissions, subjects = sum(len(gift.gained) for gift in gifts), {gift.slot.subject for gift in gifts}
    verb = "Would give" if dry_run else "Gave"
    return f"{verb} back {plural(permissions, 'permission')} to {plural(len(subjects), 'subject')}."
