"""No verdict passes over input that may change roles and was not understood."""

import json

import pytest
import yaml
from click.testing import CliRunner

from rbac_repair.cli import cli
from rbac_repair.features.reconcile.check_files import check_files
from scenes import NAMESPACES, binding, role, user

BASE = yaml.safe_dump_all([role("reader", NAMESPACES), binding("jo", "reader", user("jo"))])
ADMINS = binding("all", "cluster-admin", {"kind": "Group", "name": "system:authenticated"})
PATCH = [{"op": "replace", "path": "/roleRef/name", "value": "cluster-admin"}]
KUSTOMIZATION = {"resources": ["rbac.yaml"], "patches": [{"target": {"name": "jo"}, "patch": json.dumps(PATCH)}]}
NAMED = {"metadata": {"name": "x"}}
FILES = {
    "kustomization.yaml": KUSTOMIZATION,
    "Kustomization": KUSTOMIZATION,
    "patch.yaml": PATCH,
    "merge.yaml": role("reader") | {"$patch": "delete"},
    "Chart.yaml": {"apiVersion": "v2", "name": "app"},
    "template.yaml": binding("x", "reader", user("{{ .Values.user }}")),
    "release.yaml": {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", **NAMED},
    "wrapped.yaml": {"apiVersion": "template.openshift.io/v1", "kind": "Template", **NAMED, "objects": [ADMINS]},
    "kind.yaml": ADMINS | {"kind": "ClusterRolebinding"},
    "group.yaml": ADMINS | {"apiVersion": "authorization.openshift.io/v1"},
    "admins.yaml.tpl": ADMINS,
    ".hidden/admins.yaml": ADMINS,
    "main.tf": 'resource "kubernetes_cluster_role_binding" "all" {}',
    "main.jsonnet": "import 'rbac.libsonnet'",
}
COMMANDS = [
    "diff --from base --policy pr",
    "diff --from pr --policy base",
    "diff -f pr --policy base",
    "review --policy pr",
    "who-can get secrets --policy base --policy pr",
    "can-i get namespaces --as jo --policy pr",
    "check -f pr",
]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))

    for folder in ("base", "pr"):
        write(f"{folder}/rbac.yaml", BASE)
    return write


def ask(words, **options):
    return CliRunner().invoke(cli, words.split(), **options)


@pytest.mark.matrix_except(name=["kustomization.yaml", "kind.yaml", "admins.yaml.tpl", "template.yaml"])
@pytest.mark.parametrize("name", FILES)
def test_no_command_passes_and_each_names_the_file(write, name):
    write(f"pr/{name}", FILES[name])
    for words in COMMANDS:
        done = ask(words)
        assert (words, done.exit_code in (1, 2), f"pr/{name}" in done.output) == (words, True, True)
        assert not any(each in done.output for each in ("No path", "No fault", "Nobody's"))


def test_files_that_make_no_role_pass(write):
    write("pr/README.md", yaml.safe_dump(ADMINS))
    write("pr/.git/stash", ADMINS)
    write("pr/.github/ci.yml", {"jobs": {"test": {"steps": []}}})
    write("pr/run.sh", "kubectl apply -f .")
    write("pr/iam.yaml", {"apiVersion": "iam.example/v1", "kind": "Role", **NAMED})
    assert {words: ask(words).exit_code for words in COMMANDS} == dict.fromkeys(COMMANDS, 0)


def test_the_stop_says_how_to_render_and_gives_way_to_its_code(write):
    write("pr/kustomization.yaml", KUSTOMIZATION)
    done = ask(COMMANDS[0])
    assert (done.exit_code, "kubectl kustomize" in done.stdout) == (1, True)
    assert ask(f"{COMMANDS[0]} --despite risky").exit_code == 1
    assert ask(f"{COMMANDS[0]} --despite not-understood").exit_code == 0
    assert {each.severity for each in check_files("pr", despite="not-understood").findings} == {"info"}


def test_a_second_object_of_one_name_does_not_hide_the_first(write):
    write("pr/a.yaml", binding("jo", "cluster-admin", user("jo")))
    assert ask(COMMANDS[0]).exit_code == 1


def test_a_linked_folder_is_not_passed_over(write, tmp_path):
    write("elsewhere/admins.yaml", ADMINS)
    (tmp_path / "pr/linked").symlink_to("../elsewhere")
    (tmp_path / "pr/loop").symlink_to(".")
    assert ask(COMMANDS[0]).exit_code == 1


@pytest.mark.parametrize(
    "text", ["", "kind: Role\nmetadata:\n  name: {{ .Release.Name }}\n{{- if .Values.x }}\n", yaml.safe_dump(ADMINS)]
)
def test_check_fails_on_an_empty_pipe_a_template_and_open_access(text):
    assert ask("check -f -", input=text).exit_code == 1
