"""The record of a probation, its end, and what other commands make of it."""

import random
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given as for_all

import rbac_repair
from lab import faults
from probation_scenes import ANCHORS, APP, RECORDS, begin, bound, checked, end, give, given, refusal, removed
from rbac_objects import role, rule
from rbac_repair.changes.probation import store
from rbac_repair.changes.probation.pure.record import new_record, read_probations
from rbac_repair.changes.probation.pure.roles import Slot, slots_in
from rbac_repair.model.objects import Ref, our_labels, portable
from rbac_repair.model.permission import Permission
from rbac_repair.model.stored import now
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.policy import Policy
from scenes import codes, run
from stored_fuzz import mangled, stored_fixture

ANCHOR, RECORD, ROLE, BINDING = stored_fixture("probation-v1.json")
END = datetime(2025, 3, 15, 10, tzinfo=timezone.utc)
BEFORE = END - timedelta(seconds=1)


def stored(plane):
    return [len(plane.api.get(path)["items"]) for path in (ANCHORS, RECORDS)]


def annotated(obj, text):
    [key] = obj["metadata"]["annotations"]
    return {**obj, "metadata": obj["metadata"] | {"annotations": {key: text}}}


def test_a_probation_of_format_1_is_read_whole_and_ends_at_its_second():
    (wide, local), faults_found = read_probations([RECORD], [ANCHOR], BEFORE)
    assert (wide.binding, wide.subjects) == (Ref.of(bound()), [Subject.parse(APP), Subject("Group", "devs")])
    assert (wide.role.name, wide.rules) == ("reader", [rule(["pods", "secrets"], ["get", "list"])])
    assert (local.binding, local.namespace_uid) == (Ref("RoleBinding", "web", "local"), "uid-of-web")
    assert (wide.until, wide.backup, faults_found) == (END, "rbac-repair-backup-1", [])
    assert read_probations([RECORD], [ANCHOR], END) == ([], [])

    slot = Slot(wide.binding, Subject.parse(APP), "web")
    assert slots_in(Policy.from_objects([ROLE, BINDING])) == {slot: END - timedelta(days=13)}
    assert slot.is_its_binding(BINDING)


@for_all(mangled(*ANCHOR["metadata"]["annotations"].values()))
def test_a_spoilt_anchor_never_adds_a_probation(text):
    running, found = read_probations([RECORD], [annotated(ANCHOR, text)], BEFORE)
    assert {each.binding.name for each in running} <= {"wide", "local"}
    assert {each.code for each in found} <= {"damaged-probation", "later-format"}


def test_a_forged_role_of_a_size_that_we_never_write_is_not_taken_for_ours():
    many = [str(number) for number in range(200)]
    assert slots_in(Policy.from_objects([ROLE | {"rules": [rule(many, many, many, resourceNames=many)]}])) == {}


def test_an_anchor_of_a_later_format_is_left_alone(plane):
    plane.apply(annotated(ANCHOR, '{"version": 2}'), RECORD)
    end(plane, bound())
    assert run(store.clear_ended, plane).changes == ()
    assert ([each.code for each in checked(plane)], stored(plane)) == (["later-format"], [1, 1])


def test_whoever_can_only_write_config_maps_cannot_make_up_or_widen_a_probation(plane):
    removed(plane, bound("jo"))
    policy = Policy.from_objects([role(rule("*", "*", "*"), name="cluster-admin")])
    _, forged = new_record("forged", [bound()], policy, {}, until=now() + timedelta(days=1), backup="")
    [real] = plane.api.get(RECORDS)["items"]
    plane.apply(forged, forged | {"metadata": portable(real)["metadata"]})
    report = give(plane, refusal(), refusal("jo"))
    assert ([each.code for each in report.findings], given(plane)) == (["damaged-probation"] * 2, {})

    for finding in checked(plane):
        plane.kubectl(*finding.fix.partition("kubectl ")[2].split())
    assert stored(plane) == [0, 0]


def test_check_says_when_a_record_is_missing_or_cannot_be_read(plane):
    removed(plane, bound())
    assert [(each.code, each.details["bindings"]) for each in checked(plane)] == [("probation", [str(Ref.of(bound()))])]
    with faults.FaultyProxy(plane, lambda call: faults.status(403) if "configmaps" in call.path else None) as proxy:
        assert [each.code for each in checked(plane, proxy.kubeconfig)] == ["unread"]
    plane.api.delete(RECORDS)
    assert [each.code for each in checked(plane)] == ["damaged-probation"]


