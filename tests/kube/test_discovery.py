import lab
import rbac_repair
from rbac_repair.access.recorded_tables import discovery_warnings, recorded_kinds
from rbac_repair.kube.discovery import discover

DEAD = {
    "apiVersion": "apiregistration.k8s.io/v1",
    "kind": "APIService",
    "metadata": {"name": "v1.dead.example.org"},
    "spec": {
        "group": "dead.example.org",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "insecureSkipTLSVerify": True,
        "service": {"namespace": "default", "name": "absent"},
    },
}


def test_the_recorded_table_agrees_with_discovery_and_a_dead_api_is_only_a_warning(any_plane):
    any_plane.apply(DEAD)
    path = "/apis/apiregistration.k8s.io/v1/apiservices/v1.dead.example.org"
    lab.eventually(lambda: any_plane.api.get(path)["status"].get("conditions"))
    with rbac_repair.connect(any_plane.kubeconfig_for("nobody")) as cluster:
        kinds = lab.eventually(lambda: (found := discover(cluster)).unavailable and found)

    assert kinds.unavailable == ("dead.example.org/v1",)
    assert [finding.severity for finding in discovery_warnings(kinds)] == ["warning"]
    pods = kinds.named("po")[0]
    assert (pods.kind, pods.singular, pods.namespaced) == ("Pod", "pod", True)
    assert {"exec", "log"} <= set(pods.subresources)
    for resource in kinds:
        recorded = recorded_kinds().of_kind(resource.group, resource.kind)
        assert recorded[:4] == resource[:4]
        assert set(resource.versions) <= set(recorded.versions)
