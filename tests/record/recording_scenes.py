"""What the tests of recording a namespace share. With no node, a test itself does what pods and kubelets would."""

import contextlib
import json
import ssl
import subprocess
import sys

import lab
from access_scenes import namespace
from lab.api import Api
from lab.processes import spawn
from scenes import binding, role

WEB = "/api/v1/namespaces/web"
HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles?labelSelector=rbac-repair/purpose=record"
APP = "system:serviceaccount:web:app"
MAIN = {"name": "main", "image": "app"}


def prepared(full_plane):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app", "namespace": "web"}}
    rules = [
        {"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["users"], "verbs": ["impersonate"]},
    ]
    subject = {"kind": "ServiceAccount", "name": "app", "namespace": "web"}
    full_plane.apply(namespace("web"), account, role("wide", *rules), binding("wide", "wide", subject))
    for path in (f"{WEB}/serviceaccounts/default", f"{WEB}/configmaps/kube-root-ca.crt"):
        lab.eventually(lambda path=path: full_plane.api.request("GET", path)[0] == 200)
    return full_plane


@contextlib.contextmanager
def recording(plane, *options, under=()):
    words = ["record", "-n", "web", "--for", "5m", "--listen", "127.0.0.1", "-y", "-o", "json", *options]
    line = [*under, sys.executable, "-m", "rbac_repair", *words, "--kubeconfig", plane.kubeconfig]
    with spawn(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = []
            while "Recording at" not in "".join(said[-1:]):
                said.append(process.stderr.readline())
                assert said[-1], said
            assert "only through this process" in "".join(said)
            yield process
        finally:
            process.kill()


def start(plane, name, container=MAIN, labels=None, where="web", **spec):
    spec = {"containers": [container], "serviceAccountName": "app" if where == "web" else "default", **spec}
    return plane.api.post(
        f"/api/v1/namespaces/{where}/pods", {"metadata": {"name": name, "labels": labels}, "spec": spec}
    )


def deploy(plane):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [MAIN], "serviceAccountName": "app"}}
    spec = {"replicas": 2, "selector": {"matchLabels": {"a": "b"}}, "template": template}
    plane.api.post("/apis/apps/v1/namespaces/web/deployments", {"metadata": {"name": "app"}, "spec": spec})
    return replicas(plane)


def replicas(plane):
    """The environments of the Deployment's two pods."""
    pods = lab.eventually(lambda: len(p := plane.api.get(f"{WEB}/pods?labelSelector=a=b")["items"]) == 2 and p)
    return [environment(pod) for pod in pods]


def environment(pod, number=0):
    return {each["name"]: each["value"] for each in pod["spec"]["containers"][number].get("env", ())}


def client_of(plane, pod):
    """As an in-cluster client would be set up in that pod."""
    [source] = [each for each in pod["spec"]["volumes"][0]["projected"]["sources"] if "configMap" in each]
    trusted = plane.api.get(f"{WEB}/configmaps/{source['configMap']['name']}")["data"]["ca.crt"]
    assert plane.authority.certificate.read_text() in trusted
    return Api(int(environment(pod)["KUBERNETES_SERVICE_PORT"]), ssl.create_default_context(cadata=trusted))


def bearer(plane, account="web/serviceaccounts/app"):
    return {"Authorization": f"Bearer {plane.api.post(f'/api/v1/namespaces/{account}/token', {})['status']['token']}"}


def left(plane):
    paths = (HOOKS, ROLES, f"{WEB}/configmaps?labelSelector=rbac-repair/purpose=record")
    return [item["metadata"]["name"] for path in paths for item in plane.api.get(path)["items"]]


def ended(process):
    """The exit code and the report, after a signal to end."""
    process.terminate()
    output, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors, errors
    return process.returncode, json.loads(output)


def errors_in(report):
    return {each["code"]: each for each in report["findings"] if each["severity"] == "error"}
