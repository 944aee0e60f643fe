from __future__ import annotations

from typing import Any

import click

import rbac_repair
from rbac_repair.cli import options
from rbac_repair.cli.consent import asking
from rbac_repair.cli.deciding import finish_guarded


@click.command("recover-admin")
@click.option("--out", required=True, type=click.Path(), help="The kubeconfig to create. It must not exist.")
@click.option("--reason", required=True, metavar="TEXT", help="Why. It goes to syslog with the certificate's serial.")
@click.option("--ttl", metavar="DURATION", help="How long the certificate lasts: 15m by default, 1h at most.")
@click.option("--flags-file", type=click.Path(), help="The API server's flags file or static pod manifest.")
@click.option("--controller-flags-file", type=click.Path(), help="The same for the controller manager.")
@click.option("--server", metavar="URL", help="The API server's address. By default, the one on this machine.")
@options.yes_option
@options.output_option(objects=False)
def command(output: str, yes: bool, **arguments: Any) -> None:
    """Get a short-lived admin kubeconfig after a lock-out.

    Run it as root on a control-plane machine. It first tries the kubeconfigs that the distribution keeps, and
    otherwise signs a certificate with the controller manager's key. That certificate cannot be revoked.
    """
    finish_guarded(lambda: rbac_repair.recover_admin(confirm=asking(yes), **options.given(arguments)), output)
