"""The library works with the oldest release of each dependency that pyproject.toml allows."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
TESTS = [
    "tests/usage/test_audit_reading.py",
    "tests/kube/test_replies.py",
    "tests/files",
    "tests/grants/test_grant_records.py",
    "tests/model",
    "tests/queries/test_snapshot_files.py",
    "tests/rbac/test_defaults.py",
]
IMPORT_EVERYTHING = """
import importlib, pkgutil, rbac_repair
from rbac_repair import *
for module in pkgutil.walk_packages(rbac_repair.__path__, "rbac_repair."):
    if module.name != "rbac_repair.__main__":
        importlib.import_module(module.name)
"""


def run(*command):
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.matrix
def test_every_module_loads_and_bad_input_is_reported_with_the_lowest_versions(tmp_path):
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "bin/python"
    tools = [f"{name}=={version(name)}" for name in ("hypothesis", "py-rattler", "pytest", "pytest-xdist")]
    run(*uv, "venv", "--python", sys.executable, tmp_path)
    run(*uv, "pip", "install", "--python", python, "--resolution", "lowest-direct", "--editable", ".[charm]", *tools)
    run(python, "-c", IMPORT_EVERYTHING)
    run(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not cluster and not matrix", *TESTS)
