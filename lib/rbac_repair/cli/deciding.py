"""Selecting permission requests, and reporting a decision on access whatever signal comes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

import rbac_repair
from rbac_repair.cli.consent import asking
from rbac_repair.cli.console import show
from rbac_repair.cli.options import given, together

if TYPE_CHECKING:
    from rbac_repair.model.report import Report

_INTERRUPTED = 130

selection_options = together(
    click.argument("request_id", metavar="[ID...]", nargs=-1),
    click.option("--subject", metavar="SUBJECT", help="The requests of this user, or of group:NAME."),
    click.option(
        "-n", "--namespace", metavar="NAME", help="The requests of its service accounts, and those that stay within it."
    ),
)
decision_options = together(
    selection_options,
    click.option(
        "--digest", metavar="DIGEST", help="Only if the requests are still those that were listed. Alone, it means all."
    ),
    click.option("-y", "--yes", is_flag=True, help="Do not ask. Whole IDs and --digest need no confirmation."),
)


def decide(
    job: Callable[..., Report], *, kubeconfig: str | None, context: str | None, output: str, yes: bool, **options: Any
) -> None:
    with rbac_repair.connect(kubeconfig, context=context) as cluster:
        finish_guarded(lambda: job(cluster, confirm=asking(yes), **given(options)), output)


def finish_guarded(job: Callable[[], Report], output: str) -> NoReturn:
    """Run the job and exit with its report. After a signal, that says which changes stay."""
    from rbac_repair.changes.writer import Interrupted
    from rbac_repair.files.signals import interruptible, uninterrupted

    with interruptible():
        try:
            report = job()
            code = 0 if report.ok else 1
        except Interrupted as interrupted:
            report, code = interrupted.report, _INTERRUPTED
        with uninterrupted():
            show(report, output)
    click.get_current_context().exit(code)
