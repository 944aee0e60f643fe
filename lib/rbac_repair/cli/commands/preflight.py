from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

import click

import rbac_repair
from rbac_repair.cli.console import finish
from rbac_repair.cli.filing import file_requests_option, filed, require_cluster
from rbac_repair.cli.manifest_options import install_options, read_manifests, require_files
from rbac_repair.cli.options import given, output_option
from rbac_repair.cli.source import open_source, source_options
from rbac_repair.model.errors import RefusedError
from rbac_repair.model.subject import Subject

if TYPE_CHECKING:
    from rbac_repair.model.report import Report


@click.command("preflight")
@install_options
@click.option("--subject", metavar="SUBJECT", help="Who installs: a user name or group:NAME. You, by default.")
@click.option("--as-group", "groups", metavar="GROUP", multiple=True, help="A group that the subject is in.")
@file_requests_option
@source_options
@output_option()
def command(
    files: tuple[str, ...],
    file_requests: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
    policy: str | None,
    **options: Any,
) -> None:
    """Say what a subject still lacks to install a manifest.

    With -o yaml, print the roles and bindings that fill the gap.
    """
    from rbac_repair.manifests.inputs import documents_to_install

    require_cluster(file_requests, policy=policy)
    documents = documents_to_install(read_manifests(require_files(files))[0])
    with open_source(kubeconfig, context, policy) as source:
        report = rbac_repair.preflight(source, documents, **given(options))
        if file_requests:
            from rbac_repair.changes.requests.filing import asks_in

            subject = Subject.parse(options["subject"]) if options["subject"] else None
            asks = asks_in(report, "found missing by preflight", subject)
            try:
                report = filed(source, report, asks, output, bundle=True)
            except RefusedError as error:
                if error.status != 403:
                    raise
                raise RefusedError(_for_an_admin(report, files, options), error.status) from None
    finish(report, output)


def _for_an_admin(report: Report, files: tuple[str, ...], options: dict[str, Any]) -> str:
    """Whoever may not install yet can seldom write to kube-system, where requests are kept."""
    request = next(each.request for each in report.findings if each.grant_is_fix and each.request)
    groups = options["groups"] or [each for each in request.groups if each not in Subject.of_user(request.user).groups]
    words = [
        *(word for file in files for word in ("-f", file)),
        *(f"--{name}={options[name]}" for name in ("namespace", "apply", "lifecycle") if options[name]),
        f"--subject={options['subject'] or request.user}",
        *(f"--as-group={group}" for group in groups),
    ]
    return (
        "No request was filed: you may not list all roles and bindings, or keep ConfigMaps in kube-system."
        " Run this with -o yaml in place of --file-requests, and give an admin the roles to apply."
        f" Or send an admin the manifests, to run: rbac-repair preflight {shlex.join(words)} --file-requests"
    )
