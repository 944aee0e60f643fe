"""Why a request is still refused, and which of all the fixes is the one to give."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rbac_repair.components.pure.gaps import ComponentNeed
from rbac_repair.diagnosis.refusal_context import RefusalContext
from rbac_repair.features.explain.pure.corrections import Corrections
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, command_last, joined, run, suggest, without
from rbac_repair.model.permission import Need, Permission
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few, plural, sentences
from rbac_repair.rbac.defaults.damage import CORE_NAMES
from rbac_repair.rbac.near_misses.causes import holdings, near_misses, own_role
from rbac_repair.rbac.near_misses.edits import NearMiss, Rank, grant_only, owner_of
from rbac_repair.rbac.near_misses.subjects import OWN_ACCOUNT
from rbac_repair.refusals.advice import GRANT
from rbac_repair.refusals.refusal import Explanation

_MOST_MISSES = 3


def with_root_cause(
    context: RefusalContext, corrections: Corrections, finding: Finding, request: Request, needs: list[Need]
) -> Explanation:
    """Without `needs`, as for a request that is in doubt, the cause is named and nothing is proposed."""
    caller = Subject.of_user(request.user)
    misses = near_misses(context.index, request)
    if caller.is_node:
        missing = [miss for miss in misses if miss.cause == "missing-role"]
        return Explanation(replace(_with_misses(finding, missing, ""), advice=finding.advice), needs)
    if known := _known_cause(context, finding, request, misses):
        return Explanation(known, needs, settled=True)
    if caller.is_default_account and not (misses and misses[0].rank <= Rank.LIKELY):
        workloads = first_few(context.workloads_of(caller) or ())
        shared = f"That is the account of every pod that names none{f', here {workloads}' if workloads else ''}."
        named = _with_misses(finding, misses, "")
        details = {"root_cause": "default-account", **named.details}
        message, fix = sentences(named.message, shared), OWN_ACCOUNT
        return Explanation(replace(named, message=message, advice=fix, details=details), needs)
    if misses and misses[0].elsewhere:
        return Explanation(_with_misses(finding, misses, ""), needs, settled=True)

    own_fix = "" if finding.code == Codes.MISSING_PERMISSION or finding.fix == GRANT else finding.advice
    for miss in _correctable(context, request, misses) if needs else ():
        told = replace(_with_misses(finding, misses or [miss], ""), advice=command_last(miss.fix, own_fix))
        if corrected := corrections.corrected(told, miss, needs):
            repairs = any(not gap.installation.manual_step for gap in _gaps(context, request))
            repair = suggest("Or give this known component all that it needs: {}", "repair") if repairs else ""
            return Explanation(replace(corrected, advice=joined(corrected.advice, repair)), needs, settled=True)
    if not misses:
        held = holdings(context.index, request) if needs else ""
        return Explanation(replace(finding, message=sentences(finding.message, held)), needs)
    if misses[0].remedy:
        # The words must not advise an edit that was judged unfit to print.
        misses[0] = misses[0]._replace(fix=f"{grant_only(Permission.of(request))}." if needs else "")
    if finding.code == Codes.MISSING_PERMISSION:
        own_fix = without(finding.advice, GRANT)
    return Explanation(_with_misses(finding, misses, own_fix), needs)


def _correctable(context: RefusalContext, request: Request, misses: list[NearMiss]) -> Iterator[NearMiss]:
    """The edit for the first cause, and then a rule in the caller's own role, unless that would hide the cause."""
    if misses and misses[0].remedy:
        yield misses[0]
    own = own_role(context.index, request)
    if own and own.remedy and (not misses or misses[0].rank >= Rank.OTHER or misses[0].grant.role == own.grant.role):
        yield own


def _known_cause(context: RefusalContext, finding: Finding, request: Request, misses: list[NearMiss]) -> Finding | None:
    """What a command of ours or of the distribution fixes as a whole."""
    if damage := context.damage.behind(request):
        ref, fault = damage
        fix = run("reset-roles", all_defaults=ref.name not in CORE_NAMES)
        return _caused(finding, "damaged-default", f"The default {ref} {fault}.", fix, object=str(ref))
    if admins := context.missing_admin_binding(request.user):
        return _caused(finding, admins.code, admins.message, admins.advice, object=admins.details["object"])
    is_typo = misses and misses[0].rank <= Rank.ORPHAN and (misses[0].remedy or misses[0].elsewhere)
    if not is_typo and (gaps := _gaps(context, request)):
        own = [miss for miss in misses if not miss.guess or miss.rank <= Rank.ORPHAN]
        own = own or list(filter(None, [own_role(context.index, request)]))
        return _for_component(context, _with_misses(finding, own[:1], ""), gaps, own)
    return None


def _gaps(context: RefusalContext, request: Request) -> list[ComponentNeed]:
    """`repair` gives nothing to a default account."""
    return [] if Subject.of_user(request.user).is_default_account else context.component_gaps(request)


def _for_component(
    context: RefusalContext, finding: Finding, gaps: list[ComponentNeed], own: list[NearMiss]
) -> Finding:
    installation, lacking = gaps[0].installation, sorted({gap.permission for gap in gaps})
    message = (
        f"That is {installation.name} ({installation.description}), which lacks"
        f" {plural(len(lacking), 'permission')}: {first_few(lacking, 6)}."
    )
    role = own[0].grant.role if own else None
    owner = owner_of(context.index.policy.objects.get(role, {})) if role else ""
    fix = joined(
        f"{owner} manages {role}, so update it there." if owner else "", installation.manual_step or run("repair")
    )
    details = {"component": installation.component, "lacking": [*map(str, lacking)]}
    return _caused(finding, "known-component", message, fix, **details)


def _caused(finding: Finding, cause: str, message: str, fix: Text, **details: Any) -> Finding:
    facts = {**finding.details, "root_cause": cause, **details}
    return replace(finding, message=sentences(finding.message, message), advice=fix, details=facts)


def _with_misses(finding: Finding, misses: list[NearMiss], other_way: Text) -> Finding:
    if not misses:
        return finding
    best, shown = misses[0], misses[:_MOST_MISSES]
    # Beside a plain fault, what else comes close is only noise.
    least = Rank.ORPHAN if best.rank <= Rank.ORPHAN else Rank.OTHER
    told = [best, *(miss for miss in shown[1:] if miss.rank <= least)]
    details: dict[str, Any] = {**finding.details, **({"diff": list(best.diff)} if best.diff else {})}
    if near := [miss for miss in shown if miss.rank < Rank.NOTHING]:
        details |= {"root_cause": near[0].cause, "guess": near[0].guess}
        details["near_misses"] = [
            {"cause": miss.cause, "binding": str(miss.grant.binding), "role": str(miss.grant.role)} for miss in near
        ]
    is_missing = best.cause == "missing-role" and finding.code != Codes.KUBELET_ACCESS
    said = (
        f"A guess: {miss.message}" if miss.guess and miss.cause != "missing-role" else miss.message for miss in told
    )
    return replace(
        finding,
        code=Codes.MISSING_ROLE if is_missing else finding.code,
        message=sentences(finding.message, *said),
        advice=command_last(best.fix, other_way),
        details=details,
    )
