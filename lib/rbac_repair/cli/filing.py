"""`--file-requests`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import click

from rbac_repair.cli.console import show
from rbac_repair.model.errors import ClusterError

if TYPE_CHECKING:
    from rbac_repair.access.live import Cluster
    from rbac_repair.access.source import Source
    from rbac_repair.changes.requests.pure.record import Ask
    from rbac_repair.model.report import Report

file_requests_option = click.option(
    "--file-requests", is_flag=True, help="File what is refused as requests for an admin to approve."
)


def require_cluster(file_requests: bool, **excluded: object) -> None:
    """Refuse the flag beside one of these options, before any work is done."""
    if file_requests and (given := [name for name, value in excluded.items() if value]):
        raise click.UsageError(f"--file-requests files what the cluster refuses today. Leave out --{given[0]}.")


def filed(
    source: Source | None,
    report: Report,
    asks: Iterable[Ask],
    output: str,
    *,
    bundle: bool = False,
    exact: bool = False,
    new_namespaces: Iterable[str] = (),
) -> Report:
    from rbac_repair.changes.requests.filing import file_asks
    from rbac_repair.model.subject import parse_subjects
    from rbac_repair.proposals.learning import Background

    background = Background(new_namespaces=parse_subjects(new_namespaces))
    file = partial(file_asks, asks=asks, bundle=bundle, exact=exact, background=background)
    return after_filing(source, report, file, output)


def after_filing(source: Source | None, report: Report, file: Callable[[Cluster], Report], output: str) -> Report:
    """The report with the outcome of filing. If that fails, the report is shown all the same."""
    from rbac_repair.access.live import Cluster

    assert isinstance(source, Cluster), "require_cluster comes first"
    try:
        return report.followed_by(file(source))
    except ClusterError:
        show(report, output)
        raise
