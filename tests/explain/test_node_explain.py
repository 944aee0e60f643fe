"""One cluster with a real kubelet serves these tests, which run in order."""

import pytest

import lab
import rbac_repair

pytestmark = [pytest.mark.node, pytest.mark.matrix]

MIGRATOR = "system:serviceaccount:default:migrator"
TIMEOUT = "dial tcp 10.152.183.1:443: i/o timeout"


@pytest.fixture(scope="module")
def node():
    with lab.NodeLab("RBAC,Node") as cluster:
        yield cluster


def explained(node, reply):
    body = reply[1]
    with rbac_repair.connect(node.kubeconfig) as cluster:
        return rbac_repair.explain(
            body if isinstance(body, str) else body["message"], cluster=cluster, allow_risky=True
        )


def check(node):
    with rbac_repair.connect(node.kubeconfig) as cluster:
        return rbac_repair.check(cluster).findings


def stuck(node, name, words):
    def found():
        about = (each for each in check(node) if each.details.get("pod", "").startswith(name))
        return next((each for each in about if words in each.message), None)

    return lab.eventually(found, 90, what=f"{name} to be explained with {words!r}")


def test_a_sandbox_that_the_node_may_not_set_up_is_traced_to_its_permission(node):
    lab.eventually(node.failed_sandboxes, 90)
    finding = stuck(node, "coredns", 'its node cannot get namespaces "kube-system"')
    assert (finding.severity, finding.evidence, finding.fix) == ("error", "confirmed", "Run: rbac-repair repair")

    node.apply(rbac_repair.explain(node.failed_sandboxes()).objects)
    finding = stuck(node, "coredns", "coredns cannot")
    assert (finding.severity, finding.details["cause"]) == ("error", "rbac")
    assert any(each.code == "unread" and "logs" in each.message for each in check(node))


def test_each_hop_of_a_request_for_logs_is_named_and_its_grant_lets_it_through(node):
    (pod,) = (pod for pod in node.pods() if pod["metadata"]["name"].startswith("coredns"))
    call = ("GET", f"/api/v1/namespaces/kube-system/pods/{pod['metadata']['name']}/log")
    migrator = node.api_for(MIGRATOR, [])
    for code, hop, user in [
        ("missing-permission", "api-server", MIGRATOR),
        ("kubelet-access", "kubelet", "system:kube-apiserver"),
    ]:
        report = explained(node, migrator.request(*call))
        finding = report.findings[0]
        assert (finding.code, finding.details["hop"], finding.request.user) == (code, hop, user)
        node.apply(report.objects)
    lab.eventually(lambda: migrator.request(*call)[0] == 200)


def test_a_checkpoint_needs_the_right_path_and_then_a_grant_at_each_hop(node):
    node.kubectl(
        "create", "clusterrolebinding", "k", "--clusterrole=system:kubelet-api-admin", "--user=system:kube-apiserver"
    )
    migrator = node.api_for(MIGRATOR, [])
    path = f"/api/v1/nodes/{node.node_name}/proxy/checkpoint/web/app/main"
    malformed = explained(node, migrator.request("POST", f"/http:/localhost:8080{path}"))
    (finding,) = malformed.findings
    assert (finding.code, finding.details["correct_path"], malformed.objects) == ("malformed-path", path, ())

    for foreseen, user in zip(finding.details["will_need"], (MIGRATOR, "system:kube-apiserver"), strict=True):
        report = explained(node, migrator.request("POST", path))
        request = report.findings[0].request
        assert (request.user, request.verb, request.subresource) == (user, foreseen["verb"], foreseen["subresource"])
        node.apply(report.objects)
    # There is no such pod to checkpoint, which only an authorized caller is told.
    lab.eventually(lambda: migrator.request("POST", path)[0] == 404)


def test_real_pods_are_explained_from_their_status_and_their_logs(node):
    def start(name, spec=None, **container):
        main = {"name": "main", "image": lab.images.BUSYBOX, "imagePullPolicy": "Never"} | container
        node.start_pod(name=name, namespace="kube-system", containers=[main], restartPolicy="Always", **(spec or {}))

    start("no-image", image="example/absent")
    start("no-node", {"nodeSelector": {"barn": "none"}})
    # A stand-in for CoreDNS behind a broken Calico: it only prints the line.
    start("timing-out", command=["sh", "-c", f"echo '{TIMEOUT}'; exit 1"])
    assert stuck(node, "no-image", "ErrImageNeverPull").details["cause"] == "image"
    assert stuck(node, "no-node", "affinity or selectors").details["cause"] == "scheduling"
    assert stuck(node, "timing-out", "calico-kube-controllers cannot").severity == "error"
