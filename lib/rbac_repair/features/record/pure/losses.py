"""The calls that the proxy or the relay did not carry or did not record."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum

from rbac_repair.model.codes import Codes
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.words import plural

_USE_AUDIT = "Take the role from an audit log instead."


class Loss(Enum):
    """The cause, and the way on."""

    NO_ROOM = (
        "more connections were open than this process can hold",
        "Raise the hard limit on open files or record fewer clients at once, and record again.",
    )
    UNREACHABLE = "the API server could not be reached", "Record again once it answers."
    SPDY = "exec, attach and port-forward over SPDY are refused", _USE_AUDIT
    TOO_LARGE = "a request's body was too large", _USE_AUDIT
    NO_TOKEN = "calls without the expected bearer token are refused", _USE_AUDIT
    IMPERSONATION = "a recorded command cannot impersonate anyone", _USE_AUDIT
    UNREVIEWED = "the caller's token could not be reviewed", "Record again with credentials that last."
    TOO_MANY = "an account had asked for more permissions than are kept", _USE_AUDIT


class Losses(Counter[Loss]):
    def findings(self) -> Iterator[Finding]:
        for loss, count in self.items():
            why, fix = loss.value
            message = f"The roles lack {plural(count, 'call')}, or what would have followed: {why}."
            yield stop(Codes.INCOMPLETE, message, fix, evidence="confirmed", details={"calls": count})


def with_refusals_expected(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """A run that files requests is made to find refusals, so they are its result and no fault of it."""
    return tuple(
        replace(each, severity="warning", stop=False) if each.code == Codes.MISSING_PERMISSION else each
        for each in findings
    )
