from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import rbac_repair
from rbac_repair.cli import options
from rbac_repair.cli.consent import run_with_consent

if TYPE_CHECKING:
    from rbac_repair.model.report import Report


@click.command("narrow")
@click.argument("binding", nargs=-1)
@click.option("--all", "all_bindings", is_flag=True, help="Every binding that gives risky or unused access.")
@click.option("-n", "--namespace", metavar="NAME", help="The namespace, for RoleBindings.")
@click.option(
    "--audit-log",
    type=click.Path(allow_dash=True),
    multiple=True,
    help="A log, a folder of logs, or - for standard input. Repeat it to cover every API server."
    " The default is the cluster's record of use.",
)
@options.min_span_option
@click.option("--probation", metavar="DURATION", help="How long refused access is given back; 14d by default, or 0.")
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
    """Replace wide bindings with roles for what was done through them.

    It shows its plan and stores a backup first, and puts a binding back if a logged request is then refused.
    Those that are ready go, even if others are stopped. `undo` reverts it.
    """
    from dataclasses import replace

    from rbac_repair.files.workers import usable_cores

    as_yaml: list[Report] = []

    def job(cluster: rbac_repair.Cluster, **keywords: Any) -> Report:
        report = rbac_repair.narrow(cluster, workers=usable_cores(), **keywords)
        is_managed = any(
            each.code == rbac_repair.Codes.MANAGED and each.severity == "error" for each in report.findings
        )
        if arguments["output"] == "yaml" or (arguments["output"] == "text" and is_managed and is_single):
            as_yaml.append(report)
            return replace(report, objects=())
        return report

    is_single = len(arguments["binding"]) == 1
    try:
        run_with_consent(job, **arguments)
    finally:
        for report in as_yaml:
            gap = "\n" if arguments["output"] == "text" else ""
            click.echo(f"{gap}{_yaml_of(report)}".encode(errors="backslashreplace"), nl=False)


def _yaml_of(report: Report) -> str:
    from rbac_repair.changes.backups.pure.replacements import NARROWS
    from rbac_repair.model.objects import annotations_of
    from rbac_repair.output.change_to_commit import to_commit

    return to_commit(report, lambda obj: annotations_of(obj).get(NARROWS, ""))
