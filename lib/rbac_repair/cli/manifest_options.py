"""Options of the commands that work out what installing a manifest takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from rbac_repair.cli.options import files_option, together

if TYPE_CHECKING:
    from rbac_repair.files.pure.documents import Document


def _joined(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) if values else None


install_options = together(
    files_option,
    click.option(
        "-n", "--namespace", metavar="NS", help="For objects that name no namespace, and Helm's release; else default."
    ),
    click.option(
        "--apply",
        type=click.Choice(["client", "server", "helm", "helm3", "helm4"], case_sensitive=False),
        help="What installs: client-side (the default) or server-side kubectl apply, or Helm.",
    ),
    click.option(
        "--lifecycle",
        metavar="STEPS",
        multiple=True,
        callback=_joined,
        help="Any of install, upgrade, prune and delete; install,upgrade by default.",
    ),
)


def require_files(files: tuple[str, ...]) -> tuple[str, ...]:
    if not files:
        raise click.UsageError("Name a manifest with -f, or -f - for standard input.")
    return files


def read_manifests(*lists: tuple[str, ...]) -> list[list[Document]]:
    """The objects in each list of files, within one limit for them all."""
    from rbac_repair.files.loading import Allowance, read_documents

    allowance = Allowance()
    return [read_documents(files, allowance) for files in lists]
