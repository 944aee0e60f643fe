import gzip
import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from message_cases import BOT, LISTS
from rbac_repair.cli import cli


def explain(*words, text=None):
    return CliRunner().invoke(cli, ["explain", *map(str, words)], input=text)


def test_an_argument_a_file_and_standard_input_give_one_answer(tmp_path):
    path = tmp_path / "my lög.txt"
    path.write_text(LISTS)
    runs = [explain(LISTS), explain(path), explain("-", text=LISTS), explain(text=LISTS), explain(*LISTS.split())]
    assert {(run.exit_code, run.stdout) for run in runs} == {(1, runs[0].stdout)}
    assert f"{BOT} cannot list pods in farm" in runs[0].stdout
    assert "no kubeconfig" in runs[0].stderr


@pytest.mark.parametrize(
    "saved",
    [
        lambda t: t.encode("utf-16"),
        lambda t: t.encode("utf-8-sig"),
        lambda t: gzip.compress(t.encode()),
    ],
    ids=["utf-16", "bom", "gzip"],
)
def test_a_log_is_read_however_it_was_saved(tmp_path, saved):
    path = tmp_path / "log"
    path.write_bytes(saved(f"é\r\n{LISTS}\r\n".replace(' "', " “") * 3))
    (finding,) = json.loads(explain(path, "--offline", "-o", "json").stdout)["findings"]
    assert (finding["request"]["user"], finding["details"]["count"]) == (BOT, 3)


def test_what_comes_before_the_break_in_a_cut_off_archive_is_explained():
    run = explain("--offline", text=gzip.compress(f"{LISTS}\n".encode() * 50)[:-8])
    assert (run.exit_code, "cut off" in run.stdout, "Seen 50 times" in run.stdout) == (1, True, True)


def test_yaml_output_holds_only_the_grant():
    assert [obj["kind"] for obj in yaml.safe_load_all(explain(LISTS, "--offline", "-o", "yaml").stdout)] == [
        "Role",
        "RoleBinding",
    ]


def test_unknown_text_is_nothing_recognised_and_no_error():
    run = explain("the cow is fine")
    assert (run.exit_code, run.stdout.startswith("Nothing recognised")) == (0, True)


@pytest.mark.parametrize("words", [["logs/missing"], ["my missing.log"], [LISTS, "--kubeconfig", "missing"]])
def test_a_missing_file_is_bad_input(words):
    run = explain(*words)
    assert (run.exit_code, "missing" in run.stderr) == (2, True)


def test_a_saved_policy_stands_in_for_the_cluster(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text(explain(LISTS, "--offline", "-o", "yaml").stdout)
    run = explain(LISTS, "--policy", policy)
    assert (run.exit_code, "[already-allowed, predicted]" in run.stdout) == (0, True)


def test_offline_it_loads_nothing_heavy():
    script = (
        "import sys; from rbac_repair.cli import cli;"
        f"cli(['explain', '--offline', {LISTS!r}], standalone_mode=False);"
        "print({'kubernetes', 'yaml', 'msgspec', 'rich', 'jinja2', 'urllib3'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "set()"
