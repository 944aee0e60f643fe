"""The access review: who can become cluster admin, and what is held and never used."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rbac_repair.access.authorizer import Authorizer
from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.partial_policy import is_plain, unresolved
from rbac_repair.access.source import Source
from rbac_repair.changes.gate import Despite, Gate
from rbac_repair.diagnosis.pure.open_access import open_access_findings
from rbac_repair.features.review.pure.node_takeover import node_takeover
from rbac_repair.files.disk import STDIN, PathLike, path_list
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import HOME, subjects_of
from rbac_repair.model.report import Finding, Progress, Report, no_progress, stop
from rbac_repair.model.stored import moment_text, now
from rbac_repair.model.words import plural
from rbac_repair.rbac.defaults.node_workaround import workaround_findings
from rbac_repair.rbac.escalation.built_in import is_built_in
from rbac_repair.rbac.escalation.findings import cut_finding, is_direct, path_finding
from rbac_repair.rbac.escalation.paths import Finder
from rbac_repair.rbac.escalation.unknown_objects import hidden_steps, hidden_steps_finding
from rbac_repair.rbac.snapshots.inventory import NOTHING_READ, Inventory

if TYPE_CHECKING:
    from rbac_repair.usage.reader import UsageRecord

_OPEN = (Codes.OPEN_ACCESS, Codes.UNSAFE_BINDING, Codes.UNSAFE_WORKAROUND)


@names_its_cluster
def review(
    cluster: Source,
    *,
    audit_log: PathLike | Iterable[PathLike] | None = None,
    audit_policy: PathLike | None = None,
    flags_file: PathLike | None = None,
    despite: Despite = (),
    workers: int = 1,
    progress: Progress = no_progress,
) -> Report:
    """Who can become cluster admin and how; with `audit_log`, also what bindings give that nobody used.

    A snapshot may stand in for the cluster. The log defaults to the cluster's record of use and then, like its policy,
    to what `flags_file` names. More than one of `workers` lets it fork this process for a large log. Having read too
    little is a stop, which `despite` overrides by its code.
    """
    logs = path_list(audit_log)
    gate, authorizer = Gate(despite), Authorizer(cluster)
    left_open = list(unresolved(authorizer))
    log, of_log = None, list[Finding]()
    if logs or flags_file or cluster.live:
        # The log's readers take a while to load.
        from rbac_repair.features.review.logged_use import logged_use

        log, of_log = logged_use(authorizer, logs, audit_policy, flags_file, workers, progress)
    if audit_policy and log is None:
        raise InputError(suggest("An audit policy is of use only with its log. Add {}.", audit_log=True))

    progress("Looking for paths to cluster admin")
    again = os.fspath(logs[0]) if len(logs) == 1 and logs[0] != STDIN else ""
    findings, built_in = _paths(authorizer, again if log else None)
    findings += [
        *_open_access(authorizer),
        *of_log,
        *_caveats(authorizer),
        *left_open,
        _scope(authorizer, built_in, log),
    ]
    judged = gate.decide(findings)
    return Report(findings=judged, mode=authorizer.report_mode, summary=_summary(authorizer, judged, log))


def _open_access(authorizer: Authorizer) -> list[Finding]:
    """What `check` reports. No charm's status hangs on a review, so a tenant's binding can be an error here."""
    return [
        *open_access_findings(authorizer.policy, authorizer.defaults, (HOME,), in_any_namespace=True),
        *workaround_findings(authorizer.policy, {ref.namespace for ref in authorizer.policy.objects}),
    ]


def _paths(authorizer: Authorizer, log: str | None) -> tuple[list[Finding], int]:
    """And how many paths are built in."""
    policy, defaults = authorizer.policy, authorizer.defaults
    finder = Finder(policy)
    strong = finder.namespaces()
    inventory = authorizer.source.read_inventory(strong)
    every = finder.paths(inventory)
    admins = {who for who, path in every.items() if is_direct(path)}
    added = {who: path for who, path in every.items() if not is_built_in(who, path, policy, defaults)}
    # The members of a group of admins need no longer way.
    groups = {who.name for who in admins if who.kind == "Group"}
    paths = {who: path for who, path in added.items() if who in admins or groups.isdisjoint(who.groups)}
    findings = [path_finding(who, paths[who]) for who in sorted(paths, key=lambda who: (len(paths[who]), str(who)))]
    # The API server puts its own bindings back, so only one with added subjects is worth removing.
    restored = {
        ref
        for ref, default in defaults.ceiling.objects.items()
        if set(subjects_of(policy.objects.get(ref, {}))) <= set(subjects_of(default))
    }
    if cut := finder.best_cut(paths, inventory, keep=restored):
        findings.append(cut_finding(*cut, len(paths), log))
    findings += [*node_takeover(policy, defaults, inventory.levels, admins), *_gaps(inventory)]
    hidden = sorted(each for each in hidden_steps(policy, defaults, inventory, strong) if each.subject not in every)
    if hidden and not inventory.unread:
        findings.append(hidden_steps_finding(hidden))
    return findings, len(every) - len(added)


def _gaps(inventory: Inventory) -> Iterator[Finding]:
    effect = "A step that depends on them is listed with its condition, unless its rule is for named pods or Secrets."
    if inventory is NOTHING_READ:
        message = f"The file does not say which service accounts, pods and token Secrets exist. {effect}"
        yield Finding(Codes.INCOMPLETE, "info", message, suggest("A new snapshot does: {} > FILE", "snapshot"))
    elif inventory.unread:
        message = f"{plural(len(inventory.unread), 'kind')} of object could not be read. {effect} {inventory.unread[0]}"
        fix = "Run the review, or take the snapshot, as a caller who may list them."
        yield stop(Codes.UNREAD, message, fix, details={"errors": inventory.unread})


def _caveats(authorizer: Authorizer) -> Iterator[Finding]:
    mode = authorizer.mode
    if authorizer.caveats:
        message = f"The API server runs {mode.name}, so every caller is admin. The paths are those under RBAC."
        yield Finding(
            Codes.NOT_ENFORCED, "error", message, suggest("To plan the switch, run: {}", "check"), "confirmed"
        )
    elif mode.uncertainty and not is_plain(authorizer):
        message = f"The authorization mode is unknown: {mode.uncertainty}. The paths are those under RBAC."
        yield stop(Codes.MODE_UNKNOWN, message, "Give every API server the same --authorization-mode.")


def _scope(authorizer: Authorizer, built_in: int, log: UsageRecord | None) -> Finding:
    origin, span = authorizer.source.read_origin(), log and log.span
    details: dict[str, Any] = {
        "time": moment_text(now()),
        "source": "cluster" if authorizer.source.live else "snapshot",
        "read": moment_text(origin.time) if origin else "",
        "server": origin.server if origin else "",
        "uid": origin.uid if origin else "",
        "kubernetes": authorizer.version,
        "bindings": sum(ref.kind.endswith("Binding") for ref in authorizer.policy.objects),
        "built_in": built_in,
        "log": log and {"requests": log.events.total(), "first": "", "last": ""},
    }
    if span:
        details["log"] |= {"first": moment_text(span.first), "last": moment_text(span.last)}
    where = f"of {origin.server} as at {details['read']}" if origin else "from a file that names no cluster or time"
    message = (
        f"Reviewed {plural(details['bindings'], 'binding')} {where}. Not listed: {plural(built_in, 'path')} of the "
        "control plane's own identities and intact defaults. RBAC does not show who is in a group, even system:masters."
    )
    return Finding(Codes.REVIEWED, "info", message, details=details)


def _summary(authorizer: Authorizer, findings: Sequence[Finding], log: UsageRecord | None) -> str:
    counts = Counter(each.code for each in findings)
    paths = [each.details["steps"] for each in findings if each.code == Codes.ADMIN_PATH]
    direct = sum(steps[0]["kind"] == "direct" for steps in paths)
    where = " in these files" if is_plain(authorizer) else ""
    text = f"No path to cluster admin was found{where} beyond the control plane's own."
    if paths:
        who = plural(len(paths), "subject")
        text = f"{who} can be cluster admin: {direct} directly, {len(paths) - direct} indirectly."
    stopped = any(each.stop and each.severity == "error" for each in findings)
    exposed = [each for each in findings if each.code in _OPEN and each.severity == "error"]
    if (stopped or exposed) and not paths:
        text = ""
    if any(each.stop for each in findings):
        text = f"The review is incomplete, so paths to cluster admin may be missed. {text}".strip()
    if exposed:
        more = f" See {plural(len(exposed) - 1, 'more such error')}." if exposed[1:] else ""
        text = f"Access is open: {exposed[0].message}{more} {text}".strip()
    if authorizer.caveats:
        text = f"Every caller is admin today. Under RBAC: {text}"
    if log and (counts[Codes.UNUSED_BINDING] or counts[Codes.UNUSED_PERMISSIONS]):
        text += (
            f" Unused in the {log.span or 'log'}: {plural(counts[Codes.UNUSED_BINDING], 'binding')}, "
            f"and a part of {counts[Codes.UNUSED_PERMISSIONS]} more."
        )
    elif log:
        text += f" Nothing is shown to be unused in the {log.span or 'log'}."
    return text
