"""These control planes have no kubelet, so the tests write the statuses and events that one would."""

import pytest

import lab
import rbac_repair
from rbac_repair.diagnosis.stuck_pods import MOST_INSPECTED
from rbac_repair.kube.webhooks import read_webhooks

PODS = "/api/v1/namespaces/kube-system/pods"
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "dead"}, "spec": {"ports": [{"port": 443}]}}
NAMESPACES = (
    'failed to set up sandbox: token=hunter2 namespaces "kube-system" is forbidden: User "system:node:n1" cannot get'
    ' resource "namespaces" in API group "" in the namespace "kube-system"'
)
TIMEOUT = (
    'Failed to list *v1.Service: Get "https://10.152.183.1:443/api/v1/services": dial tcp 10.152.183.1:443: i/o timeout'
)


def stage(plane, name, state, last_words=None, **spec):
    spec = {
        "nodeName": "n1",
        "serviceAccountName": "app",
        "containers": [{"name": "main", "image": "example/app"}],
    } | spec
    plane.api.post(PODS, {"metadata": {"name": name}, "spec": spec})
    container = {"name": "main", "image": "example/app", "ready": False, "state": {"waiting": {"reason": state}}}
    if last_words is not None:
        container["lastState"] = {"terminated": {"exitCode": 1, "message": last_words}}
    status = {"phase": "Pending" if last_words is None else "Running", "containerStatuses": [container]}
    return plane.api.patch(f"{PODS}/{name}/status", {"status": status})


