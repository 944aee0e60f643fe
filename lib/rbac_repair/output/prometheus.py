"""A check as gauges in Prometheus' text format. The only label is a finding's code, so the series are bounded."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping

from rbac_repair.model.codes import Codes
from rbac_repair.model.report import Report
from rbac_repair.output.status import refused_identities

_LAST_CHECK = "last_check_timestamp_seconds", "When a check last ran to its end, whatever it found; 0 for never."


def format_metrics(report: Report | None, *, pending_requests: int | None = None) -> str:
    """The gauges of a check that has just ended, or with None of there never having been one.

    A count that is not known is left out, and never given as 0.
    """
    if report is None:
        return _gauge(*_LAST_CHECK, 0)
    findings, enforced = report.findings, "AlwaysAllow" not in report.mode.observed
    errors = Counter(each.code for each in findings if each.severity == "error")
    standing = [each for each in findings if each.severity != "info"]
    # One finding may stand for several bindings.
    opened = sum(len(each.details.get("bindings", [each])) for each in standing if each.code == Codes.OPEN_ACCESS)
    refused = refused_identities(report) if enforced else ()
    overdue = {each.details["grant"] for each in findings if each.code == Codes.OVERDUE_GRANT}
    given_back = {each.details["subject"] for each in standing if each.code == Codes.GIVEN_BACK}
    gauges = [
        _gauge("enforced", "0 while the API server allows everything, and errors are a forecast.", int(enforced)),
        _gauge("errors", "Errors by finding code.", {f'{{code="{code}"}}': errors[code] for code in sorted(errors)}),
        _gauge("refused_identities", "Identities that the API server refuses something now.", len(refused))
        if refused or (report.coverage and report.coverage.shows_refusals)
        else "",
        _gauge("open_access", "Bindings that give wide access to everyone, or to all nodes or accounts.", opened),
        _gauge("overdue_grants", "Grants that are still in force after their expiry time.", len(overdue))
        if report.mode.source != "snapshot"
        else "",
        _gauge("given_back_subjects", "Subjects that a probation gave something back in the last day.", len(given_back))
        if report.mode.source != "snapshot"
        else "",
    ]
    if pending_requests is not None:
        gauges.append(_gauge("pending_requests", "Permission requests that await an admin.", pending_requests))
    return "".join([*gauges, _gauge(*_LAST_CHECK, int(time.time()))])


def _gauge(name: str, meaning: str, values: int | Mapping[str, int]) -> str:
    name, by_labels = f"rbac_repair_{name}", {"": values} if isinstance(values, int) else values
    samples = "".join(f"{name}{labels} {value}\n" for labels, value in by_labels.items())
    return f"# HELP {name} {meaning}\n# TYPE {name} gauge\n{samples}"
