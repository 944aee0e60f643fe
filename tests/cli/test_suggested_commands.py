"""A suggested command runs as printed."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from scenes import RBAC, binding, command, gets_namespaces, install_kube_system


def test_the_repair_that_check_suggests_is_for_the_same_cluster_and_settings(plane, tmp_path):
    install_kube_system(plane)
    kubeconfig = shutil.copy(plane.kubeconfig, tmp_path / "my cluster.conf")
    checked = command("check", "--kubelet-client-user", "front-door", "--verbose", kubeconfig=kubeconfig)
    [line] = set(re.findall(r"Run: rbac-repair (repair.*)", checked.stdout))
    assert command(*shlex.split(line)).returncode == 0
    assert gets_namespaces(plane)
    assert plane.allowed("front-door", "get", "nodes/proxy")


@pytest.fixture
def prod(plane, tmp_path):
    """The options that choose the lab, in a kubeconfig whose current context is another cluster."""
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["contexts"][0]["name"], config["current-context"] = "prod", "elsewhere"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    return [f"--kubeconfig={tmp_path}/config", "--context=prod"]


@pytest.mark.parametrize("words", [["check"], ["repair", "--dry-run"], ["who-can", "get", "pods"], ["review"]], ids=str)
def test_a_report_names_its_cluster(plane, prod, words):
    name = f"prod (https://127.0.0.1:{plane.port})"
    assert json.loads(command(*words, *prod, "-o", "json").stdout)["cluster"] == name
    done = command(*words, *prod)
    assert f"Cluster: {name}" in done.stdout + done.stderr


def test_a_command_in_json_acts_on_the_same_cluster(plane, prod):
    install_kube_system(plane)
    report = json.loads(command("check", *prod, "-o", "json").stdout)
    [line] = {each["fix"] for each in report["findings"] if each["code"] == "missing-permission"}
    assert command(*shlex.split(line.removeprefix("Run: rbac-repair "))).returncode == 0
    assert gets_namespaces(plane)


def test_a_command_in_an_error_acts_on_the_same_cluster(plane, prod):
    error = command("approve", "abcdef", *prod).stderr
    assert command(*shlex.split(error.partition("rbac-repair requests")[2].join(["requests", ""]))).returncode == 0


def test_a_kubectl_line_acts_on_the_same_cluster(plane, prod):
    everyone = {"kind": "Group", "name": "system:authenticated"}
    plane.apply(binding("everyone", "cluster-admin", everyone))
    [line] = set(re.findall(r"run: kubectl (.*)", command("check", *prod).stdout))
    subprocess.run([plane.bin / "kubectl", *shlex.split(line)], check=True, capture_output=True)
    assert plane.api.get(f"{RBAC}/clusterrolebindings/everyone")["metadata"]["annotations"]
