from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

import rbac_repair
from rbac_repair.cli.console import finish, say
from rbac_repair.cli.manifest_options import install_options, read_manifests, require_files
from rbac_repair.cli.options import despite_option, given, output_option
from rbac_repair.cli.source import open_source, source_options

if TYPE_CHECKING:
    from rbac_repair.features.install.generate import Phases

_MARK = "# Written by rbac-repair generate --split."


@click.command("generate")
@install_options
@click.option("--subject", metavar="SUBJECT", required=True, help="Who installs: a user name or group:NAME.")
@click.option("--name", metavar="NAME", help="Name the roles, so that a later run replaces them.")
@click.option("--aggregate-to", metavar="NAME", help="Grant what is cluster-wide through this aggregated ClusterRole.")
@click.option(
    "--split",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="Write 1-rbac.yaml, for an admin to apply, and 2-rest.yaml, for an installer that writes no RBAC.",
)
@click.option("--crds", type=click.Path(), multiple=True, help="CRDs that define kinds but are not to be installed.")
@click.option("--discover", is_flag=True, help="Ask the cluster about unknown kinds. --kubeconfig implies it.")
@despite_option
@source_options
@output_option(default="yaml")
def command(
    files: tuple[str, ...], crds: tuple[str, ...], split: str | None, discover: bool, output: str, **options: Any
) -> None:
    """Print the minimal roles to install a manifest, offline."""
    from rbac_repair.features.install.generate import generate_in_phases

    where = [options.pop(key) for key in ("kubeconfig", "context", "policy")]
    documents, definitions = read_manifests(require_files(files), crds)
    with open_source(*where) if discover or any(where) else nullcontext() as source:
        options = given({**options, "crds": definitions, "source": source})
        if split is None:
            finish(rbac_repair.generate(documents, **options), output)
        phases = generate_in_phases(documents, **options)
    _write(phases, split, {document.source for document in documents})
    finish(phases.report, output)


def _write(phases: Phases, folder: str, inputs: set[str]) -> None:
    from rbac_repair.files.disk import write_files
    from rbac_repair.model.words import plural
    from rbac_repair.output.manifests import to_yaml

    texts = {
        "1-rbac.yaml": f"{_MARK} An admin applies this first.\n{to_yaml(phases.first)}",
        "2-rest.yaml": f"{_MARK} The installer applies this second.\n{to_yaml(phases.second)}",
    }
    paths = write_files(folder, texts, mark=_MARK, inputs=inputs)
    for path, objects in zip(paths, (phases.first, phases.second), strict=True):
        say(f"Wrote {plural(len(objects), 'object')} to {path}." + ("" if objects else " Skip that phase."))
