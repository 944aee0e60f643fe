from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import rbac_repair
from rbac_repair.cli import options
from rbac_repair.cli.consent import run_with_consent
from rbac_repair.cli.console import print_report

if TYPE_CHECKING:
    from rbac_repair.model.report import Report


@click.command("narrow")
@click.argument("binding")
@click.option("-n", "--namespace", metavar="NAME", help="The namespace, if it is a RoleBinding.")
@click.option(
    "--audit-log",
    type=click.Path(allow_dash=True),
    multiple=True,
    help="A log, a folder of logs, or - for standard input. Repeat it to cover every API server.",
)
@options.min_span_option
@options.despite_option
@options.allow_risky_option
@click.option("--drop-omitted", is_flag=True, help="Short for --despite omitted,missing-namespace.")
@options.exact_option
@options.new_namespaces_option
@click.option("--flags-file", type=click.Path(), help="The API server's flags file or static pod manifest.")
@options.dry_run_option
@options.yes_option
@options.settings_options
@options.cluster_options
@options.output_option()
def command(**arguments: Any) -> None:
    """Replace a wide binding with roles for what was done through it.

    It shows its plan and stores a backup first, and puts the binding back if a logged request is then refused.
    `undo` reverts it.
    """
    from rbac_repair.files.workers import usable_cores

    for_its_manager: list[Report] = []

    def job(cluster: rbac_repair.Cluster, **keywords: Any) -> Report:
        report = rbac_repair.narrow(cluster, workers=usable_cores(), **keywords)
        if arguments["output"] == "text" and any(each.code == rbac_repair.Codes.MANAGED for each in report.findings):
            for_its_manager.append(report)
        return report

    try:
        run_with_consent(job, **arguments)
    finally:
        for report in for_its_manager:
            click.echo()
            print_report(report, "yaml")
