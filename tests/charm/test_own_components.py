"""The option `templates`."""

import shlex

import pytest

import rbac_repair
from component_workloads import account, container, granted, workload
from config import Config
from scenes import our_names, run

OPTION = """\
agent:
  images: [acme/agent]
  template: |
    kind: ClusterRole
    metadata: {name: agent}
    rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
"""
AGENT = """
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: kube-system}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {serviceAccountName: agent, containers: [{name: agent, image: "acme/agent:1"}]}
"""


@pytest.mark.parametrize("option", [OPTION, "\ufeff" + OPTION.replace("\n", "\r\n")])
def test_a_component_from_the_option_gets_its_role(option):
    agent = workload("agent", container("acme/agent:1"))
    assert granted(agent, **Config(templates=option).settings) == {account("agent"): {"get nodes"}}


@pytest.mark.parametrize("option", ["/etc/hunter2", "a: [hunter2", "a: {images: [[hunter2]], template: x}"])
def test_anything_else_is_refused_without_being_quoted(option):
    with pytest.raises(rbac_repair.InputError, match="templates") as raised:
        Config(templates=option).validate()
    assert "hunter2" not in str(raised.value)


def test_a_second_component_of_one_name_does_not_replace_the_first():
    with pytest.raises(rbac_repair.InputError, match="duplicate key"):
        Config(templates=OPTION + OPTION.replace("nodes", "pods")).validate()


def test_the_roles_of_a_removed_template_are_reported_with_the_command_that_deletes_them(plane):
    pods = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
    local = {"kind": "Role", "metadata": {"name": "local", "namespace": "default"}, "rules": [pods]}
    option = OPTION.replace("[nodes], verbs: [get]", "[secrets], verbs: [list]") + f"    ---\n    {local}"
    [running] = plane.apply(AGENT)
    assert run(rbac_repair.repair, plane, **Config(templates=option).settings).ok
    assert "No fault" in run(rbac_repair.check, plane, **Config(templates=option).settings).summary

    def warning():
        report = run(rbac_repair.check, plane)
        assert "No fault" not in report.summary
        [found] = [each for each in report.findings if each.severity == "warning"]
        assert "list secrets" in found.message
        return found

    assert warning().code == "incomplete"
    plane.api.delete(plane.api.path_of(running))
    left = warning()
    assert left.code == "kept"
    plane.kubectl(*shlex.split(left.fix.partition("kubectl ")[2]))
    assert not our_names(plane)
    assert "No fault" in run(rbac_repair.check, plane).summary