def test_a_giving_back_is_a_warning_for_a_day_and_a_note_until_the_probation_ends(plane):
    removed(plane, bound())
    for user, age in (("jo", 23), ("ann", 25), ("forged", -1)):
        slot = Slot(Ref.of(bound()), Subject.parse(user), "web")
        plane.apply(slot.new_role([Permission("get", "", "pods")], now() - timedelta(hours=age)), slot.new_binding())

    def said():
        return {each.details["subject"]: each.severity for each in checked(plane) if each.code == "given-back"}

    assert said() == {"jo": "warning", "ann": "info"}
    end(plane, bound())
    assert said() == {"jo": "warning"}


def test_600_bindings_take_two_writes_and_one_of_them_ends_in_one(plane):
    names = [f"b{number}" for number in range(600)]
    roles = [role(*(rule(f"{name}-{number}", "get") for number in range(20)), name=name) for name in names]
    bindings = [bound(f"user-{name}", to=name, name=name) for name in names]
    with faults.FaultyProxy(plane) as proxy, rbac_repair.connect(proxy.kubeconfig) as cluster:
        store.begin(cluster, bindings, Policy.from_objects(roles), seconds=60, backup="b")
        store.end(cluster, [Ref.of(bindings[0])])
        assert [call.method for call in proxy.calls if call.is_write] == ["POST", "POST", "PUT"]
    give(plane, *(refusal(f"user-{name}", resource=f"{name}-19", namespace="") for name in ("b0", "b599")))
    assert given(plane) == {"user-b599": ["get b599-19"]}


@pytest.mark.matrix
def test_a_record_that_is_too_large_for_one_config_map_is_split(plane):
    rng = random.Random(0)
    roles = [role(rule(resourceNames=[rng.randbytes(350_000).hex()]), name=name) for name in "ab"]
    bindings = [bound(to=name, name=name) for name in "ab"]
    with rbac_repair.connect(plane.kubeconfig) as cluster:
        store.begin(cluster, bindings, Policy.from_objects(roles), seconds=60, backup="b")
        running = store.stored_probations(cluster).running
    assert (stored(plane), [each.rules for each in running]) == ([2, 2], [each["rules"] for each in roles])


def test_a_later_probation_takes_the_place_of_an_earlier_one(plane):
    removed(plane, bound())
    begin(plane, bound("jo"))
    give(plane, refusal(), refusal("jo"))
    assert (list(given(plane)), stored(plane)) == (["jo"], [1, 1])
    begin(plane, bound("jo"), seconds=0)
    assert stored(plane) == [0, 0]


def test_the_end_removes_what_was_given_back_only_where_the_binding_gives_it_again(plane):
    back, changed, absent = bound(), bound("jo", name="changed"), bound("ann", name="absent")
    removed(plane, back, changed, absent)
    give(plane, refusal(), refusal(resource="nodes", namespace=""), refusal("jo"), refusal("ann"))
    plane.apply(back, bound("bob", name="changed"))
    end(plane, back, changed, absent)
    assert (set(given(plane)), stored(plane)) == ({"jo", "ann"}, [0, 0])
    assert give(plane, refusal("ann", resource="services")).changes == ()


def test_an_expired_record_is_cleared_even_by_a_watcher_that_may_write_only_config_maps(plane):
    removed(plane, bound())
    slot = Slot(Ref.of(bound()), Subject.parse(APP), "web")
    plane.apply(ANCHOR, RECORD, ROLE, BINDING)
    plane.apply(
        role(rule("configmaps", "*"), rule("clusterroles", "list", "*")), bound("keeper", to="milking", name="k")
    )
    for kubeconfig, left in ((plane.kubeconfig_for("keeper"), [2, 1]), (None, [1, 1])):
        assert len(run(store.clear_ended, plane, kubeconfig).changes) == 1
        assert (stored(plane), {each.severity for each in checked(plane)}) == (left, {"info"})
    assert given(plane) == {str(slot.subject): ["list pods in web"]}


@pytest.mark.matrix
def test_other_commands_leave_the_roles_alone_and_uninstall_takes_only_the_records(plane):
    removed(plane, bound("jo"))
    give(plane, refusal("jo"), refusal("jo", resource="nodes", namespace=""))
    held = given(plane)
    for report in (run(rbac_repair.check, plane), run(rbac_repair.review, plane)):
        about_ours = (each for each in report.findings if "rbac-repair:" in each.message)
        assert [each.message for each in about_ours] == []
    assert run(rbac_repair.reset_roles, plane, prune=True, all_defaults=True, dry_run=True).changes == ()

    metadata = {"name": "rbac-repair-usage-lab-0", "namespace": "kube-system", "labels": our_labels("usage")}
    plane.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    report = run(rbac_repair.uninstall, plane)
    assert (report.ok, len(report.changes), stored(plane), given(plane)) == (True, 3, [0, 0], held)
    assert ("probation" in codes(report, "warning"), "kept" in codes(report, "info")) == (True, True)
