from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import click

import rbac_repair
from rbac_repair.cli.console import finish, progress
from rbac_repair.cli.filing import file_requests_option, filed, require_cluster
from rbac_repair.cli.options import (
    allow_risky_option,
    despite_option,
    exact_option,
    given,
    new_namespaces_option,
    output_option,
)
from rbac_repair.cli.source import open_source, source_options


@click.command("audit")
@click.argument("logs", metavar="[LOG...]", nargs=-1, type=click.Path(allow_dash=True))
@click.option("--user", "users", metavar="SUBJECT", multiple=True, help="Only this user, or group:NAME. Repeatable.")
@click.option("--all", "all_requests", is_flag=True, help="Cover everything that --user did, denied or not.")
@click.option("--offline", is_flag=True, help="Do not check whether the requests are still denied.")
@allow_risky_option
@exact_option
@new_namespaces_option
@despite_option
@file_requests_option
@source_options
@output_option()
def command(
    kubeconfig: str | None,
    context: str | None,
    policy: str | None,
    offline: bool,
    file_requests: bool,
    output: str,
    **options: Any,
) -> None:
    """Propose minimal roles for the denials in audit logs.

    A LOG is a file, a folder of rotated logs, or - for standard input: the API server's own, or an export from GKE,
    EKS, AKS or a log store, gzipped or not. With none it reads the cluster's record of use.
    """
    from rbac_repair.files.workers import usable_cores

    require_cluster(file_requests, offline=offline, policy=policy, all=options["all_requests"])
    if not options["logs"] and (offline or policy):
        raise click.UsageError("Name an audit log. The record of use is only in the cluster.")
    alone = (options["all_requests"] or offline) and policy is None and bool(options["logs"])
    with nullcontext() if alone else open_source(kubeconfig, context, policy) as source, progress(piped=False) as step:
        report = rbac_repair.audit(cluster=source, workers=usable_cores(), progress=step, **given(options))
        if file_requests:
            from rbac_repair.changes.requests.filing import asks_in

            terms = {name: options[name] for name in ("exact", "new_namespaces")}
            report = filed(source, report, asks_in(report, "refused in an audit log"), output, **terms)
    finish(report, output)
