from __future__ import annotations

from typing import Any

import click

import rbac_repair
from rbac_repair.cli import options
from rbac_repair.cli.consent import run_with_consent


@click.command("undo")
@click.option("--backup", metavar="NAME", help="The backup to restore from, in place of the last.")
@click.option(
    "--binding", metavar="[NAMESPACE/]NAME", help="Bring back only this binding, of those that narrow removed."
)
@click.option("--allow-risky", is_flag=True, help="Short for --despite risky,would-break.")
@options.despite_option
@options.dry_run_option
@options.yes_option
@options.settings_options
@options.cluster_options
@options.output_option()
def command(**arguments: Any) -> None:
    """Revert what the last reset-roles or narrow changed.

    Each undo steps back one run. The roles that narrow added go, and the probation ends. Our other roles stay.
    """
    run_with_consent(rbac_repair.undo, **arguments)
