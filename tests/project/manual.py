"""The manual's pages, and the examples in them."""

import re
import shlex
import textwrap
from pathlib import Path

from rbac_repair.cli import cli

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("terraform/*.md")])


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(text) for _, text in found]


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines()]


def programs(page):
    return [block for block in blocks(page, "python") if block.startswith("import ")]


def shown_only(page):
    """The commands that need a machine of their own, and so are shown with a prompt."""
    return [line[2:] for block in blocks(page, "console") for line in block.splitlines() if line.startswith("$ ")]


def parse_command_line(line):
    """Raises what click raises, unless the line's rbac-repair command takes these arguments."""
    typed = re.search(r"(?:^|\| )rbac-repair (.*)", line)[1]
    name, *words = shlex.split(re.sub(r" [<>] \S+", "", typed), comments=True)
    cli.get_command(None, name).make_context(name, words)
