"""The image, built from the Containerfile, as the chart's pod on a real node."""

import base64
import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest

import image_building
import lab
import rbac_repair
from access_scenes import namespace
from charting import ACCOUNT, CHART, NAMESPACE, RELEASE, Helm, asked, refused, restricted_namespace
from lab import eventually
from rbac_repair.usage.cluster_record import read_usage
from rbac_repair.usage.pure.tally import Selection
from scenes import ALL_NODES, COREDNS, NAMESPACES, RBAC, binding, role, run, user

pytestmark = [pytest.mark.matrix, pytest.mark.node]

POD = f"/api/v1/namespaces/{NAMESPACE}/pods/{RELEASE}-0"
GRANTS = f"{RBAC}/clusterrolebindings?labelSelector=rbac-repair/purpose=grant"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if reason := lab.why_no_node():
        pytest.skip(reason)
    archive = image_building.build(tmp_path_factory.mktemp("image") / "image.tar")
    yield archive
    archive.unlink()


@pytest.fixture
def cluster(node_lab, image):
    """Pods can start, but CoreDNS has no role, and so nothing resolves."""
    cluster = node_lab("RBAC,Node")
    cluster.load_image(shutil.copy(image, cluster.folder))
    cluster.apply(restricted_namespace(), namespace("web"), role("cni", NAMESPACES), binding("cni", "cni", ALL_NODES))
    cluster.apply(binding("logs", "system:kubelet-api-admin", user(lab.commands.KUBELET_CLIENT)))
    yield cluster
    print(cluster.kubectl("logs", "-n", NAMESPACE, f"{RELEASE}-0", check=False).stdout)


def deploy(cluster, home, **values):
    """Returns the chart's notes, once the new pod is ready."""
    words = ("upgrade", "--install", RELEASE, CHART, "--wait", "--timeout=120s")
    return Helm(home, cluster.kubeconfig).run(*words, imagePullPolicy="Never", **values)


def follow_the_notes(cluster, notes):
    script = re.search(r"^\(umask.*?^END\n", notes, re.MULTILINE | re.DOTALL)[0]
    path = f"{cluster.bin}{os.pathsep}{os.defpath}"
    environment = {"PATH": path, "KUBECONFIG": cluster.kubeconfig, "HOME": cluster.folder}
    subprocess.run(["sh", "-ec", script], cwd=cluster.folder, env=environment, check=True)
    flags = dict(
        re.findall(r"^  --(audit-webhook\S+)=(\S+)", notes.replace("/etc/kubernetes", str(cluster.folder)), re.M)
    )
    cluster.restart_with(flags)


def reaches_the_record(cluster, who):
    """An API server drops a batch that it cannot deliver, so the request is made again and again."""

    def is_recorded():
        cluster.api_for(who).request("GET", "/api/v1/namespaces/web/pods")
        return who in recorded_users(cluster)

    return eventually(is_recorded, 90, what=f"{who}'s request to be recorded")


def recorded_users(cluster):
    with rbac_repair.connect(cluster.kubeconfig) as connection:
        record = read_usage(connection, Selection())
    return {event.request.user for event in record.events} if record else set()


def has_checked(cluster):
    status, text = cluster.api.request("GET", f"{POD}:8080/proxy/metrics")
    return (
        status == 200 and re.search(r"^rbac_repair_last_check_timestamp_seconds\S* [1-9]", text, re.MULTILINE) and text
    )


def secret(name, **files):
    data = {key.replace("_", "."): base64.b64encode(path.read_bytes()).decode() for key, path in files.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": NAMESPACE}, "data": data}


def test_the_image_runs_as_nobody_special_and_holds_only_pinned_packages_and_nothing_of_the_build(image):
    with tarfile.open(image) as archive:
        [manifest] = json.load(archive.extractfile("manifest.json"))
        config = archive.extractfile(manifest["Config"]).read().decode()
        with tarfile.open(fileobj=archive.extractfile(manifest["Layers"][-1])) as layer:
            names = layer.getnames()
    assert json.loads(config)["config"]["User"] == "65532:65532"
    assert "PIP_" not in config
    assert image_building.WHEELS not in config
    assert {name for name in names if not name.startswith("opt/rbac-repair")} <= {"opt"}
    found = (re.search(r"/site-packages/([^/]+)-([^/-]+)\.dist-info$", name) for name in names)
    installed = {f"{each[1].lower().replace('_', '-')}=={each[2]}" for each in found if each}
    pinned = set((image_building.CHECKOUT / "requirements/charm.txt").read_text().split())
    assert [each.partition("==")[0] for each in installed - pinned] == ["rbac-repair"]


def test_the_pod_keeps_the_record_and_changes_permissions_only_once_it_is_allowed_to(cluster, tmp_path):
    run(rbac_repair.grant, cluster, subject="jo", clusterrole="view", ttl=1, despite="no-timer", allow_risky=True)
    notes = deploy(cluster, tmp_path)
    assert "rbac_repair_overdue_grants 1" in eventually(lambda: has_checked(cluster), 60)
    follow_the_notes(cluster, notes)
    reaches_the_record(cluster, "ann")
    assert cluster.allowed("jo", "list", "pods")
    assert {each.name.rpartition("-")[0] for each in cluster.writes_since(0, ACCOUNT)} == {
        "rbac-repair-usage-rbac-repair"
    }

    # The API server still has the first credentials.
    deploy(cluster, tmp_path, allowChanges=True, repair=True)
    eventually(lambda: not cluster.api.get(GRANTS)["items"], 60, what="the grant to end")
    reaches_the_record(cluster, "bob")
    assert "ann" in recorded_users(cluster)
    eventually(lambda: "bob" in str(run(rbac_repair.list_requests, cluster).rows), 90, what="a request to be filed")
    eventually(lambda: cluster.allowed(COREDNS, "list", "services"), 60, what="CoreDNS to get its role")
    eventually(lambda: has_checked(cluster), 60)

    # Certificates of one's own, in place of the token, and through a node port.
    (cluster.folder / "own").mkdir()
    authority = lab.pki.Authority(cluster.folder / "own")
    certificate, key = authority.issue("watcher", hosts=[f"{RELEASE}.{NAMESPACE}.svc"])
    cluster.apply(secret("own", tls_crt=certificate, tls_key=key, ca_crt=authority.certificate))
    for file in authority.issue("sender"):
        shutil.copy(file, cluster.folder / f"sender{file.suffix}")
    values = {"webhook": {"tlsSecret": "own", "clientCASecret": "own"}, "service": {"type": "NodePort"}}
    follow_the_notes(cluster, deploy(cluster, tmp_path, **values))
    reaches_the_record(cluster, "cy")

    assert cluster.api.get(POD)["status"]["containerStatuses"][0]["restartCount"] == 0
    events = cluster.events_since(0, ACCOUNT)
    print(sorted(asked(events)))
    assert refused(events) == []
