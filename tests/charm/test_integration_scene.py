"""What `make integration` builds on, as far as it can be tried without Juju. The hook tools are stand-ins."""

import os
import subprocess
import zipfile

import pytest
import yaml

import lab
from integration import principal
from integration.scene import GRANTED_ROLE, NAMESPACE, REFUSAL, RefusalContext


@pytest.mark.matrix
def test_the_scene_is_a_fault_that_the_charm_reports_and_repairs(plane):
    scene = RefusalContext(plane.kubeconfig)
    scene.install()
    unit = lab.Unit(plane, config={"namespaces": NAMESPACE})
    status = unit.hook("config-changed")
    assert status.name == "blocked"
    assert " cannot " in status.message
    assert not scene.is_repaired()

    assert unit.action("reset-roles").failure is None
    assert unit.status == ("active", "Ready")
    assert scene.is_repaired()
    assert not scene.nodes_list_secrets()
    with pytest.raises(RuntimeError, match="Use a new cluster"):
        scene.install()

    scene.drop_the_nodes_binding()
    lab.eventually(lambda: not scene.is_repaired())
    assert unit.configure(authorization_mode="RBAC,Node") == ("active", "Ready")
    assert scene.is_repaired()

    assert not scene.holds_the_granted_role("sam")
    assert unit.action("grant", subject="sam", clusterrole=GRANTED_ROLE, ttl="1h").failure is None
    assert scene.holds_the_granted_role("sam")
    explained = unit.action("explain", text=REFUSAL)
    assert explained.failure
    assert "sam" in explained.results["output"]


@pytest.mark.packed
def test_the_principal_has_the_packed_charms_base_and_turns_active(packed, tmp_path):
    ours = packed("24.04")
    file, base = principal.pack_for(ours.file, tmp_path)
    assert f"_{base}-" in ours.file.name
    with zipfile.ZipFile(file) as theirs, zipfile.ZipFile(ours.file) as archive:
        bases = [yaml.safe_load(each.read("manifest.yaml"))["bases"] for each in (theirs, archive)]
        assert bases[0] == bases[1]
        assert yaml.safe_load(theirs.read("metadata.yaml"))["name"] == principal.NAME

    charm = ours._replace(file=file).unpack(tmp_path / "principal")
    (tmp_path / "status-set").symlink_to("/bin/echo")
    for hook, output in {"install": "", "start": "active\n", "remove": ""}.items():
        environment = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}", "JUJU_DISPATCH_PATH": f"hooks/{hook}"}
        assert subprocess.check_output([charm / "dispatch"], env=environment, text=True) == output
