"""A report as one page that loads nothing from anywhere."""

from __future__ import annotations

import base64
import hashlib

import jinja2

from rbac_repair.model.codes import Codes
from rbac_repair.model.report import Report
from rbac_repair.output.grouping import SEVERITIES
from rbac_repair.output.html_page import PAGE, SCRIPT, STYLE
from rbac_repair.output.safe import printable

_USE = {Codes.UNUSED_BINDING: "Unused", Codes.UNUSED_PERMISSIONS: "Partly used", Codes.USE_UNKNOWN: "Cannot tell"}


def to_html(report: Report) -> str:
    findings = sorted(report.findings, key=lambda each: SEVERITIES.index(each.severity))
    scope = next((each for each in findings if each.code == Codes.REVIEWED), None)
    in_sections = (*_USE, Codes.LAST_USED, Codes.ADMIN_PATH, Codes.BEST_CUT, Codes.REVIEWED)
    others = [each for each in findings if each.code not in in_sections]
    grave = [each for each in others if each.severity == "error"] if scope else []
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
    )
    return environment.from_string(PAGE).render(
        report=report,
        scope=scope,
        paths=[each for each in findings if each.code == Codes.ADMIN_PATH],
        grave=grave,
        cut=next((each for each in findings if each.code == Codes.BEST_CUT), None),
        uses=[(label, each) for code, label in _USE.items() for each in findings if each.code == code],
        dated=[each.details for each in findings if each.code == Codes.LAST_USED],
        others=[each for each in others if each.severity != "error" or not scope],
        style=STYLE,
        script=SCRIPT,
        allowed=f"default-src 'none'; img-src data:; style-src {_digest(STYLE)}; script-src {_digest(SCRIPT)}",
    )


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
