from __future__ import annotations

from typing import Any

import click

import rbac_repair
from rbac_repair.cli import options
from rbac_repair.cli.consent import run_with_consent


@click.command("uninstall")
@options.despite_option
@options.dry_run_option
@options.yes_option
@options.settings_options
@options.cluster_options
@options.output_option(objects=False)
def command(**arguments: Any) -> None:
    """Remove our roles, grants, requests and backups.

    It stops where a component or another client depends on them.
    """
    run_with_consent(rbac_repair.uninstall, **arguments)
