from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

import rbac_repair
from rbac_repair.cli.consent import asking
from rbac_repair.cli.console import say, show
from rbac_repair.cli.filing import file_requests_option
from rbac_repair.cli.options import (
    allow_risky_option,
    cluster_options,
    despite_option,
    exact_option,
    given,
    new_namespaces_option,
    output_option,
    trusted_option,
    yes_option,
)
from rbac_repair.cli.spelling import as_typed
from rbac_repair.output.formats import OBJECT_FORMATS

_FOR_A_PROGRAM = {"run_as": "--as", "subject": "--subject"}
_FOR_PODS = {"duration": "--for", "listen": "--listen", "namespaces": "--namespaces"}


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--as", "run_as", metavar="USER", help="Run the command as this user, to see what that user is refused.")
@click.option(
    "--subject", metavar="SUBJECT", help="The subject of the printed bindings. By default, the user it ran as."
)
@click.option("-n", "--namespace", metavar="NAME", help="Record this namespace's new pods in place of a command.")
@click.option(
    "--for", "duration", metavar="DURATION", help="How long to record pods, as in 30m. 0 clears a killed recording."
)
@click.option("--listen", metavar="IP[:PORT]", help="An address of this machine that pods and the API server reach.")
@trusted_option
@allow_risky_option
@despite_option
@yes_option
@exact_option
@new_namespaces_option
@file_requests_option
@cluster_options
@output_option(default="yaml")
def command(
    program: tuple[str, ...],
    namespace: str | None,
    yes: bool,
    kubeconfig: str | None,
    context: str | None,
    output: str,
    **options: Any,
) -> None:
    """Print the minimal role for what a program or a pod does.

    A program reaches the cluster through a private proxy. Its exit code is passed on, and except with -o text
    its output goes to standard error.

    With --namespace, new pods reach the cluster through a relay in this process, and are evicted at the end.
    """
    if bool(program) == (namespace is not None):
        raise click.UsageError("Give either a command after --, or --namespace with --for and --listen.")
    for name, flag in (_FOR_PODS if program else _FOR_A_PROGRAM).items():
        if options.pop(name):
            raise click.UsageError(f"{flag} does not go with {'a command' if program else '--namespace'}.")
    if not program and options["duration"] is None:
        raise click.UsageError("Say how long to record with --for, as in --for 30m.")

    with rbac_repair.connect(kubeconfig, context=context) as cluster:
        if namespace is None:
            from rbac_repair.features.record.record import record

            report, code = record(cluster, program, to_stderr=output != "text", **given(options))
            report = replace(report, cluster=cluster.name)
        else:
            from rbac_repair.features.record.record_pods import record_pods

            report, code = (
                record_pods(cluster, namespace, confirm=asking(yes), progress=say, spell=as_typed, **given(options)),
                0,
            )
    show(report, output)
    if output in OBJECT_FORMATS:
        say(report.summary)
    click.get_current_context().exit(code or int(not report.ok))
