"""The model of the Node authorizer, with no cluster. test_differential.py holds it against real servers."""

import pytest

from rbac_repair import Request
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.rbac.evaluation.node_authorizer import NodeAuthorizer
from rbac_repair.rbac.evaluation.node_graph import Link, attachment_links, pod_links, volume_links

KUBELET = {"user": "system:node:n1", "groups": ("system:nodes",)}


def pod(name="app", node="n1", annotations=None, **spec):
    metadata = {"name": name, "namespace": "web", "annotations": annotations}
    return {"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, **spec}}


def mounting(secret):
    return [{"name": "v", "secret": {"secretName": secret}}]


LINKS = pod_links(
    [pod(serviceAccountName="runner", volumes=mounting("mine")), pod("other", "n2", volumes=mounting("theirs"))]
)


def allows(question, version="1.34", on_node="", **caller):
    """A question is `verb resource[.group][/subresource] [namespace/name]`."""
    verb, target, place = [*question.split(), "/"][:3]
    target, _, subresource = target.partition("/")
    resource, _, group = target.partition(".")
    namespace, name = place.split("/")
    what = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    request = Request(**KUBELET | caller, **what, namespace=namespace, name=name)
    return NodeAuthorizer(version, recorded_defaults(version)).allows(request, LINKS, on_node)


@pytest.mark.parametrize(
    ("allowed", "refused"),
    [
        ("get secrets web/mine", "get secrets web/theirs"),
        ("get secrets web/mine", "get secrets shop/mine"),
        ("watch secrets web/mine", "list secrets web/"),
        ("get secrets web/mine", "update secrets web/mine"),
        ("create serviceaccounts/token web/runner", "create serviceaccounts/token web/default"),
        (
            "update leases.coordination.k8s.io kube-node-lease/n1",
            "update leases.coordination.k8s.io kube-node-lease/n2",
        ),
        ("create leases.coordination.k8s.io kube-node-lease/", "create leases.coordination.k8s.io kube-system/"),
        ("patch csinodes.storage.k8s.io /n1", "patch csinodes.storage.k8s.io /n2"),
        ("patch nodes/status /n1", "get nodes/proxy /n1"),
        ("patch pods/status web/app", "create pods/exec web/app"),
        ("list services", "get namespaces /web"),
    ],
)
def test_a_kubelet_gets_what_is_its_own_and_no_more(allowed, refused):
    assert (allows(allowed), allows(refused)) == (True, False)


@pytest.mark.parametrize("caller", [{"user": "kubelet-0"}, {"groups": ()}, {"user": "system:node:"}])
def test_a_kubelet_needs_both_its_name_and_its_group(caller):
    assert not allows("list services", **caller)


@pytest.mark.parametrize("question", ["list pods", "get pods web/other", "get nodes /n2", "list nodes"])
def test_other_nodes_and_their_pods_are_hidden_from_1_32(question):
    assert (allows(question, "1.31"), allows(question, "1.32")) == (True, False)


def test_pods_are_listed_by_a_selector_for_the_node_itself():
    assert (allows("list pods", on_node="n1"), allows("list pods", on_node="n2")) == (True, False)


def test_a_pods_service_account_is_readable_from_1_34():
    assert [allows("get serviceaccounts web/runner", version) for version in ("1.33", "1.34")] == [False, True]


def test_a_pod_links_its_node_to_all_that_it_uses():
    container = {
        "envFrom": [{"configMapRef": {"name": "whole"}}],
        "env": [{"name": "A", "value": "a"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "key"}}}],
    }
    volumes = [
        {"name": "p", "projected": {"sources": [{"secret": {"name": "projected"}}]}},
        {"name": "scratch", "ephemeral": {}},
    ]
    links = pod_links([pod(initContainers=[container], volumes=volumes, imagePullSecrets=[{"name": "pull"}])])
    assert {f"{link.resource}/{link.name}" for link in links} == {
        *("pods/app", "configmaps/whole", "persistentvolumeclaims/app-scratch"),
        *("secrets/key", "secrets/projected", "secrets/pull"),
    }


def test_mirror_pods_and_unscheduled_pods_open_no_secret():
    mirror = pod(annotations={"kubernetes.io/config.mirror": "x"}, volumes=mounting("wanted"))
    assert pod_links([mirror, pod("pending", "", volumes=mounting("wanted"))]) == {Link("n1", "pods", "web", "app")}


def test_a_volume_follows_its_claim_without_its_controllers_secret():
    csi = {f"{use}SecretRef": {"namespace": "csi", "name": use} for use in ("nodeStage", "controllerPublish")}
    volumes = [
        {
            "kind": "PersistentVolume",
            "metadata": {"name": f"pv-{namespace}"},
            "spec": {"claimRef": {"namespace": namespace, "name": "data"}, "csi": csi},
        }
        for namespace in ("web", "shop")
    ]
    claimed = pod_links([pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])])
    assert volume_links(volumes, claimed) == {
        Link("n1", "persistentvolumes", "", "pv-web"),
        Link("n1", "secrets", "csi", "nodeStage"),
    }
    attachment = {"kind": "VolumeAttachment", "metadata": {"name": "a"}, "spec": {"nodeName": "n2"}}
    assert attachment_links([attachment]) == {Link("n2", "volumeattachments", "", "a")}
