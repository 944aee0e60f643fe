from __future__ import annotations

from typing import Any

import click

import rbac_repair
from rbac_repair.cli import options
from rbac_repair.cli.deciding import decide, decision_options
from rbac_repair.cli.options import reason_option


@click.command("approve")
@decision_options
@click.option(
    "--only",
    metavar="PERMISSION",
    multiple=True,
    callback=lambda _context, _option, values: values or None,
    help="Grant only this part, as in nodes or 'patch nodes'. The rest stays pending. Repeatable.",
)
@click.option("--ttl", metavar="DURATION", help="How long it lasts, as in 1h. Until it is revoked by default.")
@reason_option
@options.allow_risky_option
@options.despite_option
@options.dry_run_option
@options.cluster_options
@options.output_option(objects=False)
def command(**terms: Any) -> None:
    """Grant exactly what permission requests ask for.

    An ID may be shortened to its first characters. A selection is shown and confirmed first.
    """
    decide(rbac_repair.approve, **terms)
