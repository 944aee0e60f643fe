"""Roles for groups, and existing roles in the place of new ones."""

import pytest

from job_scenes import OPERATOR, permissions, proposal, requests
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.model.objects import Ref, make_binding, make_role, role_of, subjects_of
from rbac_repair.model.subject import Subject
from rbac_repair.output.kubebuilder import to_markers
from rbac_repair.output.manifests import to_yaml
from rbac_repair.rbac.evaluation.aggregation import aggregated

DEFAULTS = aggregated(recorded_defaults("1.34").policy)
LOOKS = ("list core/pods web", "list core/services web", "list apps/deployments web")
WATCHES = ("list,watch core/pods", "list,watch core/services")


def allows(found, user, line, groups=()):
    return all(map(DEFAULTS.with_objects(found.objects).allows, requests(user, line, groups=groups)))


def bound(found):
    bindings = (obj for obj in found.objects if "roleRef" in obj and not role_of(obj).name.startswith("rbac-repair:"))
    return {(str(subjects_of(obj)[0]), role_of(obj).name, Ref.of(obj).namespace) for obj in bindings}


def test_a_team_gets_view_and_its_common_writes_and_risky_work_stays_personal():
    ann = requests("ann", *LOOKS, "delete core/pods web cart", "create core/pods/exec web cart", groups=["devs"])
    bob = requests("bob", LOOKS[0], "delete core/pods web till", "delete core/services web till", groups=["devs"])
    found = proposal([*ann, *bob], policy=DEFAULTS, allow_risky=True)
    assert bound(found) == {("group:devs", "view", "web")}
    assert allows(found, "new", "get,list core/configmaps web", ["devs"])
    assert allows(found, "new", "delete core/pods web x", ["devs"])
    for line in ("delete core/services web till", "create core/pods/exec web cart", "list core/pods shop"):
        assert not allows(found, "new", line, ["devs"])
    assert all(map(DEFAULTS.with_objects(found.objects).allows, [*ann, *bob]))
    assert not any(Ref.of(obj).kind.startswith("Cluster") for obj in found.objects)


@pytest.mark.parametrize(
    "people",
    [
        {"ann": ["staff"]},
        {"ann": ["staff", "devs"], "bob": ["staff", "devs"]},
        {"ann": ["staff"], "bob": ["staff"], "elsewhere": ["staff"]},
    ],
    ids=["one member", "two groups alike", "a member who works elsewhere"],
)
def test_a_group_that_may_be_everybody_gets_nothing(people):
    asked = [
        each
        for name, groups in people.items()
        for each in requests(name, *(["list core/pods shop"] if name == "elsewhere" else LOOKS), groups=groups)
    ]
    found = proposal(asked, policy=DEFAULTS)
    assert all(subject.kind == "User" for subject in found.rules)
    assert all(map(DEFAULTS.with_objects(found.objects).allows, asked))


def test_view_is_not_bound_once_something_risky_is_aggregated_into_it():
    view = DEFAULTS.objects[Ref("ClusterRole", "", "view")]
    secrets = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}
    policy = DEFAULTS.with_objects([{**view, "rules": [*view["rules"], secrets]}])
    assert bound(proposal(requests("ann", *LOOKS), policy=DEFAULTS)) == {("ann", "view", "web")}
    assert bound(proposal(requests("ann", *LOOKS), policy=policy, allow_risky=True)) == set()


@pytest.mark.parametrize(
    ("more", "holder", "fits"),
    [
        (["get core/pods", "get core/services"], None, True),
        (["get core/pods"], OPERATOR, True),
        (["get core/pods"], "system:serviceaccount:other:app", False),
        (["get core/secrets"], None, False),
        (["delete core/pods"], None, False),
        (["get,list,watch core/nodes"], None, False),
    ],
)
def test_a_role_is_bound_if_it_adds_little_and_nothing_risky_and_is_nobody_elses(more, holder, fits):
    role = make_role("reader", permissions(*WATCHES, *more))
    others = [make_binding("its", Ref.of(role), [Subject.of_user(holder)], namespace="ops")] if holder else []
    found = proposal(requests(OPERATOR, *WATCHES), policy=DEFAULTS.with_objects([role, *others]), allow_risky=True)
    assert bound(found) == ({(OPERATOR, "reader", "")} if fits else set())
    assert len(found.objects) == (1 if fits else 2)
    assert any(each.code == "existing-role" for each in found.findings) is fits


@pytest.mark.parametrize(("namespace", "fits"), [("kube-system", True), ("web", False)])
def test_no_role_that_a_tenant_can_write_is_bound(namespace, fits):
    role = make_role("reader", permissions("get,list,watch core/pods"), namespace=namespace)
    found = proposal(requests(OPERATOR, f"list,watch core/pods {namespace}"), policy=DEFAULTS.with_objects([role]))
    assert bound(found) == ({(OPERATOR, "reader", namespace)} if fits else set())


def test_yaml_has_a_line_for_each_rule():
    found = proposal(requests(OPERATOR, "create core/events ops"))
    assert '- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}\n' in to_yaml(found.objects)


def test_markers_say_that_they_cannot_bind_an_existing_role():
    markers = to_markers(proposal(requests("ann", *LOOKS), policy=DEFAULTS).objects)
    assert markers == '// No marker can say this: also bind the ClusterRole "view" to "ann" in "web".\n'
