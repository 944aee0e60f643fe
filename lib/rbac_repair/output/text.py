"""A report for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Speller, spelled, suggest
from rbac_repair.model.objects import PREFIX, Ref
from rbac_repair.model.report import Abridged, Finding, Report
from rbac_repair.model.words import first_few, plural
from rbac_repair.output.grouping import SEVERITIES, group_by_cause
from rbac_repair.output.safe import printable

_WIDEST_COLUMN = 60
_MOST_LOGS = 7
_MOST_FORECAST_ROWS = 10
_MOST_CHANGES = 10
_REPLACEMENT = f"{PREFIX}narrow:"
_FOR_THE_LIST = suggest("For the full list, add {}.", verbose=True)


def to_text(report: Report, *, verbose: bool = False, spell: Speller = str) -> str:
    """The verdict, then what was done, then the causes, each with its next step."""
    report = report.spelled(str)
    mode, findings, rows = report.mode, report.findings, report.rows
    if not verbose:
        findings = tuple(group.headline for group in group_by_cause(findings))
        rows = tuple({key: _short(value) for key, value in row.items()} for row in rows)
    # A forecast's table only counts the findings. Any other is the answer, or a part of a plan.
    if not verbose and mode.wanted and not report.changes:
        rows = rows[:_MOST_FORECAST_ROWS]
    more_rows = [f"and {plural(len(report.rows) - len(rows), 'more row')}"] if len(rows) < len(report.rows) else []
    changes = list(_change_lines(report, verbose=verbose))
    shortened = len(findings) < len(report.findings) or list(rows) != list(report.rows)
    shortened |= len(changes) < len(report.changes)
    verdict = " ".join(filter(None, [report.summary, spelled(_FOR_THE_LIST, spell) if shortened else ""]))
    # The total of a listing stays on the screen, and scripts read the last line of can-i.
    ends_with_verdict = report.summary in ("yes", "no", "") or (bool(rows) and not mode.wanted and not report.changes)
    # What a plan would break must not be lost below a long list of changes.
    breaks = [each for each in findings if report.dry_run and each.code == Codes.WOULD_BREAK]
    mode_line = f"Authorization mode: {mode.observed} (from {mode.source})" if mode.observed else ""
    sections = [
        list(finding_lines(breaks)),
        list(
            filter(
                None, ["" if ends_with_verdict else verdict, report.cluster and f"Cluster: {report.cluster}", mode_line]
            )
        ),
        changes,
        [*(_groups(rows, report.group_by) if report.group_by else _rows(rows)), *more_rows],
        list(finding_lines(each for each in findings if each not in breaks)),
        [verdict] if ends_with_verdict and verdict else [],
        list(coverage_lines(report)),
    ]
    return "\n".join("".join(f"{printable(line)}\n" for line in lines) for lines in sections if lines)


def finding_lines(findings: Iterable[Finding]) -> Iterator[str]:
    """Errors first. Neighbours with one fix share it."""
    ordered = sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))
    for (_, fix), group in groupby(ordered, key=lambda finding: (finding.severity, finding.fix)):
        for finding in group:
            yield f"{finding.severity}: {finding.message} [{finding.code}, {finding.evidence}]"
            yield from (f"    {line}" for line in finding.details.get("diff", ()))
        if fix:
            yield f"  {fix}"


def coverage_lines(report: Report) -> Iterator[str]:
    if coverage := report.coverage:
        logs = [f"{name} ({span or 'no times'})" for name, span in coverage.logs]
        yield f"Components checked: {'; '.join(coverage.components) or 'none recognised'}."
        yield f"Audit logs read: {first_few(logs, _MOST_LOGS) or 'none'}."
        if coverage.not_covered:
            yield f"Not covered: {'; '.join(coverage.not_covered)}."


def _change_lines(report: Report, *, verbose: bool) -> Iterator[str]:
    """Many changes are only counted if they are to the table's bindings, or to the roles that replace bindings."""
    tabled = {row.get("binding") for row in report.rows}
    counted = Counter[tuple[str, str]]()
    is_long = len(report.changes) > _MOST_CHANGES and not verbose
    for change in report.changes:
        if is_long and (
            change.name.startswith(_REPLACEMENT) or str(Ref(change.kind, change.namespace, change.name)) in tabled
        ):
            counted[change.action, change.kind] += 1
        else:
            yield f"Would {change}" if report.dry_run else change.as_done()
    for action in dict.fromkeys(action for action, _ in counted):
        kinds = ", ".join(plural(count, kind) for (each, kind), count in counted.items() if each == action)
        yield f"Would {action} {kinds}" if report.dry_run else f"{action.capitalize()}d {kinds}"


def _short(value: object) -> object:
    return value.short if isinstance(value, Abridged) else value


def _groups(rows: Sequence[Mapping[str, Any]], heading: str) -> Iterator[str]:
    for value, group in groupby(rows, key=lambda row: row[heading]):
        yield f"{value}:"
        rest = [{key: cell for key, cell in row.items() if key != heading} for row in group]
        yield from (f"  {line}" for line in _rows(rest))


def _rows(rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """A table, with any list in a row set out beneath it."""
    columns = list({key: None for row in rows for key, value in row.items() if not isinstance(value, (list, tuple))})
    table = [[key.upper().replace("_", " ") for key in columns]]
    table += [[printable("" if row.get(key) is None else str(row[key])) for key in columns] for row in rows]
    widths = [min(_WIDEST_COLUMN, max(map(len, cells))) for cells in zip(*table, strict=True)]
    for cells, row in zip(table if rows else (), ({}, *rows), strict=False):
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()
        for key, value in row.items():
            if isinstance(value, list) and value and isinstance(value[0], Mapping):
                yield from (f"  {line}" for line in _rows(value))
            elif isinstance(value, (list, tuple)):
                yield from (f"  {key}: {item}" for item in value)
