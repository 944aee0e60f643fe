"""Giving back on a real API server. The refusals are real in the first test, and made up in the others."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import lab
import rbac_repair
from audit_samples import read, write_log
from lab import faults
from probation_scenes import (
    APP,
    GIVEN_BACK,
    begin,
    bound,
    checked,
    end,
    give,
    given,
    namespaces,
    pending,
    reasons,
    refusal,
    removed,
)
from rbac_objects import account, binding, role, rule
from rbac_repair.changes.probation import giving_back, store
from rbac_repair.changes.probation.pure import plan
from rbac_repair.changes.probation.pure.roles import Slot
from rbac_repair.changes.requests.pure.record import Denial, PermissionRequest
from rbac_repair.model.objects import Ref, make_role
from rbac_repair.model.permission import Permission
from rbac_repair.model.stored import now
from rbac_repair.model.subject import Subject
from scenes import RBAC, codes, others_objects, run

SLOT = Slot(Ref.of(bound()), Subject.parse(APP), "web")


def denial(subject, *permissions, groups=()):
    return PermissionRequest(
        subject=Subject.parse(subject),
        permissions=permissions,
        groups=groups,
        state="denied",
        denial=Denial("admin", now()),
        first_seen=now(),
        last_seen=now(),
    ).config_map()


def test_a_refused_client_works_again_and_its_secret_waits_for_a_person(any_plane, tmp_path):
    plane = any_plane
    removed(plane, bound())
    client, mark, others = plane.api_for(APP), plane.mark(), others_objects(plane)
    paths = ["/api/v1/namespaces/web/pods", "/api/v1/namespaces/web/secrets/key", "/api/v1/namespaces/shop/pods"]
    assert [client.request("GET", path)[0] for path in paths[:2]] == [403, 403]
    lab.eventually(lambda: len(plane.events_since(mark, APP)) == 2)
    events, _ = read(write_log(tmp_path, plane.events_since(mark, APP)))

    planned = give(plane, *events, dry_run=True)
    assert plane.writes_since(mark) == []
    report = give(plane, *events)
    assert report.changes == planned.changes
    assert report.summary == "Gave back 2 permissions to 1 subject. 1 request filed."
    assert [client.request("GET", path)[0] for path in paths] == [200, 403, 403]
    assert given(plane) == {APP: ["list pods in web", "watch pods in web"]}
    assert pending(plane) == {APP: {'get secrets "key" in web'}}
    assert others_objects(plane) == others

    [event] = plane.api.get("/api/v1/events?fieldSelector=reason=GivenBack")["items"]
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", SLOT.role.name)
    assert event["message"].startswith(f"{APP} got back list pods in web, watch pods in web")
    metrics = rbac_repair.format_metrics(rbac_repair.Report(findings=tuple(checked(plane))))
    assert "\nrbac_repair_given_back_subjects 1\n" in metrics

    mark = plane.mark()
    assert give(plane, *events).changes == ()
    assert plane.writes_since(mark, refused=True) == []


def test_it_costs_one_request_without_a_probation_and_two_for_someone_elses_refusal(plane):
    with faults.FaultyProxy(plane) as proxy:
        give(plane, refusal(), kubeconfig=proxy.kubeconfig)
        assert len(proxy.calls) == 1
        removed(plane, bound("jo"))
        give(plane, refusal(), kubeconfig=proxy.kubeconfig)
        assert len(proxy.calls) == 3


def test_what_came_with_a_group_goes_to_the_group_and_a_name_decides_for_kubernetes_own_groups(plane):
    removed(plane, bound("group:devs", "group:system:serviceaccounts:web"))
    outsider, ghost = "system:serviceaccount:shop:app", "system:serviceaccount:web:ghost"
    plane.apply(account(Subject.parse(APP)), account(Subject.parse(outsider)))
    report = give(
        plane,
        refusal("mallory", groups=["devs"]),
        refusal("eve", resource="services", groups=["system:serviceaccounts:web"]),
        refusal(outsider, resource="services", groups=["system:serviceaccounts:web"]),
        refusal(APP, resource="endpoints"),
        refusal(ghost),
    )
    assert given(plane) == {"group:devs": ["get pods in web"], APP: ["get endpoints in web"]}
    assert not plane.allowed("mallory", "get", "pods", namespace="web")
    assert (reasons(report), pending(plane)) == ({"that service account does not exist"}, {})


def test_nothing_risky_is_given_and_what_a_person_may_give_is_filed(plane):
    default, helper = "system:serviceaccount:web:default", "system:serviceaccount:shop:helper"
    removed(plane, bound(APP, default, "jo", "system:anonymous", "group:system:nodes", "group:system:unauthenticated"))
    plane.apply(bound(helper, name="powerful"))
    assert run(
        rbac_repair.grant, plane, subject="jo", clusterrole="view", namespace="web", ttl="1h", despite="no-timer"
    ).ok
    for_a_person = [
        refusal(verb="create"),
        refusal(verb="get", resource="secrets", name="key-x7k2p"),
        refusal(verb="impersonate", resource="users", namespace="", name="root"),
        refusal(verb="use", resource="podsecuritypolicies.policy", name="privileged"),
        refusal(verb="create", resource="serviceaccounts"),
        refusal(verb="create", resource="certificatesigningrequests.certificates.k8s.io", namespace=""),
        refusal(verb="update", resource="configmaps", namespace="kube-system", name="coredns"),
        refusal(verb="update", resource="configmaps", namespace="shop", name="script"),
        refusal(path="/logs/kube-apiserver.log"),
        refusal(verb="put", path="/debug/flags/v"),
        refusal("jo", verb="delete", resource="jobs.batch"),
        refusal(default),
    ]
    never = [
        refusal(verb="*"),
        refusal(resource="*"),
        refusal(resource="pods/*"),
        refusal(name="*"),
        refusal(path="/*"),
        refusal(namespace="nowhere"),
        refusal(namespace="(many)"),
        refusal(name="a\x1b[2J"),
        refusal(verb=""),
        refusal("system:anonymous"),
        refusal("system:node:n1", resource="namespaces", name="web"),
        refusal(resource="services")._replace(outcome="admission"),
    ]
    report = give(plane, *for_a_person, *never)
    assert (given(plane), report.ok) == ({}, True)
    waiting = {(who, each.replace(' "key-x7k2p"', "")) for who, asked in pending(plane).items() for each in asked}
    asked = ((each.request.user, str(Permission.of(each.request))) for each in for_a_person)
    assert waiting == {(who, each.replace(' "key-x7k2p"', "")) for who, each in asked}


def test_widening_stays_in_the_namespace_under_the_ceiling_and_clear_of_risk(plane):
    plane.apply(role(rule("*", ["list", "watch", "update", "create"], "*")))
    removed(plane, bound(to="milking"))
    give(
        plane,
        refusal(verb="watch", resource="cows.farm.test", namespace=""),
        refusal(verb="update", resource="cows.farm.test/status", name="bess"),
    )
    assert given(plane) == {
        APP: [
            "list cows.farm.test",
            "update cows.farm.test/status in web",
            "watch cows.farm.test",
        ]
    }


def test_what_a_person_has_denied_is_not_given_in_any_wider_or_narrower_form(plane):
    removed(plane, bound(APP, "group:devs"))
    plane.apply(
        denial(APP, Permission("get", "", "pods", "vault", "web"), Permission("watch", "", "services")),
        denial("jo", Permission("get", "", "nodes"), groups=("devs",)),
    )
    report = give(
        plane,
        refusal(name="vault"),
        refusal(namespace=""),
        refusal(name="shop-x7k2p"),
        refusal(name="(many)"),
        refusal(verb="list", resource="services"),
        refusal("ann", resource="nodes", namespace="", name="n1", groups=["devs"]),
    )
    assert given(plane) == {APP: ['get pods "shop-x7k2p" in web', "list services in web"]}
    assert reasons(report) == {"a person has denied it", "a person has denied a part of it"}


def test_nothing_is_given_while_a_request_of_a_later_format_may_be_a_denial(plane):
    removed(plane, bound())
    plane.apply(denial(APP, Permission("get", "", "pods")) | {"data": {"request.json": '{"version": 2}'}})
    assert (codes(give(plane, refusal())), given(plane)) == ({"later-format"}, {})


def test_nothing_is_given_that_the_binding_would_not_give_today(plane):
    plane.apply(role(rule(["pods", "services"], "get")))
    local = bound("jo", to="milking", namespace="web")
    removed(plane, bound(to="milking"), bound("ann", name="back"), local)
    begin(plane, bound("bob", name="over"), seconds=0.1)
    plane.apply(role(rule(["pods", "nodes"], "get")), bound("someone-else", name="back"))
    lab.eventually(lambda: not any("over" in each.message for each in checked(plane)))
    events = [refusal(resource=each) for each in ("services", "nodes")] + [refusal(each) for each in ("ann", "bob")]
    give(plane, *events, refusal("jo", namespace="shop"), refusal("jo", namespace=""))
    give(plane, refusal(), only=[Ref.of(local)])
    assert given(plane) == {}

    plane.api.delete(f"{RBAC}/clusterroles/milking")
    give(plane, refusal(), refusal("jo"), refusal(resource="nodes"))
    assert given(plane) == {APP: ["get pods in web"], "jo": ["get pods in web"]}


def test_a_rule_that_lists_the_empty_name_is_not_given_back_as_one_for_all_names(plane):
    plane.apply(role(rule("pods", "get", resourceNames=["", "a"])))
    removed(plane, bound(to="milking"))
    give(plane, refusal(), refusal(name="a"))
    assert given(plane) == {APP: ['get pods "a" in web']}


@pytest.mark.matrix
def test_a_role_binding_gives_nothing_in_a_new_namespace_of_the_same_name(plane):
    removed(plane, bound(namespace="web"))
    gone = plane.api.delete("/api/v1/namespaces/web")
    plane.api.put("/api/v1/namespaces/web/finalize", gone | {"spec": {}})
    plane.apply(namespaces("web"))
    assert give(plane, refusal()).changes == ()


@pytest.mark.matrix
def test_nothing_is_given_where_the_server_allows_the_request_anyway(permissive_plane):
    permissive_plane.apply(role(rule("pods", "get")))
    removed(permissive_plane, bound(to="milking"))
    assert give(permissive_plane, refusal()).changes == ()


SECOND_SUBJECT = SLOT.new_binding() | {"subjects": [Subject.parse(each).entry() for each in (APP, "mallory")]}


@pytest.mark.parametrize(
    "planted",
    [
        role(name=SLOT.role.name, namespace="web"),
        binding(Subject.parse("mallory"), to=SLOT.role.name, kind="Role", namespace="web"),
        SECOND_SUBJECT,
    ],
    ids=["a foreign role", "a foreign binding", "a second subject"],
)
def test_a_role_that_someone_else_owns_or_would_share_is_left_alone(plane, planted):
    removed(plane, bound())
    plane.apply(planted)
    report = give(plane, refusal())
    assert [each.kind for each in report.changes] == ["ConfigMap"]
    assert pending(plane) == {APP: {"get pods in web"}}


def test_a_role_that_an_aggregated_one_would_collect_is_not_made(plane):
    removed(plane, bound())
    selector = {"matchLabels": {"app.kubernetes.io/managed-by": "rbac-repair"}}
    plane.apply(role() | {"aggregationRule": {"clusterRoleSelectors": [selector]}})
    assert reasons(give(plane, refusal(namespace=""))) == {"ClusterRole milking would collect the rules of its role"}


def test_a_planted_role_is_bound_only_with_what_may_be_given_back(plane):
    removed(plane, bound())
    plane.apply(SLOT.new_role([Permission("get", "", each) for each in ("secrets", "services")], now()))
    give(plane, refusal())
    assert given(plane) == {APP: ["get pods in web", "get services in web"]}


def test_a_flood_of_made_up_names_stops_at_the_limits_and_keeps_no_named_subject_waiting(plane, monkeypatch):
    monkeypatch.setattr(plan, "ROLES_OF_AN_OWNER", 4)
    monkeypatch.setattr(plan, "PERMISSIONS_AT_ONCE", 3)
    monkeypatch.setattr("rbac_repair.changes.requests.pure.queue.OVERALL", 5)
    removed(plane, bound("jo", "ann", "group:system:authenticated"))
    report = give(plane, *(refusal(f"a{n}") for n in range(300)), refusal("jo"))
    assert (set(given(plane)), "incomplete" in codes(report, "warning")) == ({"jo", "a0", "a1"}, True)
    monkeypatch.setattr(plan, "PERMISSIONS_AT_ONCE", 500)
    for turn in range(2):
        users = (refusal(f"b{turn}-{n}") for n in range(300))
        names = (refusal("jo", resource="services", name=f"s{turn}-{n}") for n in range(300))
        report = give(plane, *users, *names)
    held = given(plane)
    assert (len(held), held["jo"]) == (5, ["get pods in web", "get services in web"])
    assert (len(pending(plane)), len(report.findings) < 120) == (5, True)

    for turn in range(2):
        give(plane, *(refusal("ann", resource=f"kind{turn}-{n}") for n in range(300)))
    assert len(given(plane)["ann"]) == plan.PERMISSIONS_IN_A_ROLE


@pytest.mark.matrix
def test_watchers_that_act_at_once_lose_nothing(plane):
    removed(plane, bound())
    kinds = ["endpoints", "pods", "services"]

    def watcher(kind):
        with rbac_repair.connect(plane.kubeconfig) as cluster:
            return giving_back.give_back(cluster, {refusal(resource=kind): 1, refusal(namespace="shop"): 1})

    with ThreadPoolExecutor(3) as pool:
        assert [report.ok for report in pool.map(watcher, kinds)] == [True] * 3
    assert given(plane) == {APP: sorted(["get pods in shop", *(f"get {kind} in web" for kind in kinds)])}
    assert len(plane.api.get("/api/v1/namespaces/shop/events?fieldSelector=reason=GivenBack")["items"]) == 1


def meanwhile(action):
    def fault(exchange):
        action()
        faults.pass_on(exchange)

    return faults.at(1, fault, lambda call: call.is_write)


def test_a_watcher_that_loses_a_race_adds_to_the_winners_role(plane):
    removed(plane, bound())
    with faults.FaultyProxy(plane, meanwhile(lambda: give(plane, refusal(resource="services")))) as proxy:
        assert give(plane, refusal(), kubeconfig=proxy.kubeconfig).ok
    assert given(plane) == {APP: ["get pods in web", "get services in web"]}


@pytest.mark.matrix
def test_an_undo_between_the_plan_and_the_write_leaves_no_role_behind(plane):
    removed(plane, bound())
    with faults.FaultyProxy(plane, meanwhile(lambda: (plane.apply(bound()), end(plane, bound())))) as proxy:
        report = give(plane, refusal(), kubeconfig=proxy.kubeconfig)
    assert (report.changes, plane.api.get(f"{RBAC}/roles?{GIVEN_BACK}")["items"]) == ((), [])


def test_a_write_that_fails_holds_up_no_other_and_the_next_run_finishes(plane):
    removed(plane, bound())
    with faults.FaultyProxy(plane, faults.at(2, faults.status(422), lambda call: call.is_write)) as proxy:
        report = give(plane, refusal(), refusal(namespace="shop"), kubeconfig=proxy.kubeconfig)
    assert (codes(report), given(plane)) == ({"incomplete"}, {APP: ["get pods in web"]})
    give(plane, refusal(namespace="shop"))
    assert given(plane) == {APP: ["get pods in shop", "get pods in web"]}


def test_the_listed_permissions_are_enough_and_a_caller_without_one_knows_it(plane):
    def permit(permissions):
        for place in ("", "kube-system"):
            own = make_role("guard", (each for each in permissions if each.namespace == place), namespace=place)
            plane.apply(own, bound("guard", to="guard", kind=own["kind"], name="guard", namespace=place))

    removed(plane, bound("group:system:serviceaccounts"))
    plane.apply(account(Subject.parse(APP)))
    begin(plane, bound(name="over"), seconds=0.1)
    guard = plane.kubeconfig_for("guard")
    permit([each for each in giving_back.PERMISSIONS if each.verb != "escalate"])
    assert not run(giving_back.may_give_back, plane, guard)

    permit(giving_back.PERMISSIONS)
    assert run(giving_back.may_give_back, plane, guard)
    lab.eventually(lambda: run(store.clear_ended, plane, guard).changes)
    mark = plane.mark()
    for kind in ("nodes", "services"):
        events = (refusal(resource=kind, namespace=""), refusal(resource=f"{kind}/status"), refusal(resource="secrets"))
        assert give(plane, *events, kubeconfig=guard).ok
    assert (len(given(plane)[APP]), pending(plane)) == (4, {APP: {"get secrets in web"}})
    assert [each for each in plane.events_since(mark, "guard") if each["responseStatus"]["code"] == 403] == []
