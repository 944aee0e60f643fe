"""The switch on Charmed Kubernetes from Charmhub, in a machine cloud. Each test builds on the one before."""

import json

import pytest

APP = "rbac-repair"
CONTROL_PLANE = "kubernetes-control-plane"


async def run_action(ops_test, name, **params):
    units = ops_test.model.applications[APP].units
    [leader] = [unit for unit in units if await unit.is_leader_from_status()]
    action = await (await leader.run_action(name, **params)).wait()
    assert action.status == "completed", action.results
    return json.loads(action.results["report"])


@pytest.mark.abort_on_fail
async def test_it_deploys_beside_a_control_plane_and_only_reports(ops_test, pytestconfig):
    charm = pytestconfig.getoption("--charm") or await ops_test.build_charm(".")
    await ops_test.model.deploy("kubernetes-core")
    await ops_test.model.applications[CONTROL_PLANE].set_config({"authorization-mode": "AlwaysAllow"})
    await ops_test.model.deploy(charm, application_name=APP, num_units=0)
    await ops_test.model.integrate(f"{APP}:juju-info", f"{CONTROL_PLANE}:juju-info")
    await ops_test.model.wait_for_idle(status="active", raise_on_error=False, timeout=3600)


@pytest.mark.abort_on_fail
async def test_setting_the_mode_stages_the_roles_but_a_new_clusters_log_is_too_short_to_advise_the_switch(ops_test):
    await ops_test.model.applications[APP].set_config({"authorization-mode": "RBAC,Node"})
    await ops_test.model.wait_for_idle(apps=[APP], status="blocked", timeout=600)
    for unit in ops_test.model.applications[APP].units:
        assert unit.workload_status_message.startswith("Cannot tell whether to switch: the audit log covers")


@pytest.mark.abort_on_fail
async def test_the_switch_breaks_nothing(ops_test):
    await ops_test.model.applications[CONTROL_PLANE].set_config({"authorization-mode": "RBAC,Node"})
    async with ops_test.fast_forward("30s"):
        await ops_test.model.wait_for_idle(status="active", timeout=1800)
    assert (await run_action(ops_test, "check"))["mode"]["source"] == "flags"


async def test_reset_roles_finds_a_healthy_cluster(ops_test):
    report = await run_action(ops_test, "reset-roles")
    assert report["ok"]
    assert report["changes"] == []
