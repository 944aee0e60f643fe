from __future__ import annotations

from typing import Any

import click

import rbac_repair
from rbac_repair.cli.deciding import finish_guarded
from rbac_repair.cli.options import cluster_options, dry_run_option, output_option


@click.command("revoke")
@click.argument("ids", metavar="[ID...]", nargs=-1)
@click.option("--subject", metavar="SUBJECT", help="End every grant of this user, or of group:NAME.")
@click.option("--expired", is_flag=True, help="End every grant whose time is up.")
# For rbac-repair-upkeep alone: a run by hand must not pass for a schedule.
@dry_run_option
@cluster_options
@output_option(objects=False)
def command(kubeconfig: str | None, context: str | None, output: str, **options: Any) -> None:
    """End grants now.

    `grant --list` shows their IDs.
    """
    with rbac_repair.connect(kubeconfig, context=context) as cluster:
        finish_guarded(lambda: rbac_repair.revoke(cluster, **options), output)
