"""A large policy is read by a shorter way than files are, and is the same."""

import json

from rbac_repair import Policy, connect
from rbac_repair.kube.reading import read_policy
from scenes import NAMESPACES, role


def test_a_listing_that_the_server_compresses_is_what_kubectl_shows(plane):
    plane.apply(role("large", NAMESPACES | {"resourceNames": [f"name-{number}" for number in range(20_000)]}))
    shown = plane.kubectl("get", "clusterroles,clusterrolebindings,roles,rolebindings", "-A", "-o", "json").stdout
    with connect(plane.kubeconfig) as cluster:
        assert read_policy(cluster).objects == Policy.from_objects(json.loads(shown)["items"]).objects
