"""Real CoreDNS as a tenant's Deployment, recorded through the injected relay. The command runs in the lab's network."""

import subprocess
import sys

import pytest
import yaml

import lab
from access_scenes import namespace
from lab.node import KUBE_SYSTEM, is_ready
from lab.node_config import ADDRESS
from lab.processes import spawn
from scenes import binding

pytestmark = [pytest.mark.node, pytest.mark.matrix]

ACCOUNT = "system:serviceaccount:tenant:coredns"
NAME = "kubernetes.default.svc.cluster.local"
NO_TOKEN = f"""
import http.client, ssl
relay = http.client.HTTPSConnection("{ADDRESS}", 8443, context=ssl._create_unverified_context())
relay.request("GET", "/version")
print(relay.getresponse().status)
"""


def ours(cluster, *words):
    return cluster.sandbox.in_network([sys.executable, "-m", "rbac_repair", *words, "--kubeconfig", cluster.kubeconfig])


def start_recording(cluster, *options):
    line = ours(
        cluster, "record", "--namespace", "tenant", "--for", "30m", "--listen", f"{ADDRESS}:8443", "--yes", *options
    )
    process = spawn(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert any(each.startswith("Recording at") for each in process.stderr)
    return process


def ready_dns(cluster, *, relayed):
    def found():
        pods = [p for p in cluster.pods("tenant") if is_ready(p) and ("env" in p["spec"]["containers"][0]) == relayed]
        return len(pods) == 2 and pods[0]

    return lab.eventually(found, 180, what="the tenant's CoreDNS to be Ready")


def test_coredns_works_with_only_the_recorded_role_and_pods_start_after_a_hard_kill(node_lab):
    cluster = node_lab("RBAC,Node")
    cluster.api.delete("/apis/apps/v1/namespaces/kube-system/deployments")
    subprocess.run(ours(cluster, "repair", "--cni", "calico"), capture_output=True, timeout=120, check=False)
    wide = binding("wide", "cluster-admin", {"kind": "ServiceAccount", "name": "coredns", "namespace": "tenant"})
    cluster.apply(namespace("tenant"), wide)
    lab.eventually(
        lambda: cluster.api.request("GET", "/api/v1/namespaces/tenant/configmaps/kube-root-ca.crt")[0] == 200
    )
    objects = [obj for obj in yaml.safe_load_all(KUBE_SYSTEM.read_text()) if obj["metadata"]["name"] == "coredns"]
    objects[-1]["spec"]["replicas"] = 2

    process = start_recording(cluster, "--despite", "incomplete")
    try:
        cluster.apply([obj | {"metadata": obj["metadata"] | {"namespace": "tenant"}} for obj in objects])
        ready_dns(cluster, relayed=True)
        tokenless = cluster.sandbox.in_network([sys.executable, "-c", NO_TOKEN])
        assert subprocess.check_output(tokenless, text=True, timeout=60) == "401\n"
        process.terminate()
        printed, said = process.communicate(timeout=180)
    finally:
        process.kill()
    assert process.returncode == 0, said
    # The second pod went only once the first had a Ready replacement.
    assert any(map(is_ready, cluster.pods("tenant")))

    cluster.api.delete(cluster.api.path_of(wide))
    cluster.apply(printed)
    rules = [rule for obj in yaml.safe_load_all(printed) for rule in obj.get("rules", ())]
    assert {verb for rule in rules for verb in rule["verbs"]} <= {"get", "list", "watch"}
    assert {name for rule in rules for name in rule["resources"]} == {"endpointslices", "namespaces", "services"}
    mark = cluster.mark()
    cluster.recreate_pods("tenant")
    address = ready_dns(cluster, relayed=False)["status"]["podIP"]
    lookup = f"for try in $(seq 15); do timeout 2 nslookup -type=a {NAME} {address} && break; sleep 1; done"
    assert "Address: 10.152.183.1\n" in cluster.run_pod(lookup, timeout=120)
    assert {event["responseStatus"]["code"] for event in cluster.events_since(mark, ACCOUNT)} == {200}

    with start_recording(cluster) as process:
        process.kill()
    assert cluster.run_pod("echo $KUBERNETES_SERVICE_HOST", namespace="tenant", timeout=120) == "10.152.183.1\n"
    checked = subprocess.run(ours(cluster, "check"), capture_output=True, text=True, timeout=120, check=False)
    assert "A recording of namespace tenant was killed" in checked.stdout
