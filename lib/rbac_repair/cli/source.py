"""`--policy`: a snapshot in place of the cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

import rbac_repair
from rbac_repair.cli.options import cluster_options, together

if TYPE_CHECKING:
    from rbac_repair.access.source import Source

source_options = together(
    cluster_options,
    click.option(
        "--policy",
        type=click.Path(allow_dash=True),
        multiple=True,
        callback=lambda _context, _option, paths: paths if len(paths) > 1 else next(iter(paths), None),
        help="A snapshot, or roles and bindings saved with kubectl, to use in place of the cluster."
        " Repeat it to lay more roles and bindings over the first.",
    ),
)


@contextmanager
def open_source(kubeconfig: str | None, context: str | None, policy: str | tuple[str, ...] | None) -> Iterator[Source]:
    if policy is not None:
        yield rbac_repair.load_snapshot(*([policy] if isinstance(policy, str) else policy))
    else:
        with rbac_repair.connect(kubeconfig, context=context) as cluster:
            yield cluster
