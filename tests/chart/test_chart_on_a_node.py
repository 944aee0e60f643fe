"""The image, built from the Containerfile, as the chart's pod on a real node."""

import base64
import json
import re
import shutil
import tarfile

import pytest

import image_building
import lab
import rbac_repair
from access_scenes import namespace
from audit_samples import allowed, hours_ago, lines
from charting import ACCOUNT, CHART, NAMESPACE, RELEASE, Helm, refused, restricted_namespace, write_webhook_file
from lab import eventually
from rbac_repair.changes.probation import store as probation
from rbac_repair.usage.cluster_record import read_usage
from rbac_repair.usage.pure.tally import Selection
from scenes import ALL_NODES, COREDNS, NAMESPACES, RBAC, binding, delete, role, run, user

pytestmark = [pytest.mark.matrix, pytest.mark.node]

POD = f"/api/v1/namespaces/{NAMESPACE}/pods/{RELEASE}-0"
GRANTS = f"{RBAC}/clusterrolebindings?labelSelector=rbac-repair/purpose=grant"
CREDENTIALS = f"/api/v1/namespaces/{NAMESPACE}/secrets/{RELEASE}-webhook"
PODS = "/api/v1/namespaces/web/pods"
SHIPPER = """
import http.client, pathlib, ssl, sys
host, ca, token, body = sys.argv[1:]
connection = http.client.HTTPSConnection(host, timeout=30, context=ssl.create_default_context(cadata=ca))
connection.request("POST", "/", body.encode(), {"Authorization": f"Bearer {token}"})
pathlib.Path("/dev/termination-log").write_text(str(connection.getresponse().status))
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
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
    """Returns the IDs of the requests made meanwhile: in its first moments an API server refuses what RBAC allows."""
    write_webhook_file(cluster, notes)
    flags = re.findall(r"^  --(audit-webhook\S+)=(\S+)", notes.replace("/etc/kubernetes", str(cluster.folder)), re.M)
    mark = cluster.mark()
    cluster.restart_with(dict(flags))
    return {event["auditID"] for event in cluster.events_since(mark, ACCOUNT)}


def ship(cluster, events, token):
    """A stand-in for a log shipper, in a pod, set up as the manual says. Returns the status of the reply."""
    ca = cluster.api.get(CREDENTIALS)["data"]["ca.crt"]
    command = ["python", "-c", SHIPPER, f"{RELEASE}.{NAMESPACE}.svc", decoded(ca), token, lines(events)]
    container = {"name": "main", "image": image_building.IMAGE, "imagePullPolicy": "Never", "command": command}
    return cluster.run_pod("", containers=[container | {"terminationMessagePolicy": "FallbackToLogsOnError"}])


def decoded(text):
    return base64.b64decode(text).decode()


def remove_under_probation(cluster, obj):
    [stored] = cluster.apply(obj)
    with rbac_repair.connect(cluster.kubeconfig) as connection:
        probation.begin(connection, [stored], connection.read_policy(), seconds=3600, backup="none")
    delete(cluster, f"clusterrolebindings/{obj['metadata']['name']}")


def reaches_the_record(cluster, who):
    """An API server drops a batch that it cannot deliver, so the request is made again and again."""

    def is_recorded():
        cluster.api_for(who).request("GET", PODS)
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


def test_the_image_is_not_root_and_holds_only_pinned_packages_and_nothing_of_the_build(image):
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
    # A pod that cannot start must not hold up the upgrade that mends it.
    Helm(tmp_path, cluster.kubeconfig).run(
        "install", RELEASE, CHART, image="lab.invalid/typo:1", imagePullPolicy="Never"
    )
    eventually(lambda: "ErrImageNeverPull" in str(cluster.api.request("GET", POD)), 60)
    notes = deploy(cluster, tmp_path)
    assert "rbac_repair_overdue_grants 1" in eventually(lambda: has_checked(cluster), 60)
    at_restarts = follow_the_notes(cluster, notes)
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

    cluster.apply(role("pod-reader", {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}))
    remove_under_probation(cluster, binding("dee", "pod-reader", user("dee")))
    assert cluster.api_for("dee").request("GET", PODS)[0] == 403
    eventually(lambda: cluster.api_for("dee").request("GET", PODS)[0] == 200, 60, what="probation to give back")

    eventually(cluster.system_is_ready, 90)
    assert cluster.resolve()
    token = decoded(cluster.api.get(CREDENTIALS)["data"]["token"])
    assert ship(cluster, [allowed("stranger", "list", PODS, stageTimestamp=hours_ago(0))], token[::-1]) == "401"
    assert ship(cluster, [allowed("shipped", "list", PODS, stageTimestamp=hours_ago(0))], token) == "200"
    assert "stranger" not in eventually(lambda: "shipped" in (users := recorded_users(cluster)) and users, 90)

    # Certificates of one's own, in place of the token, and through a node port.
    (cluster.folder / "own").mkdir()
    authority = lab.pki.Authority(cluster.folder / "own")
    certificate, key = authority.issue("watcher", hosts=[f"{RELEASE}.{NAMESPACE}.svc"])
    cluster.apply(secret("own", tls_crt=certificate, tls_key=key, ca_crt=authority.certificate))
    for file in authority.issue("sender"):
        shutil.copy(file, cluster.folder / f"sender{file.suffix}")
    values = {"webhook": {"tlsSecret": "own", "clientCASecret": "own"}, "service": {"type": "NodePort"}}
    at_restarts |= follow_the_notes(cluster, deploy(cluster, tmp_path, allowChanges=True, **values))
    reaches_the_record(cluster, "cy")

    assert cluster.api.get(POD)["status"]["containerStatuses"][0]["restartCount"] == 0
    assert refused(each for each in cluster.events_since(0, ACCOUNT) if each["auditID"] not in at_restarts) == []
