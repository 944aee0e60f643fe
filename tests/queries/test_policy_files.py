"""`--policy` with files that hold only a part of a policy."""

import json

import yaml
from click.testing import CliRunner

from rbac_repair.cli import cli
from rbac_repair.rbac.snapshots.snapshot import snapshot_of_dump
from scenes import binding, role, user

EVERYTHING = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}


def test_default_roles_resolve_others_are_named_and_every_policy_counts(tmp_path):
    (tmp_path / "pr").mkdir()
    bindings = [
        binding("open", "cluster-admin", user("system:anonymous")),
        binding("custom", "root", user("jo")),
        {**binding("homeless", "cluster-admin", user("sam")), "kind": "RoleBinding"},
    ]
    (tmp_path / "pr/bindings.yaml").write_text(yaml.safe_dump_all(bindings))
    (tmp_path / "role.yaml").write_text(yaml.safe_dump(role("root", EVERYTHING)))
    saved = snapshot_of_dump([role("root", EVERYTHING)]).to_dict()
    saved["snapshot"]["kubernetes"] = "1.34"
    (tmp_path / "saved.json").write_text(json.dumps(saved))

    def ask(*policies, words=("who-can", "*", "*")):
        return CliRunner().invoke(cli, [*words, "-o", "json", *(f"--policy={tmp_path / each}" for each in policies)])

    def answer(*policies, **words):
        report = json.loads(ask(*policies, **words).stdout)
        doubts = [each["code"] for each in report["findings"] if each["severity"] != "info"]
        return [row["subject"] for row in report["rows"]], doubts

    assert answer("pr") == (["system:anonymous"], ["missing-role", "incomplete"])
    assert answer("pr", words=("can-i", "get", "pods", "--as=jo")) == ([], ["missing-permission", "missing-role"])
    assert answer("pr", "role.yaml") == answer("role.yaml", "pr") == (["jo", "system:anonymous"], ["incomplete"])
    assert answer("saved.json", "pr")[0] == ["jo", "system:anonymous"]
    refused = ask("pr", "saved.json")
    assert (refused.exit_code, "is a snapshot" in refused.stderr) == (2, True)