def warn(plane, pod, reason, message, minute=0):
    event = {
        "metadata": {"generateName": "event-"},
        "involvedObject": {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "lastTimestamp": f"2031-01-02T03:{minute:02}:00Z",
    }
    plane.api.post("/api/v1/namespaces/kube-system/events", event)


def check(kubeconfig):
    with rbac_repair.connect(kubeconfig) as cluster:
        return rbac_repair.check(cluster)


def stuck(plane):
    return {each.details["pod"]: each for each in check(plane.kubeconfig).findings if "pod" in each.details}


def webhook(configuration, name, service, policy="Fail"):
    entry = {
        "name": name,
        "clientConfig": {"service": {"namespace": "default", "name": service}},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        "failurePolicy": policy,
        "sideEffects": "None",
        "timeoutSeconds": 1,
        "admissionReviewVersions": ["v1"],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    return kind | {"metadata": {"name": configuration}, "webhooks": [entry]}


def test_image_scheduling_network_and_volume_faults_are_told_apart_and_are_warnings(plane):
    warn(plane, stage(plane, "image", "ImagePullBackOff"), "FailedCreatePodSandBox", NAMESPACES)
    warn(plane, stage(plane, "network", "ContainerCreating"), "FailedCreatePodSandBox", "no addresses left")
    warn(plane, stage(plane, "volume", "ContainerCreating"), "FailedMount", 'secret "hay" not found')
    stage(plane, "scheduling", "", nodeName="")
    unschedulable = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes: 3 Insufficient cpu."}
    plane.api.patch(f"{PODS}/scheduling/status", {"status": {"conditions": [unschedulable]}})
    stage(plane, "credentials", "CrashLoopBackOff", "Failed to list *v1.Pod: Unauthorized")
    stage(plane, "unknown", "CrashLoopBackOff", "panic: hunter2")

    found = stuck(plane)
    assert len(found) == 6
    assert {name: (each.details["cause"], each.severity) for name, each in found.items()} == {
        name: (name, "warning") for name in found
    }
    assert "too little CPU" in found["scheduling"].details["reason"]
    assert "hunter2" not in str(found)


def test_a_refusal_in_an_event_is_an_error_only_while_it_stands(plane):
    pod = stage(plane, "app", "ContainerCreating")
    warn(plane, pod, "FailedCreatePodSandBox", NAMESPACES, minute=1)
    warn(plane, pod, "FailedMount", "timed out")
    finding = stuck(plane)["app"]
    assert (finding.severity, finding.evidence, finding.details["cause"]) == ("error", "confirmed", "rbac")
    assert finding.details["reason"].startswith("its node cannot get namespaces")
    assert "hunter2" not in str(finding)

    plane.apply(rbac_repair.explain(NAMESPACES).objects)
    finding = stuck(plane)["app"]
    assert (finding.severity, "allowed now" in finding.details["reason"]) == ("warning", True)


def test_a_log_counts_only_for_what_the_pod_itself_was_refused(plane):
    text = (
        'User "system:serviceaccount:kube-system:app" cannot list resource "nodes" in API group "" at the cluster scope'
    )
    stage(plane, "own", "CrashLoopBackOff", text)
    stage(plane, "hearsay", "CrashLoopBackOff", text, serviceAccountName="other")
    assert {name: each.severity for name, each in stuck(plane).items()} == {"own": "error", "hearsay": "warning"}


def test_a_timeout_points_to_the_network_plugins_controller_while_that_lacks_permissions(plane):
    plane.apply(lab.node.KUBE_SYSTEM.read_text())
    stage(plane, "coredns-1", "CrashLoopBackOff", TIMEOUT, serviceAccountName="coredns")
    stage(plane, "on-the-host", "CrashLoopBackOff", TIMEOUT, hostNetwork=True)
    found = stuck(plane)
    assert found["coredns-1"].severity == "error"
    assert found["coredns-1"].details["reason"].startswith("calico-kube-controllers cannot")
    assert found["on-the-host"].details["cause"] == "network"

    with rbac_repair.connect(plane.kubeconfig) as cluster:
        rbac_repair.repair(cluster)
    finding = stuck(plane)["coredns-1"]
    assert (finding.severity, finding.details["cause"]) == ("warning", "network")


def test_under_always_allow_no_pod_is_stuck_because_of_rbac(permissive_plane):
    permissive_plane.apply(lab.node.KUBE_SYSTEM.read_text())
    warn(permissive_plane, stage(permissive_plane, "old", "ContainerCreating"), "FailedCreatePodSandBox", NAMESPACES)
    stage(permissive_plane, "slow", "CrashLoopBackOff", TIMEOUT)
    assert [each.severity for each in stuck(permissive_plane).values()] == ["warning", "warning"]


def test_the_reads_are_bounded_however_many_pods_are_unready(plane):
    for number in range(5 * MOST_INSPECTED):
        stage(plane, f"app-{number}", "ContainerCreating")
    mark = plane.mark()
    assert len(stuck(plane)) == 5 * MOST_INSPECTED
    assert 0 < sum("/events" in event["requestURI"] for event in plane.events_since(mark)) <= MOST_INSPECTED


def test_events_and_logs_that_cannot_be_read_are_warnings(plane):
    stage(plane, "starting", "ContainerCreating")
    stage(plane, "crashing", "CrashLoopBackOff", "")
    rules = [
        {"apiGroups": [""], "resources": ["pods", "configmaps", "nodes"], "verbs": ["get", "list"]},
        {
            "apiGroups": ["apps", "rbac.authorization.k8s.io", "authorization.k8s.io"],
            "resources": ["*"],
            "verbs": ["*"],
        },
    ]
    plane.apply(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": "few"},
            "rules": rules,
        }
    )
    plane.kubectl("create", "clusterrolebinding", "few", "--clusterrole=few", "--user=ann")
    plane.settle()
    report = check(plane.kubeconfig_for("ann", []))
    unread = " ".join(each.message for each in report.findings if each.code == "unread")
    assert (report.ok, "Some events" in unread, "Some logs" in unread) == (True, True, True)


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet"])
def test_a_dead_webhook_is_named_with_its_configuration_policy_endpoints_and_place(full_plane, kind):
    plane = full_plane
    plane.apply([SERVICE, webhook("b-strict", "strict.example.com", "dead")])
    plane.apply([webhook("a-lenient", "lenient.example.com", "gone", "Ignore")])
    plane.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}})
    spec = {"containers": [{"name": "main", "image": "example/app"}], "tolerations": [{"operator": "Exists"}]}
    trial = ("POST", f"{PODS}?dryRun=All", {"metadata": {"name": "trial"}, "spec": spec})
    text = lab.eventually(lambda: (reply := plane.api.request(*trial))[0] == 500 and reply[1]["message"])
    template = {
        "selector": {"matchLabels": {"app": "a"}},
        "template": {"metadata": {"labels": {"app": "a"}}, "spec": spec},
    }
    plane.apply(
        {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": "app", "namespace": "kube-system"},
            "spec": template,
        }
    )

    def from_the_controller():
        found = stuck(plane).get("app")
        return found and found.evidence == "confirmed" and "webhook" in found.message and found

    finding = lab.eventually(from_the_controller)
    assert (finding.code, finding.severity, finding.details["cause"]) == ("pod-missing", "warning", "admission")
    for fact in ("MutatingWebhookConfiguration b-strict", "policy Fail", "number 2 of 2", "default/dead has no ready"):
        assert fact in finding.message

    with rbac_repair.connect(plane.kubeconfig) as cluster:
        (explained,) = rbac_repair.explain(text, cluster=cluster).findings
    (hook,) = explained.details["webhooks"]
    assert (explained.code, hook["configuration"], hook["has_endpoints"]) == ("admission", "b-strict", False)


def test_a_webhook_has_endpoints_only_while_one_is_ready(plane):
    """No pod is created here, so the webhook is never called."""

    def has_endpoints(key):
        subsets = [{key: [{"ip": "192.0.2.7"}], "ports": [{"port": 1}]}]
        plane.apply({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "dead"}, "subsets": subsets})
        with rbac_repair.connect(plane.kubeconfig) as cluster:
            (hook,) = read_webhooks(cluster)
        assert (hook.covers("CREATE", "", "pods"), hook.covers("CREATE", "", "pods/exec")) == (True, False)
        return hook.has_endpoints

    plane.apply([SERVICE, webhook("strict", "strict.example.com", "dead")])
    assert (has_endpoints("notReadyAddresses"), has_endpoints("addresses")) == (False, True)
