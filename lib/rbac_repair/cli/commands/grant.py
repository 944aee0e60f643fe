from __future__ import annotations

from functools import partial
from typing import Any

import click

import rbac_repair
from rbac_repair.cli import options
from rbac_repair.cli.console import finish, print_report
from rbac_repair.cli.deciding import finish_guarded
from rbac_repair.cli.manifest_options import install_options, read_manifests
from rbac_repair.cli.options import reason_option

_BACKSTOP = "1h"


@click.command("grant", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--subject", metavar="SUBJECT", help="Who gets it: a user name or group:NAME.")
@click.option("--role", metavar="NAME", help="A Role in the namespace that -n names.")
@click.option("--clusterrole", metavar="NAME", help="A ClusterRole: with -n in that namespace, else everywhere.")
@install_options
@click.option(
    "--ttl", metavar="DURATION", help=f"How long it lasts, as in 30m. With a command, {_BACKSTOP} by default."
)
@reason_option
@click.option("--list", "listing", is_flag=True, help="List the current grants.")
@options.allow_risky_option
@options.despite_option
@options.dry_run_option
@options.cluster_options
@options.output_option(objects=False)
def command(
    program: tuple[str, ...],
    files: tuple[str, ...],
    listing: bool,
    kubeconfig: str | None,
    context: str | None,
    output: str,
    **terms: Any,
) -> None:
    """Grant access for a limited time.

    With -f it grants what preflight finds missing. With a command it holds the grant only while that runs, and
    passes on its exit code.
    """
    if listing:
        if program or files or any(terms.values()):
            raise click.UsageError("--list shows every grant, and takes none of the options that make one.")
        with rbac_repair.connect(kubeconfig, context=context) as cluster:
            finish(rbac_repair.list_grants(cluster), output)
    if program and terms["ttl"] is None:
        terms["ttl"] = _BACKSTOP
    for name in ("subject", "ttl"):
        if terms[name] is None:
            raise click.UsageError(f"A grant needs --{name}.")

    from rbac_repair.features.grants.grant import hold

    manifests = read_manifests(files)[0] if files else None
    with rbac_repair.connect(kubeconfig, context=context) as cluster:
        terms["ended_by"] = "command" if program else None
        granting = partial(rbac_repair.grant, cluster, manifests=manifests, **options.given(terms))
        if not program or terms["dry_run"]:
            finish_guarded(granting, output)
        # Standard output is the command's.
        code = hold(cluster, program, granting, lambda report: print_report(report, output, err=True))
    click.get_current_context().exit(code)
