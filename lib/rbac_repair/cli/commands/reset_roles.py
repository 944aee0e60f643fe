from __future__ import annotations

from typing import Any

import click

import rbac_repair
from rbac_repair.cli import options
from rbac_repair.cli.consent import run_with_consent


@click.command("reset-roles")
@options.mode_options
@click.option("--all-defaults", is_flag=True, help="Restore every default role and binding.")
@click.option("--prune", is_flag=True, help="Remove what our own roles hold beyond the components' needs.")
@click.option("--no-restart", is_flag=True, help="Restart no pod.")
@click.option("--baseline", type=click.Path(), help="The default roles of an untouched cluster of this version.")
@click.option(
    "--audit-log",
    type=click.Path(),
    multiple=True,
    help="Stop if the plan would refuse a request in this log, or folder of logs. Repeat it for more.",
)
@options.wait_option
@options.despite_option
@options.dry_run_option
@options.yes_option
@options.settings_options
@options.cluster_options
@options.output_option()
def command(no_restart: bool, **arguments: Any) -> None:
    """Repair, remove unsafe workarounds and restore damaged roles.

    It shows its plan and stores a backup first. `undo` reverts it.
    """
    run_with_consent(rbac_repair.reset_roles, restart=not no_restart, **arguments)
