"""The commands and programs in the docs, run as they stand against a real API server."""

import gzip
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

import lab
import rbac_repair
from narrow_scenes import day_log, wide_binding
from scenes import command, dead_webhook, group_workaround, install_kube_system, run
from timer_scenes import run_timer

ROOT = Path(__file__).parents[2]
# Juju's need a controller. The rest install the project or run these tests, which CI and test_shipping.py do.
NOT_RUN = ("juju ", "make ", "pip ")
REPORTING = re.compile(r"rbac-repair (check|audit|explain|preflight|can-i|undo --dry-run)")
REFUSAL = 'pods is forbidden: User "{}" cannot list resource "pods" in API group "" in the namespace "web"\n'
MANIFEST = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: web}\n"


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(text) for _, text in found]


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if not line.startswith(NOT_RUN)]


def programs(page):
    return [block for block in blocks(page, "python") if block.startswith("import ")]


PAGES = [page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if commands(page) or programs(page)]


def furnish(plane, folder):
    """The cluster and the files that the examples speak of."""
    run_timer(plane)
    install_kube_system(plane)
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "web"}})
    plane.api_for("system:serviceaccount:ci:runner").request("GET", "/api/v1/namespaces/web/pods")
    lab.eventually(lambda: plane.events_since(0, "system:serviceaccount:ci:runner"))
    files = {
        "app.yaml": MANIFEST,
        "addon.yaml": MANIFEST,
        "audit.log": plane.audit_log.read_text(),
        "audit-logs/audit.log": plane.audit_log.read_text(),
        "audit-policy.yaml": "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n",
        "chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
        "chart/templates/settings.yaml": MANIFEST.replace("settings", '"{{ .Release.Name }}"'),
        "overlays/prod/kustomization.yaml": "configMapGenerator: [{name: settings, literals: [a=1]}]\n",
        "operator": "#!/bin/sh\nkubectl get pods -n web\nexit 0\n",
        "operator.log": REFUSAL.format("ann"),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "operator").chmod(0o755)
    (folder / "operator.log.gz").write_bytes(gzip.compress(files["operator.log"].encode()))
    shutil.copy(plane.kubeconfig_for("ci"), folder / "ci.conf")


def with_id(plane, line):
    """The line with a real grant's or request's ID in it."""
    if "revoke" in line:
        return line.replace(" ID", f" {run(rbac_repair.list_grants, plane).rows[0]['id']}")
    command("explain", "--file-requests", REFUSAL.format(line.split()[1]), kubeconfig=plane.kubeconfig)
    return line.replace(" ID", f" {run(rbac_repair.list_requests, plane).rows[0]['id']}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(plane, tmp_path, page):
    furnish(plane, tmp_path)
    folders = [Path(sys.executable).parent, plane.bin, lab.programs.prefix("kubernetes-helm") / "bin", os.defpath]
    environment = {"PATH": os.pathsep.join(map(str, folders)), "KUBECONFIG": plane.kubeconfig, "HOME": tmp_path}
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True, "input": "", "timeout": 200}
    for line in commands(page):
        if line == "rbac-repair reset-roles --dry-run":
            group_workaround(plane)
        if line.startswith("rbac-repair narrow") and line.endswith("--dry-run"):
            plane.apply(wide_binding(name="permissive-binding"))
            (tmp_path / "logs").mkdir()
            day_log(tmp_path / "logs")
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", with_id(plane, line) if " ID" in line else line], **options
        )
        assert done.returncode in ((0, 1) if REPORTING.match(line) else (0,)), (line, done.stdout, done.stderr)
        assert "Traceback" not in done.stderr, (line, done.stderr)
    for program in programs(page):
        done = subprocess.run([sys.executable, "-c", program], **options)
        assert done.returncode == 0, done.stderr


def test_the_least_role_for_check_is_enough_and_each_permission_in_it_is_used(plane):
    objects = list(yaml.safe_load_all(blocks(ROOT / "SECURITY.md", "yaml")[0]))
    install_kube_system(plane)
    stage_stuck_pod_and_webhook(plane)
    plane.apply(objects)
    checker, mark = plane.kubeconfig_for("rbac-checker"), plane.mark()
    assert run(rbac_repair.check, plane, kubeconfig=checker) == run(rbac_repair.check, plane)

    events = [event for event in plane.events_since(mark, "rbac-checker") if "objectRef" in event]
    assert [event["requestURI"] for event in events if event["responseStatus"]["code"] == 403] == []
    used = {(e["verb"], "/".join(filter(None, map(e["objectRef"].get, ("resource", "subresource"))))) for e in events}
    rules = [rule for obj in objects for rule in obj.get("rules", ())]
    assert {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]} <= used


def test_a_role_without_statefulsets_still_checks_and_says_what_it_missed(plane):
    objects = list(yaml.safe_load_all(blocks(ROOT / "SECURITY.md", "yaml")[0]))
    for rule in (rule for obj in objects for rule in obj.get("rules", ())):
        rule["resources"] = [each for each in rule["resources"] if each != "statefulsets"]
    plane.apply(objects)
    report = run(rbac_repair.check, plane, kubeconfig=plane.kubeconfig_for("rbac-checker"))
    assert [each.code for each in report.findings if each.severity != "info"] == ["unread"]


def stage_stuck_pod_and_webhook(plane):
    """What makes check read events, logs and webhooks. With no node, the pod's status is written by hand."""
    for name, status in (
        ("pending", {}),
        ("crashing", {"phase": "Running", "containerStatuses": [{"name": "main", "state": {"running": {}}}]}),
    ):
        metadata, spec = (
            {"name": name, "namespace": "kube-system"},
            {"nodeName": "n1", "containers": [{"name": "main", "image": "app"}]},
        )
        [pod] = plane.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        plane.api.patch(f"{plane.api.path_of(pod)}/status", {"status": status})
    counts = {"observedGeneration": 1, "replicas": 0}
    plane.api.patch("/apis/apps/v1/namespaces/kube-system/deployments/coredns/status", {"status": counts})
    plane.apply(dead_webhook("pods", service="kube-dns"))
