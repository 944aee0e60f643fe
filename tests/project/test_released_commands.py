"""The command lines that a release's manual showed still parse. Their fixture is never made again."""

import pytest
import yaml

from lab.juju_client import parse_run
from manual import ROOT, parse_command_line

LINES = [line for path in ROOT.glob("tests/fixtures/interface/*.txt") for line in path.read_text().splitlines()]


@pytest.mark.parametrize("line", [line for line in LINES if line.startswith("rbac-repair ")])
def test_a_released_command_line_parses(line):
    parse_command_line(line)


def test_the_released_actions_and_options_are_still_taken():
    actions = yaml.safe_load((ROOT / "actions.yaml").read_text())
    options = yaml.safe_load((ROOT / "config.yaml").read_text())["options"]
    assert [parse_run(line, actions) for line in LINES if line.startswith("juju run ")]
    assert {line.split()[-1].partition("=")[0] for line in LINES if line.startswith("juju config ")} <= set(options)
