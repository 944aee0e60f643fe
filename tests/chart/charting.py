"""The project's chart under real Helm, and what its account asks of the API server."""

import json
import os
import re
import subprocess
from pathlib import Path

import yaml

import lab
from image_building import IMAGE

CHART = Path(__file__).parents[2] / "charts/rbac-repair"
RELEASE, NAMESPACE = "rbac-repair", "watcher"
ACCOUNT = f"system:serviceaccount:{NAMESPACE}:{RELEASE}"
HELM_3, HELM_4 = "3.19.0", "4.2.0"


class Helm:
    def __init__(self, home, kubeconfig=None, version=HELM_3):
        self._program = lab.programs.prefix(f"kubernetes-helm=={version}") / "bin/helm"
        self._values = home / "values.json"
        self._environment = {"HOME": str(home), "KUBECONFIG": str(kubeconfig or home / "no-cluster")}

    def attempt(self, *words, namespace=NAMESPACE, **values):
        self._values.write_text(json.dumps({"image": IMAGE} | values))
        command = [self._program, *words, "--namespace", namespace, "--values", self._values]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True, timeout=300)

    def run(self, *words, **values):
        done = self.attempt(*words, **values)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def render(self, **values):
        return list(filter(None, yaml.safe_load_all(self.run("template", RELEASE, CHART, **values))))


def write_webhook_file(plane, notes):
    """Runs the command in the chart's notes as printed, in the plane's folder."""
    script = re.search(r"^\(umask.*?^END\n", notes, re.MULTILINE | re.DOTALL)[0]
    environment = {"PATH": f"{plane.bin}{os.pathsep}{os.defpath}", "KUBECONFIG": plane.kubeconfig, "HOME": plane.folder}
    subprocess.run(["sh", "-ec", script], cwd=plane.folder, env=environment, check=True)
    return plane.folder / "audit-webhook.yaml"


def of_kind(objects, *kinds):
    return [obj for obj in objects if obj["kind"] in kinds]


def pod_spec(objects):
    [workload] = of_kind(objects, "StatefulSet")
    return workload["spec"]["template"]["spec"]


def restricted_namespace():
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}


def refused(events):
    """By the authorizer, or by the check against escalation, which comes after it."""
    return [(each["verb"], each["requestURI"]) for each in events if each["responseStatus"]["code"] == 403]


def asked(events):
    """Verbs and resources."""
    targets = ((each["verb"], each["objectRef"]) for each in events if "objectRef" in each)
    return {(verb, "/".join(filter(None, (ref["resource"], ref.get("subresource"))))) for verb, ref in targets}


def granted(objects):
    rules = [rule for obj in objects for rule in obj.get("rules", ())]
    return {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule.get("resources", ())}
