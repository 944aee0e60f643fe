"""The packed charm on a real Juju, beside an empty principal. Each test builds on the one before."""

import json
import tempfile
from pathlib import Path

import pytest

import principal
from juju_cli import Juju
from scene import GRANTED_ROLE, NAMESPACE, REFUSAL, RefusalContext

APP = "rbac-repair"
SECRET = "admin-kubeconfig"


@pytest.fixture(scope="module")
def given(pytestconfig):
    options = pytestconfig.option
    if not (options.charm and options.model and options.admin_kubeconfig):
        pytest.exit("Run: make integration CHARM=FILE MODEL=NAME ADMIN_KUBECONFIG=FILE", returncode=2)
    return options


@pytest.fixture(scope="module")
def juju(given):
    return Juju(given.model, APP)


@pytest.fixture(scope="module")
def scene(given):
    return RefusalContext(given.admin_kubeconfig)


def wait_until_ready(juju, count):
    juju.wait_for_units(count, "active", "Ready")

    def application_is_ready():
        shown = juju.status()["applications"][APP]["application-status"]
        return shown["current"] == "active" and shown.get("message", "").startswith("Ready")

    juju.wait(application_is_ready, "the application to be ready")


def test_it_deploys_and_reports_the_fault_without_repairing_it(juju, scene, given):
    machines = list(juju.status()["machines"])
    assert len(machines) >= 2, "The model needs two machines."
    scene.install()
    # So that no status below is refreshed by the clock.
    juju("model-config", "update-status-hook-interval=60m")

    # The juju snap cannot read /tmp, and can read where the charm is.
    with tempfile.TemporaryDirectory(dir=given.charm.parent) as folder:
        file, base = principal.pack_for(given.charm, Path(folder))
        juju("deploy", file, f"--base={base}", "--num-units=2", f"--to={machines[0]},{machines[1]}")
    juju("deploy", given.charm, APP, f"--base={base}")
    secret = juju("add-secret", SECRET, f"kubeconfig#file={given.admin_kubeconfig}")
    juju("grant-secret", SECRET, APP)
    juju("config", APP, f"kubeconfig={secret}", f"namespaces={NAMESPACE}")
    juju("integrate", f"{APP}:juju-info", f"{principal.NAME}:juju-info")

    juju.wait_for_units(2, "blocked", " cannot ", seconds=900)
    assert not scene.nodes_get_namespaces()


def test_reset_roles_repairs_it_and_the_follower_learns_of_that(juju, scene):
    results = juju.run("reset-roles wait=60")
    assert max(results) == "verdict"
    assert scene.is_repaired()
    assert not scene.nodes_list_secrets()
    # Juju fires no hook on one unit for another's action, so only the peer relation can tell the follower.
    wait_until_ready(juju, 2)


def test_setting_the_mode_repairs_it(juju, scene):
    scene.drop_the_nodes_binding()
    juju.wait(lambda: not scene.is_repaired(), "the fault to come back")
    juju("config", APP, "authorization-mode=RBAC,Node")
    juju.wait(scene.is_repaired, "config-changed to repair")
    wait_until_ready(juju, 2)
    assert json.loads(juju.run("check")["report"])["ok"]


def test_a_duration_can_be_typed_as_a_number(juju, scene):
    juju.run(f"grant subject=kim clusterrole={GRANTED_ROLE} ttl=90")
    assert scene.holds_the_granted_role("kim")


def test_text_with_a_colon_and_a_boolean_can_be_typed_with_string_args(juju, scene):
    grant = f"grant --string-args subject=sam clusterrole={GRANTED_ROLE} ttl=1h reason='OPS-12: deploy'"
    juju.run(f"{grant} dry-run=true")
    assert not scene.holds_the_granted_role("sam")
    juju.run(f"{grant} dry-run=false")
    assert scene.holds_the_granted_role("sam")

    # It fails as an action, since the refusal still stands, and sets its results all the same.
    assert "sam" in juju.run(f"explain --string-args text='{REFUSAL}'", ends="failed")["output"]


def test_removing_the_leaders_unit_keeps_the_grants(juju, scene):
    [leader] = [unit for unit in juju.units() if unit.leader]
    juju("remove-unit", "--no-prompt", leader.principal)
    juju.wait_for_units(1, "active", "Ready", seconds=600)
    assert scene.holds_the_granted_role("sam")
    assert scene.is_repaired()


def test_removing_the_application_ends_the_grants_and_leaves_the_roles(juju, scene):
    juju("remove-application", "--no-prompt", APP)
    juju.wait(lambda: APP not in juju.status()["applications"], "the application to go", seconds=600)
    assert not scene.holds_the_granted_role("sam")
    assert scene.is_repaired()
