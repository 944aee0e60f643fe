"""The cause and the fix of whatever error text people paste."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.partial_policy import require_understood
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import command_last, suggest
from rbac_repair.model.objects import Obj
from rbac_repair.model.report import Finding, Report
from rbac_repair.model.settings import Options, Settings
from rbac_repair.model.words import plural
from rbac_repair.proposals.proposer import Proposal, propose
from rbac_repair.refusals.refusal import MAX_DISTINCT, Explanation, Tally
from rbac_repair.refusals.scanning import refusals_in
from rbac_repair.refusals.wording import finding_of, needs_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from rbac_repair.access.source import Source
    from rbac_repair.changes.requests.pure.record import Ask

NOTHING = "Nothing recognised: the text holds no refusal or failure of a known form."


def explain(
    text_or_lines: str | Iterable[str],
    *,
    cluster: Source | None = None,
    allow_risky: bool = False,
    exact: bool = False,
    **options: Unpack[Options],
) -> Report:
    """One finding for each distinct refusal in the text, and the least roles where a grant is the fix.

    With a cluster or a snapshot, each request is asked again and its root cause looked for. Where an edit fixes
    that, the report holds the corrected object in place of a new role. Nothing is written. The `options` are those
    of `check`, and say which components to recognise.
    """
    chunks = [text_or_lines] if isinstance(text_or_lines, str) else _with_line_ends(text_or_lines)
    return explain_tally(Tally(refusals_in(chunks)), cluster, allow_risky=allow_risky, exact=exact, **options)


@names_its_cluster
def explain_tally(
    tally: Tally, source: Source | None, *, allow_risky: bool = False, exact: bool = False, **options: Unpack[Options]
) -> Report:
    require_understood(source)
    settings = Settings.parse(**options)
    explained, corrected, notes = _explained(tally, source, settings, allow_risky=allow_risky, exact=exact)
    needs = (need for each in explained if not each.settled for need in each.needs)
    proposal = propose(needs, allow_risky=allow_risky, exact=exact)
    findings = [_as_proposed(each, proposal) for each in explained]
    if tally.overflow:
        message = f"{plural(tally.overflow, 'refusal')} beyond the first {MAX_DISTINCT} distinct ones were passed over."
        findings.append(Finding(Codes.TRUNCATED, "error", message, "Explain a part of the log at a time."))
    for cause in tally.unread:
        message = f"{cause} Only what comes before that is explained."
        findings.append(Finding(Codes.INCOMPLETE, "error", message, "Get a whole copy of the log."))
    findings += [each for each in proposal.findings if each.code != Codes.WIDENED]
    findings += [each for each in notes if each not in proposal.findings]
    return Report(findings=tuple(findings), objects=(*corrected, *proposal.objects), summary=_summary(tally, source))


def _explained(
    tally: Tally, source: Source | None, settings: Settings, *, allow_risky: bool = False, exact: bool = False
) -> tuple[list[Explanation], list[Obj], list[Finding]]:
    """Each refusal's finding and needs; the corrected objects; and what is left out of those, or risky."""
    if source is None:
        findings = ((refusal, finding_of(refusal, count)) for refusal, count in tally)
        return [Explanation(each, needs_of(refusal) if each.grant_is_fix else []) for refusal, each in findings], [], []
    from rbac_repair.features.explain.recheck import Recheck

    recheck = Recheck(source, tally, settings, allow_risky=allow_risky, exact=exact)
    return recheck.explanations, recheck.corrections.objects, recheck.corrections.findings


def asks_of(tally: Tally, source: Source | None) -> Iterator[Ask]:
    """What to file requests for."""
    from rbac_repair.changes.requests.pure.record import Ask

    for finding, needs, _ in _explained(tally, source, Settings())[0]:
        for need in needs:
            yield Ask(need._replace(reason="refused in an error message"), times=finding.details.get("count", 1))


def _with_line_ends(lines: Iterable[str]) -> Iterator[str]:
    return (line if line.endswith("\n") else f"{line}\n" for line in lines)


def _as_proposed(explained: Explanation, proposal: Proposal) -> Finding:
    """The finding, with a word on what -o yaml has for it."""
    finding, needs, settled = explained
    if settled or not needs:
        return finding
    printed = all(need[:2] in proposal.widened for need in needs)
    step = (
        suggest("For the least role, see {}.", output="yaml")
        if printed
        else "The role is not proposed in full: see what was left out."
    )
    added = [each for need in needs if (wider := proposal.widened.get(need[:2])) for each in wider.steps]
    notes = dict.fromkeys(f"It also allows {each.change}, because {each.why}." for each in added)
    details = {"widened": [str(each.permission) for each in added]} if added else {}
    return replace(finding, advice=command_last(finding.advice, step, *notes), details={**finding.details, **details})


def _summary(tally: Tally, source: Source | None) -> str:
    if not tally and not tally.unread:
        return NOTHING
    found = plural(len(tally), "distinct refusal")
    unchecked = source is None and any(refusal.whole for refusal, _ in tally)
    return f"{found}, judged by the text alone." if unchecked else f"{found}."
