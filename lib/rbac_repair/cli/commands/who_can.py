from __future__ import annotations

from typing import Any

import click

import rbac_repair
from rbac_repair.cli.collector import collector_paused
from rbac_repair.cli.console import finish, progress
from rbac_repair.cli.options import despite_option, output_option
from rbac_repair.cli.source import open_source, source_options


@click.command("who-can")
@click.argument("verb")
@click.argument("resource")
@click.argument("name", default="")
@click.option("-n", "--namespace", metavar="NAME", default="", help="Only here. Without it, in any namespace.")
@despite_option
@source_options
@output_option(objects=False)
def command(
    kubeconfig: str | None, context: str | None, policy: str | None, despite: str | None, output: str, **question: Any
) -> None:
    """List who may make a request, and through which binding.

    RESOURCE is written as pods, deploy, jobs.batch, pods/exec (a subresource) or /healthz.
    """
    with collector_paused(), open_source(kubeconfig, context, policy) as source, progress(piped=False) as step:
        step("Reading roles and bindings")
        report = rbac_repair.who_can(source, despite=despite or (), **question)
    finish(report, output)
