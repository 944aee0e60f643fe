import pytest

import lab
from audit_samples import backfill
from scenes import delete, group_workaround, reads_secrets
from unit_scenes import writes_beside_the_record

pytestmark = pytest.mark.node

MODE = "RBAC,Node"
NAMESPACE_REFUSAL = 'User "system:node:n1" cannot get resource "namespaces"'
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "unrelated", "namespace": "default"}}
LOGS = ("logs", "--namespace=kube-system", "deployment/coredns")


@pytest.fixture(params=["checkout", pytest.param("packed", marks=pytest.mark.packed)])
def charm(request, packed, tmp_path):
    """The keywords for `lab.Unit`: none for the checkout, or those of the file that charmcraft packs for 22.04."""
    return packed("22.04").for_unit(tmp_path / "charm") if request.param == "packed" else {}


def break_new_pods(cluster):
    cluster.recreate_pods()
    lab.eventually(lambda: any(NAMESPACE_REFUSAL in text for text in cluster.failed_sandboxes()), 90)


def test_the_charm_repairs_a_cluster_that_the_switch_broke_and_opens_no_secret_to_the_node(node_lab, charm):
    cluster = node_lab()
    cluster.apply(SECRET)
    cluster.restart(MODE)
    assert "Forbidden (user=system:kube-apiserver" in cluster.kubectl(*LOGS, check=False).stderr
    break_new_pods(cluster)

    unit = lab.Unit(cluster, control_plane=True, **charm)
    mark = cluster.mark()
    assert unit.hook("config-changed").name != "active"
    assert writes_beside_the_record(cluster, mark) == []
    assert not cluster.system_is_ready()

    assert unit.configure(authorization_mode=MODE).name in ("active", "waiting")
    lab.eventually(cluster.system_is_ready, 90)
    assert cluster.resolve() == "10.152.183.1"
    assert "CoreDNS-1.8.4" in cluster.kubectl(*LOGS).stdout
    mark = cluster.mark()
    assert unit.hook("update-status") == ("active", "Ready")
    assert writes_beside_the_record(cluster, mark) == []

    # A restart gives the built-in system:node role back its right to every Secret.
    cluster.restart()
    node = cluster.api_for(cluster.node_user)
    assert node.request("GET", "/api/v1/namespaces/default")[0] == 200
    assert node.request("GET", cluster.api.path_of(SECRET))[0] == 403
    assert node.request("GET", "/api/v1/secrets")[0] == 403


@pytest.mark.packed
def test_the_packed_charm_repairs_it_through_reset_roles_and_takes_out_the_workaround(node_lab, packed, tmp_path):
    cluster = node_lab()
    cluster.restart(MODE)
    break_new_pods(cluster)
    unit = lab.Unit(cluster, control_plane=True, **packed("24.04").for_unit(tmp_path / "charm"))
    assert unit.action("check").failure
    assert not cluster.system_is_ready()

    assert unit.action("reset-roles", wait="90s").failure is None
    lab.eventually(cluster.system_is_ready, 90)
    assert cluster.resolve() == "10.152.183.1"
    assert not reads_secrets(cluster)

    delete(cluster, "clusterrolebindings/rbac-repair:system:node")
    group_workaround(cluster)
    assert reads_secrets(cluster)
    assert unit.action("reset-roles", wait="90s").failure is None
    cluster.settle()
    assert not reads_secrets(cluster)
    assert cluster.run_pod("echo started") == "started\n"
    assert unit.action("check").failure is None


@pytest.mark.matrix
def test_roles_staged_before_the_switch_leave_no_sandbox_failing(node_lab):
    cluster = node_lab()
    backfill(cluster)
    unit = lab.Unit(cluster, control_plane=True)
    assert unit.configure(authorization_mode=MODE) == (
        "blocked",
        "Roles staged. Run: juju config kubernetes-control-plane authorization-mode=RBAC,Node",
    )

    cluster.restart(MODE)
    mark = cluster.mark()
    cluster.recreate_pods()
    lab.eventually(cluster.system_is_ready, 90)
    assert cluster.resolve() == "10.152.183.1"
    assert "CoreDNS-1.8.4" in cluster.kubectl(*LOGS).stdout
    assert cluster.failed_sandboxes() == cluster.failed_sandboxes("default") == []
    events = cluster.events_since(mark, cluster.node_user)
    asked = [e for e in events if e.get("objectRef", {}).get("resource") == "namespaces"]
    assert {event["responseStatus"]["code"] for event in asked} == {200}

    mark = cluster.mark()
    assert unit.hook("update-status") == ("active", "Ready")
    assert writes_beside_the_record(cluster, mark) == []
